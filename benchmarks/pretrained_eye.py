"""An eye whose first layers are those of a ResNet-18 that learned from ImageNet, and stay as they are."""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

from groundtrip.policy.eye import Eye

MODEL = "timm/resnet18.a1_in1k"
MEAN, DEVIATION = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


class _FirstStage(nn.Module):
    """Its weights are no parameters, so nothing initializes or trains them."""

    def __init__(self):
        super().__init__()
        self._weights = load_file(hf_hub_download(MODEL, "model.safetensors"))

    def _normed(self, maps, convolution, norm, stride=1):
        kernel = self._weights[f"{convolution}.weight"]
        statistics = (self._weights[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
        return functional.batch_norm(functional.conv2d(maps, kernel, None, stride, kernel.shape[-1] // 2), *statistics)

    def forward(self, scaled):
        pictures = ((50 * scaled + 110) / 255 - MEAN) / DEVIATION  # An eye has scaled them in its own way.
        maps = functional.max_pool2d(self._normed(pictures, "conv1", "bn1", 2).relu(), 3, 2, 1)
        for block in ("layer1.0", "layer1.1"):
            inner = self._normed(maps, f"{block}.conv1", f"{block}.bn1").relu()
            maps = (maps + self._normed(inner, f"{block}.conv2", f"{block}.bn2")).relu()
        return maps


class PretrainedEye(Eye):
    def __init__(self, arms, slots):
        super().__init__(arms, slots)
        self.detail = nn.Sequential(_FirstStage(), nn.Conv2d(64, 32, 1, bias=False), nn.BatchNorm2d(32), nn.ReLU())
