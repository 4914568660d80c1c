"""Film the README's picture: python docs/picture.py RUN SEED, after groundtrip demo --out RUN --seed SEED"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import groundtrip as gt
from groundtrip.evaluate.trials import draw_scenarios
from groundtrip.rig.loop import rollout
from groundtrip.rig.translation import for_rig

POLICIES = {"15 demos alone": "policy_real_only", "With 300 generated demos": "policy"}
FRAMES, STRIDE = 300, 4


def filmed(caption: str, policy: gt.ChunkPolicy, seed: int) -> list[np.ndarray]:
    """The first trial of an evaluation, which starts beyond the demos."""
    rig = gt.stand_in(seed)
    rollout(rig, for_rig(policy, rig), draw_scenarios(rig.task, gt.Evaluation(1), rig.grippers), FRAMES)
    pictures = [Image.fromarray(picture) for picture in rig.footage(0, range(0, FRAMES, STRIDE))]
    for picture in pictures:
        ImageDraw.Draw(picture).text((8, 6), caption, "white", font_size=16, stroke_width=2, stroke_fill="black")
    return [np.asarray(picture) for picture in pictures]


run, seed = Path(sys.argv[1]), int(sys.argv[2])
clips = [filmed(caption, gt.ChunkPolicy.load(run / name), seed) for caption, name in POLICIES.items()]
first, *others = map(Image.fromarray, np.concatenate(clips, axis=2))
first.save(Path(__file__).with_name("stand-in.webp"), save_all=True, append_images=others, duration=133, quality=35)
