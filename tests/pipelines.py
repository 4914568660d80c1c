"""Diffusers' pipelines that need no download."""


def tiny_pipeline(folder, video):
    """Stable Diffusion, or AnimateDiff on it, with a few thousand random weights."""
    import diffusers
    from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

    blocks = {"block_out_channels": (8, 8), "layers_per_block": 1, "norm_num_groups": 2}
    tokens = {"<|startoftext|>": 0, "<|endoftext|>": 1, "a</w>": 2}
    text = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, "num_hidden_layers": 1}
    parts = {
        "vae": diffusers.AutoencoderKL(
            down_block_types=["DownEncoderBlock2D"] * 4, up_block_types=["UpDecoderBlock2D"] * 4,
            **blocks | {"block_out_channels": (4,) * 4},
        ),
        "unet": diffusers.UNet2DConditionModel(
            sample_size=64, cross_attention_dim=8, attention_head_dim=2, **blocks,
            down_block_types=("DownBlock2D",) * 2, up_block_types=("UpBlock2D",) * 2,
        ),
        "text_encoder": CLIPTextModel(CLIPTextConfig(vocab_size=3, bos_token_id=0, eos_token_id=1, **text)),
        "tokenizer": CLIPTokenizer(tokens, [], model_max_length=77),
        "scheduler": diffusers.DDIMScheduler(steps_offset=1, clip_sample=False),
    }  # fmt: skip
    if video:
        motion = diffusers.MotionAdapter((8, 8), 1, motion_norm_num_groups=2, motion_num_attention_heads=2)
        pipeline = diffusers.AnimateDiffVideoToVideoPipeline(motion_adapter=motion, **parts)
    else:
        unchecked = {"safety_checker": None, "feature_extractor": None, "requires_safety_checker": False}
        pipeline = diffusers.StableDiffusionPipeline(**parts, **unchecked)
    pipeline.save_pretrained(folder)
    return str(folder)
