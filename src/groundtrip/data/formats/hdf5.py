"""Demos in the HDF5 layouts of ALOHA and robomimic."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import Episode, Finding, Recording
from groundtrip.data.formats.logs import Columns, in_natural_order, natural
from groundtrip.data.limits import SizeBudget
from groundtrip.data.pairing import paired
from groundtrip.errors import GroundtripError

SUFFIXES = (".hdf5", ".h5")
ALOHA_FPS = 50.0
ALOHA = ("waist", "shoulder", "elbow", "forearm_roll", "wrist_angle", "wrist_rotate", "gripper")
NO_PICTURES = Finding(
    "videos_absent", "info", "Pictures in HDF5 files are not read. Convert them with LeRobot to use them."
)
Pair = tuple[Array, Array]  # Actions and states.


def hdf5_files(path: Path) -> list[Path]:
    return [file for file in (in_natural_order(path) if path.is_dir() else [path]) if file.suffix.lower() in SUFFIXES]


def read_hdf5(path: Path, columns: Columns, fps: float | None) -> Recording:
    """`columns.states` and `columns.commands` name the arrays within an episode, where they are not the usual ones."""
    import h5py

    pairs: dict[int, Pair] = {}
    findings: list[Finding] = []
    size_budget, rate, layout, files = SizeBudget(), fps, "ALOHA", hdf5_files(path)
    numbers = [int(found[0]) for file in files if (found := re.search(r"\d{1,6}$", file.stem))]
    for number, file in zip(numbers if len(set(numbers)) == len(files) else range(len(files)), files, strict=True):
        try:
            with h5py.File(file, "r") as root:
                reader = _Arrays(file, size_budget)
                if "data" in root:
                    own, stated = _robomimic(reader, reader.member(root, "data"), columns, findings)
                    pairs |= dict(enumerate(own, 1 + max(pairs, default=-1)))
                    rate, layout = rate or stated, "robomimic"
                else:
                    arrays = (columns.commands or "action", columns.states or "observations/qpos")
                    pairs[number] = reader.read(root, arrays[0]), reader.read(root, arrays[1])
                    findings += [NO_PICTURES] if "observations/images" in root else []
        except (OSError, ValueError, TypeError, LookupError, AttributeError, RuntimeError) as error:
            message = f"{file} is damaged, or no ALOHA or robomimic file ({error!r:.200}). Restore it."
            findings.append(Finding("damaged_file", "error", message))
    if not pairs:
        raise GroundtripError(findings[-1].message if findings else f"{path} holds no demo. Record some.")
    if not rate and layout == "ALOHA":
        findings.append(
            Finding(
                "rate_assumed",
                "warning",
                "The files state no rate, so ALOHA's 50 Hz is assumed. If it differs, pass --fps.",
            )
        )
    elif not isinstance(rate, int | float) or not 1 <= rate <= 10_000:
        raise GroundtripError(f"{path} states no control_freq. Pass its rate as --fps.")
    actions, width = (rows.shape[1] for rows in next(iter(pairs.values())))
    known = (
        [f"{side}_{joint}" for side in ("left", "right") for joint in ALOHA] if (layout, width) == ("ALOHA", 14) else []
    )
    names, _, _, notes = paired(known, [], width, actions)
    sound = {
        n: pair
        for n, pair in pairs.items()
        if pair[0].shape == pair[1].shape and pair[1].shape[1] == width and len(pair[1]) > 1 and np.isfinite(pair).all()
    }
    lost = dict.fromkeys(
        sorted(set(pairs) - set(sound)), "its arrays differ in shape, or hold values that are not numbers"
    )
    if not sound:
        raise GroundtripError(f"No demo of {path} has a finite command for each joint and frame. Record it again.")
    findings += [
        *notes,
        *(Finding("damaged_episode", "warning", f"Episode {n} is left out: {why}.") for n, why in lost.items()),
    ]
    recording = Recording(
        tuple(Episode(n, *pair) for n, pair in sound.items()), names, rate or ALOHA_FPS, str(path), f"{layout} HDF5"
    )
    return replace(recording, findings=tuple(dict.fromkeys(findings)), lost=lost, command=columns.command or "position")


class _Arrays:
    def __init__(self, path: Path, size_budget: SizeBudget) -> None:
        self._path, self._allowance = path, size_budget

    def member(self, group: Any, name: str) -> Any:
        """Links may lead to other files, so none is followed."""
        import h5py

        for part in name.strip("/").split("/"):
            if not isinstance(group.get(part, getlink=True), h5py.HardLink):
                raise GroundtripError(
                    f"{self._path} holds no {name} of its own under {group.name}, only {list(group)[:16]}. "
                    "Name the arrays with --states and --commands."
                )
            group = group[part]
        return group

    def read(self, group: Any, name: str) -> Array:
        array = self.member(group, name)
        if array.ndim != 2 or array.dtype.kind not in "fiu" or array.external or array.is_virtual:
            raise GroundtripError(
                f"{array.name} in {self._path} is no table of numbers stored there. Name another array."
            )
        self._allowance.spend(self._path, array.size)
        return np.array(array, float)


def _robomimic(reader: _Arrays, data: Any, columns: Columns, findings: list[Finding]) -> tuple[list[Pair], Any]:
    """Its actions are mostly steps of the hand, which can number as many as the joints, and must not pass for them."""
    settings = json.loads(data.attrs.get("env_args", "{}")).get("env_kwargs", {})
    controller = json.dumps(settings.get("controller_configs", {}))
    absolute = "JOINT_POSITION" in controller and (
        '"control_delta": false' in controller or '"input_type": "absolute"' in controller
    )
    pairs = []
    for demo in (reader.member(data, name) for name in sorted(data, key=natural)):
        state = reader.read(demo, columns.states or "obs/robot0_joint_pos")
        if columns.commands or absolute:
            pairs.append((reader.read(demo, columns.commands or "actions")[:, : state.shape[1]], state))
        else:
            pairs.append((np.vstack([state[1:], state[-1:]]), state))
    if not (columns.commands or absolute):
        message = (
            "Its actions are not absolute joint positions, so the next state stands in for them. "
            "If an array holds those, name it with --commands."
        )
        findings.append(Finding("actions_not_positions", "warning", message))
    return pairs, settings.get("control_freq")
