"""What a dataset holds, what is wrong with it, and whether `run` can use it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from groundtrip import storage
from groundtrip.data import names as naming
from groundtrip.data.audit import audit, seized_joints, stuck_joints
from groundtrip.data.checks.footage import video_findings
from groundtrip.data.description import describe
from groundtrip.data.episode import Episode, EpisodeFinding, Finding, Recording, UnusableRecording
from groundtrip.data.grasps import copies_state
from groundtrip.data.pairing import taken_in_order
from groundtrip.data.proposal import propose_mapping
from groundtrip.data.units import SO_JOINTS, grippers, infer_joint_map, refusals, unit_findings
from groundtrip.errors import GroundtripError
from groundtrip.reconstruct.carries import MIN_WIDTH, find_demos
from groundtrip.reconstruct.inference import DESCRIBE_IT, check_some_are_known
from groundtrip.reconstruct.scene import CARRY, UNKNOWN, Demo
from groundtrip.reconstruct.staged.reading import TextGroup, read_groups
from groundtrip.sim.robots.catalog import name_of_type
from groundtrip.sim.robots.models import model_findings, robot_of
from groundtrip.sim.robots.robot import Robot
from groundtrip.sim.twin import Twin
from groundtrip.tasks.carry.pick_place import MAX_SLOTS
from groundtrip.world.examination import examine, long_enough
from groundtrip.world.fit import ungrounded
from groundtrip.world.plausibility import geometry_findings

HOW_TO_RECORD = (
    "For pick and place: open the gripper, squeeze a rigid object on the table past the point of contact, carry it "
    "at least 3 cm, and let go before the episode ends. 10 to 50 demos are enough. For another task, have the "
    "dataset's text say what is done, or pass --task."
)
CHECK_TASK = "Run reconstruct with --out first, and check the sizes in the task files that it writes."
INSPECT_AGAIN = "Inspect it again as the error says, to see what run makes of it."
CHECK_ORDER = "Check the order of the joints first, since the grasps that are found depend on it."
NO_GRIPPER = (
    "No channel is named as a gripper. Without --task, run needs one for pick and place: if there is one, name it "
    "with --mapping. fit needs none."
)
CHECK_UNITS = "Correct the units and inspect it again. The recording itself may be sound."
UNIT_DOUBTS = ("units_contradicted", "gripper_units")
MAPPING_MENDS = {
    "actions_not_positions", "channels_unpaired", "command_reversed", "geometry_implausible", "joints_unnamed",
    "mapping_unfit", "no_commands", "paired_by_signal", "scale_differs", "tool_poses", "units_differ", "zeros_differ",
}  # fmt: skip


@dataclass
class _Verdict:
    findings: list[Finding]
    demos: list[Demo] = field(default_factory=list)
    obstacle: str | None = None  # What `run` would refuse the recording with.
    has_twin: bool = False  # Whether the joints could be put on a robot.
    groups: list[TextGroup] = field(default_factory=list)

    @property
    def staged(self) -> bool:
        """Whether some demos show a task other than pick and place."""
        return any(group.kind not in (CARRY, UNKNOWN) for group in self.groups)


def inspect(recording: Recording, robot: Robot | None = None, calibration: Path | None = None) -> dict[str, Any]:
    """What the recording holds, its findings, and whether `run` accepts it."""
    return inspect_on(recording, lambda recording: robot or robot_of(recording), calibration)


def inspect_on(
    recording: Recording, robot_for: Callable[[Recording], Robot], calibration: Path | None
) -> dict[str, Any]:
    """As `inspect`, where a robot that does not fit the recording is a verdict and no error."""
    verdict = _Verdict([*recording.findings, *unit_findings(recording, calibration)])
    about_videos = video_findings(recording)
    verdict.findings += about_videos
    try:
        _check_as_run_does(recording, robot_for, calibration, about_videos, verdict)
    except GroundtripError as error:
        verdict.obstacle = _units_in_the_way(verdict) or str(error)
    return _result(recording, verdict)


def inspect_unusable(error: UnusableRecording) -> dict[str, Any]:
    """The result of `inspect`, for a recording that `read` refuses."""
    findings = [*error.recording.findings, Finding(error.code, "error", str(error))]
    return _result(error.recording, _Verdict(findings, obstacle=str(error)))


def _check_as_run_does(
    recording: Recording,
    robot_for: Callable[[Recording], Robot],
    calibration: Path | None,
    about_videos: Sequence[Finding],
    verdict: _Verdict,
) -> None:
    """Everything that `run` may refuse before it fits. `verdict` keeps what was learned up to a refusal."""
    joint_map = infer_joint_map(recording, calibration)
    verdict.findings += _audit(recording, joint_map.episodes(recording))
    robot = robot_for(recording)
    verdict.findings += model_findings(recording, robot)
    verdict.findings += _order_findings(recording, robot)
    twin = ungrounded(recording, robot, calibration)
    verdict.has_twin = True
    episodes = twin.episodes_of(recording)
    verdict.findings += geometry_findings(twin, episodes) if not recording.filmed else []  # Videos correct the signs.
    _find_tasks(recording, twin, episodes, verdict)
    for finding in about_videos:
        if finding.severity == "error":
            raise GroundtripError(finding.message)
    fitted = long_enough(recording)
    verdict.findings += fitted.findings[len(recording.findings) :]
    examine(fitted, robot, joint_map)
    if verdict.demos and not verdict.staged and all(len(demo.carries) > MAX_SLOTS for demo in verdict.demos):
        raise GroundtripError(f"Every demo carries more than {MAX_SLOTS} objects. Cut them into shorter episodes.")


def _find_tasks(recording: Recording, twin: Twin, episodes: Sequence[Episode], verdict: _Verdict) -> None:
    groups = verdict.groups = read_groups(twin, episodes, recording.task)
    with suppress(GroundtripError):
        verdict.demos = find_demos(twin, episodes)[0]
    check_some_are_known(twin, groups)
    for group in groups:
        if group.kind == UNKNOWN:
            message = f"Cannot tell what the demos of {group.text!r:.80} do: {group.doubt}."
            verdict.findings.append(EpisodeFinding("task_unknown", "warning", message, group.indices))
        elif group.kind != CARRY:
            message = f"The demos of {group.text!r:.80} are not pick and place. They show: {group.kind}."
            verdict.findings.append(EpisodeFinding("task_inferred", "info", message, group.indices))
    carrying = [episode for group in groups if group.kind == CARRY for episode in group.episodes]
    for index, reason in find_demos(twin, carrying)[1].items() if carrying else ():
        message = f"Episode {index} has no carry: {reason}."
        verdict.findings.append(EpisodeFinding("episode_skipped", "warning", message, (index,)))


def _units_in_the_way(verdict: _Verdict) -> str | None:
    """Wrong units hide every carry, so they are the likelier cause where none was found."""
    doubts = [finding.message for finding in verdict.findings if _doubts_units(finding)]
    if doubts and verdict.has_twin and not verdict.demos:
        return " ".join(["Read in these units, no episode holds a carry.", *doubts])
    return None


def _doubts_units(finding: Finding) -> bool:
    return finding.code in UNIT_DOUBTS and finding.severity != "info"


def _in_model_order(recording: Recording) -> bool:
    """Whether the order is settled without the joints' names: by a known robot type, or by LeRobot's motor numbers."""
    if _holds(recording.findings, "joints_unnamed"):
        return False
    return name_of_type(recording.robot_type) is not None or recording.names == naming.numbered(len(SO_JOINTS))


def _order_findings(recording: Recording, robot: Robot) -> list[Finding]:
    guesses = taken_in_order(recording.names, robot.joints)
    if len(guesses) < 3 or _in_model_order(recording) or _holds(recording.findings, "joints_unnamed", "order_guessed"):
        return []
    pairs = ", ".join(f"{recording.state_sources.get(name, name)} for {joint}" for name, joint in guesses.items())
    message = (
        f"The names do not say which channel is which joint, so the order is a guess: it takes {pairs}. "
        "A wrong order gives a wrong twin. Check it against the robot, and state it with --mapping."
    )
    return [Finding("order_guessed", "warning", message)]


def _holds(findings: Sequence[Finding], *codes: str) -> bool:
    return any(finding.code in codes for finding in findings)


def _audit(recording: Recording, episodes: Sequence[Episode]) -> list[Finding]:
    positions = recording.command == "position"
    faulty = stuck_joints(episodes) if positions else seized_joints(episodes)
    return audit(episodes, recording.names, recording.fps, faulty, positions)


def _result(recording: Recording, verdict: _Verdict) -> dict[str, Any]:
    findings = verdict.findings
    if verdict.obstacle:
        findings.append(Finding("run_unsupported", "warning", verdict.obstacle))
    if verdict.has_twin and any(map(_doubts_units, findings)):
        advice = [CHECK_UNITS]
    elif verdict.staged:
        advice = [CHECK_TASK]
    elif verdict.demos and not any(group.kind == CARRY for group in verdict.groups):
        advice = [DESCRIBE_IT]
    elif verdict.demos:
        advice = _advice(recording, verdict.demos)
    else:
        advice = _advice_without_demos(recording, verdict)
    if _holds(findings, "order_guessed", "joints_unnamed") and verdict.has_twin:
        advice = [CHECK_ORDER, *(tip for tip in advice if tip != HOW_TO_RECORD)]
    proposal = None
    if _wants_mapping(recording, verdict):
        proposal = propose_mapping(recording, SO_JOINTS, _in_model_order(recording))
    return storage.plain(
        {
            **describe(recording),
            "findings": findings,
            "run_supported": verdict.obstacle is None,
            "demos_with_carries": len(verdict.demos),
            "inferred_tasks": [{"text": group.text, "kind": group.kind} for group in verdict.groups],
            "advice": advice,
            "proposed_mapping": proposal,
        }
    )


def _wants_mapping(recording: Recording, verdict: _Verdict) -> bool:
    codes = {finding.code for finding in verdict.findings}
    if "mapping" in recording.read_with or recording.command != "position":
        return "mapping_unfit" in codes
    unknown_joints = naming.are_numbered(recording.names) and not grippers(recording.names)
    like_built_in = len(recording.names) == len(SO_JOINTS)
    return bool(codes & MAPPING_MENDS) or (like_built_in and (unknown_joints or not verdict.has_twin))


def _advice_without_demos(recording: Recording, verdict: _Verdict) -> list[str]:
    """Other demos are asked for only where these were searched for carries."""
    if verdict.has_twin:
        return [HOW_TO_RECORD]
    has_joints = bool(recording.names) and recording.action_names is None and not refusals(recording)
    has_gripper = bool(grippers(recording.names)) or any(map(naming.is_gripper, recording.names))
    return [INSPECT_AGAIN, NO_GRIPPER] if has_joints and not has_gripper else [INSPECT_AGAIN]


def _advice(recording: Recording, demos: list[Demo]) -> list[str]:
    items = [carry.item for demo in demos for carry in demo.carries]
    extent = max(
        np.ptp([i.position[:2] for i in items if i.arm == arm], axis=0).max() for arm in {i.arm for i in items}
    )
    tips = []
    if len(demos) < 10:
        tips.append("Record at least 10 demos that each carry an object.")
    if extent < 0.05:
        tips.append(
            f"All grasps lie within {100 * extent:.1f} cm. Start the object in places 10 cm or more apart: "
            "that pins the joint zeros, and generated demos stay nearer to real ones."
        )
    if np.median([item.size[1] for item in items]) <= MIN_WIDTH:
        tips.append("The objects are too thin to measure. Prefer widths of 1 to 4 cm, or state theirs with --task.")
    if len(items) > 1.3 * len(demos):
        tips.append(f"Carry one object an episode. Policies learn that best, and more than {MAX_SLOTS} cannot be used.")
    if len(demos) < 0.9 * len(recording.episodes):
        tips.append("Some episodes hold no carry. Squeeze past the point of contact, and let go before they end.")
    if copies_state(recording.episodes):
        tips.append("Record the leader arm's commands as actions, so that servos and object widths can be measured.")
    return tips


def twin_of(recordings: Sequence[Recording], model: Path | None = None) -> Twin:
    """The twin that one of these datasets was simulated in, or else the geometry that the first one shows."""
    for recording in recordings:
        folder = Path(recording.path) / "meta" / "twin"
        if storage.kind_of(folder) == "twin":
            return Twin.load(folder)
    return ungrounded(recordings[0], robot_of(recordings[0], model))
