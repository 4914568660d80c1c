"""Digests of one small run, beside those of release 0.1.0. A change that only moves code must leave them all alone.

They depend on the last digit of every float, so compare two checkouts on one machine with the same libraries.
"""

import hashlib
import tempfile
from pathlib import Path

import numpy as np

import groundtrip as gt

DEMOS = Path(__file__).parents[1] / "tests" / "stored" / "1" / "demos"
SETTINGS = gt.RunSettings(
    generation=gt.Generation(8, recovery=0.25), training=gt.Training(steps=200), evaluation=gt.Evaluation(6)
)
RELEASED = {
    "twin values": "6d15f5730e6c13af",
    "scene": "2781cdabde94c912",
    "generated episodes": "debc2977182de63d",
    "policy weights": "781fd3cadbe465b8",
    "real-only weights": "f2db536d454a4ede",
    "trials": "65a5509ee14ae094",
}


def digest(*arrays):
    content = b"".join(np.ascontiguousarray(array).tobytes() for array in arrays)
    return hashlib.sha256(content).hexdigest()[:16]


def file_digest(path):
    return digest(np.frombuffer(path.read_bytes(), np.uint8))


def digests(run):
    twin = gt.Twin.load(run)
    items = [carry.item for demo in gt.Scene.load(run / "scene").demos for carry in demo.carries]
    episodes = gt.read(run / "sim").episodes
    return {
        "twin values": digest(twin.servos, twin.samples, twin.joint_map.zero, twin.table),
        "scene": digest(*([*item.position, *item.goal, *item.size, item.yaw] for item in items)),
        "generated episodes": digest(*(rows for episode in episodes for rows in (episode.action, episode.state))),
        "policy weights": file_digest(run / "policy" / "weights.safetensors"),
        "real-only weights": file_digest(run / "policy_real_only" / "weights.safetensors"),
        "trials": file_digest(run / "trials.csv"),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        gt.run(gt.read(DEMOS), scratch, SETTINGS)
        for name, value in digests(Path(scratch)).items():
            released = RELEASED[name]
            print(f"{name:20} {value}  released {released}  {'same' if value == released else 'CHANGED'}")
