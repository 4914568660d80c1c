"""Demos in the HDF5 layouts of ALOHA and robomimic."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import Clip, Episode, Finding, Recording, UnusableRecording
from groundtrip.data.formats.columns import Columns, matching
from groundtrip.data.formats.files import in_natural_order, natural, why_unreadable
from groundtrip.data.formats.pictures import as_rgb, decoded_picture
from groundtrip.data.formats.video import with_stored_camera
from groundtrip.data.limits import MOST_FEATURE_WIDTH, SizeBudget, check_channels, check_picture
from groundtrip.errors import GroundtripError

SUFFIXES = (".hdf5", ".h5")
ALOHA_FPS = 50.0
ALOHA = ("waist", "shoulder", "elbow", "forearm_roll", "wrist_angle", "wrist_rotate", "gripper")
MOST_DEPTH = 4  # Of the groups within a demo.
RATE_ASSUMED = Finding(
    "rate_assumed", "warning", "The files state no rate, so ALOHA's 50 Hz is assumed. If it differs, pass --fps."
)
NEXT_STATE = Finding(
    "actions_not_positions",
    "warning",
    "Its actions are tool poses or steps, not absolute joint positions, so the next state stands in for them. "
    "If an array holds those, name it with --commands.",
)


@dataclass(frozen=True)
class ArrayPictures:
    """An array with a picture in each row: its pixels, or the bytes of its JPEG or PNG file."""

    path: Path
    array: str
    reversed_colors: bool  # ALOHA hands RGB pixels to an encoder that takes them for BGR.

    def pictures(self, frames: Sequence[int]) -> Iterator[Array]:
        import h5py

        with h5py.File(self.path, "r") as root:
            array = root[self.array]
            if array.ndim == 4:
                check_picture(self.array, *sorted(array.shape[1:])[1:])
            for frame in frames:
                if array.ndim == 4:
                    yield as_rgb(array[frame])
                    continue
                picture = decoded_picture(bytes(array[frame]), self.array)
                yield np.ascontiguousarray(picture[..., ::-1]) if self.reversed_colors else picture


@dataclass
class _Demo:
    action: Array
    state: Array
    extras: dict[str, Array] = field(default_factory=dict)
    cameras: dict[str, ArrayPictures] = field(default_factory=dict)


def hdf5_files(path: Path) -> list[Path]:
    return [file for file in (in_natural_order(path) if path.is_dir() else [path]) if file.suffix.lower() in SUFFIXES]


def read_hdf5(path: Path, columns: Columns, fps: float | None) -> Recording:
    """`columns.states` and `columns.commands` name the arrays within an episode, where they are not the usual ones."""
    import h5py

    demos: dict[int, _Demo] = {}
    findings: list[Finding] = []
    incomplete: list[UnusableRecording] = []
    size_budget = SizeBudget()
    layout = "ALOHA"
    files = hdf5_files(path)
    numbers = [int(digits) for file in files for digits in re.findall(r"\d{1,6}$", file.stem)]
    for number, file in zip(numbers if len(set(numbers)) == len(files) else range(len(files)), files, strict=True):
        try:
            with h5py.File(file, "r") as root:
                if isinstance(root.get("data", getlink=True), h5py.HardLink):
                    layout = "robomimic"
                    settings = json.loads(root["data"].attrs.get("env_args", "{}")).get("env_kwargs", {})
                    fps = fps or settings.get("control_freq")
                    in_file = _robomimic(file, root["data"], settings, columns, size_budget, findings)
                    demos |= dict(enumerate(in_file, 1 + max(demos, default=-1)))
                else:
                    states = columns.states or "observations/qpos"
                    demos[number] = _demo(file, root, columns.commands or "action", states, size_budget)
        except UnusableRecording as error:
            incomplete.append(error)
            findings.append(Finding("damaged_file", "error", f"{file} is left out. {error}"))
        except (OSError, ValueError, TypeError, LookupError, AttributeError, RuntimeError) as error:
            message = why_unreadable(file, repr(error), "Copy it again, unless it is no ALOHA or robomimic file")
            findings.append(Finding("damaged_file", "error", message))
    if not demos and incomplete:
        raise incomplete[0]
    if not demos:
        raise GroundtripError(findings[-1].message if findings else f"{path} holds no demo. Record some.")
    if not fps and layout == "ALOHA":
        findings.append(RATE_ASSUMED)
    elif not isinstance(fps, int | float) or not 1 <= fps <= 10_000:
        raise GroundtripError(f"{path} states no control_freq. Pass its rate as --fps.")
    recording = _recording(demos, path, layout, fps or ALOHA_FPS, findings)
    return replace(recording, command=columns.command or "position")


def _recording(demos: Mapping[int, _Demo], path: Path, layout: str, fps: float, findings: list[Finding]) -> Recording:
    widths = Counter((demo.action.shape[1], demo.state.shape[1]) for demo in demos.values()).most_common(1)[0][0]
    check_channels(max(widths))
    whole = {
        index: demo
        for index, demo in demos.items()
        if (demo.action.shape[1], demo.state.shape[1]) == widths and len(demo.action) == len(demo.state) > 1
    }
    if not whole:
        raise GroundtripError(f"No demo of {path} has a command for each frame. Name other arrays with --commands.")
    extra_widths = {key: values.shape[1] for demo in whole.values() for key, values in demo.extras.items()}
    episodes = []
    for index, demo in whole.items():
        extras = {key: np.full((len(demo.state), width), np.nan) for key, width in extra_widths.items()}
        extras |= {key: values for key, values in demo.extras.items() if values.shape == extras[key].shape}
        episodes.append(Episode(index, demo.action, demo.state, extras))
    is_aloha = layout == "ALOHA" and widths[1] == 2 * len(ALOHA)
    recording = Recording(
        tuple(episodes),
        tuple(f"{side}_{joint}" for side in ("left", "right") for joint in ALOHA if is_aloha),
        fps,
        str(path),
        f"{layout} HDF5",
        action_names=(),
        extra_names={key: [str(k + 1) for k in range(width)] for key, width in extra_widths.items()},
        findings=tuple(dict.fromkeys(findings)),
    ).without_episodes(dict.fromkeys(sorted(set(demos) - set(whole)), "its arrays differ in shape"))
    for camera in dict.fromkeys(camera for demo in whole.values() for camera in demo.cameras):
        stores = {index: demo.cameras[camera] for index, demo in whole.items() if camera in demo.cameras}
        clips = {index: Clip(store.path, 0.0, fps, store=store) for index, store in stores.items()}
        recording = with_stored_camera(recording, camera, clips)
    return recording


def _arrays(group: Any, depth: int = 0) -> dict[str, Any]:
    """By their paths. Links and virtual arrays may lead to other files, so none is followed."""
    import h5py

    arrays: dict[str, Any] = {}
    for name in group:
        if not isinstance(group.get(name, getlink=True), h5py.HardLink):
            continue
        member = group[name]
        if isinstance(member, h5py.Group) and depth < MOST_DEPTH:
            arrays |= {f"{name}/{inner}": array for inner, array in _arrays(member, depth + 1).items()}
        elif isinstance(member, h5py.Dataset) and member.shape and not member.external and not member.is_virtual:
            arrays[name] = member
    return arrays


def _demo(path: Path, group: Any, commands: str | None, states: str, size_budget: SizeBudget) -> _Demo:
    """Without `commands`, the next state stands in for them."""
    arrays = _arrays(group)
    cameras = [name for name, array in arrays.items() if _holds_pictures(name, array)]
    numeric = [name for name, array in arrays.items() if array.dtype.kind in "fiub" and name not in cameras]
    used: list[str] = []

    def table(patterns: str) -> Array:
        try:
            names = matching(patterns.replace(",/", ",").lstrip("/"), numeric, f"{group.name} of {path}")
        except GroundtripError as error:
            contents = Recording((), (), 0.0, str(path), "HDF5", extra_names=dict.fromkeys(numeric, ()))
            message = f"{error} Name the arrays with --states and --commands; links are not followed."
            raise UnusableRecording("channels_unpaired", message, replace(contents, cameras=tuple(cameras))) from error
        size_budget.spend(path, sum(arrays[name].size for name in names))
        used.extend(names)
        return np.hstack([_matrix(arrays[name]) for name in names])

    action = table(commands) if commands else None
    state = table(states)
    demo = _Demo(np.vstack([state[1:], state[-1:]]) if action is None else action, state)
    for name in numeric:
        array = arrays[name]
        per_frame = name not in used and len(array) == len(state) and 0 < array.size <= MOST_FEATURE_WIDTH * len(state)
        if per_frame and not name.startswith("next_obs/") and size_budget.afford(array.size):
            demo.extras[name if name != "action" else "recorded.action"] = _matrix(array)
    for name in cameras:
        camera = "observation.images." + name.rpartition("/")[2]
        demo.cameras[camera] = ArrayPictures(path, arrays[name].name, bool(group.attrs.get("compress", False)))
    return demo


def _matrix(array: Any) -> Array:
    return np.array(array, float).reshape(len(array), -1)


def _holds_pictures(name: str, array: Any) -> bool:
    if name.startswith("next_obs/") or "depth" in name:
        return False
    if array.ndim == 4:
        return array.dtype == np.uint8 and min(array.shape[1], array.shape[3]) <= 4
    holds_bytes = (array.ndim == 2 and array.dtype == np.uint8) or (array.ndim == 1 and array.dtype.kind in "OSV")
    return holds_bytes and bool(re.search("image|rgb|cam", name.lower()))


def _robomimic(
    path: Path,
    data: Any,
    settings: Mapping[str, Any],
    columns: Columns,
    size_budget: SizeBudget,
    findings: list[Finding],
) -> list[_Demo]:
    """Its actions are mostly poses or steps of the hand, which can number as many as the joints."""
    import h5py

    commands = columns.commands or ("actions" if _commands_joints(settings.get("controller_configs", {})) else None)
    findings += [] if commands else [NEXT_STATE]
    names = [name for name in sorted(data, key=natural) if isinstance(data.get(name, getlink=True), h5py.HardLink)]
    demos = [_demo(path, data[name], commands, columns.states or "obs/robot0_joint_pos", size_budget) for name in names]
    for demo in demos:
        joints = demo.state.shape[1]
        if demo.action.shape[1] > joints:  # The gripper's, the torso's and the base's follow the arm's.
            demo.extras["actions.rest"] = demo.action[:, joints:]
            demo.action = demo.action[:, :joints]
    return demos


def _commands_joints(controller: Any) -> bool:
    """Whether the arm's own controller takes absolute joint positions. A composite one also has the torso's."""
    if isinstance(controller, list):
        controller = controller[0]
    parts = controller.get("body_parts") or controller.get("body_parts_controller_configs")
    if parts:
        arms = parts.get("arms", parts)
        controller = arms.get("right") or arms.get("left") or {}
    absolute = controller.get("control_delta") is False or controller.get("input_type") == "absolute"
    return controller.get("type") == "JOINT_POSITION" and absolute
