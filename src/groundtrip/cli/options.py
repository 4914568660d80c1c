"""Flags that several commands share."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter, validators

from groundtrip import storage
from groundtrip.behavior import BehaviorName, SearchName
from groundtrip.cli.output import progress_shown
from groundtrip.cluster import cluster
from groundtrip.corrections.file import Corrections
from groundtrip.counts import MOST, check_count
from groundtrip.devices import Physics
from groundtrip.errors import GroundtripError
from groundtrip.parallel import pool
from groundtrip.policy.settings import CARRY_STEPS, SHAMPOO_STEPS, Optimizer, Training
from groundtrip.tasks.rules import check_task_file

if TYPE_CHECKING:
    from groundtrip.behavior.generate import Generation
    from groundtrip.behavior.videos import Videos
    from groundtrip.data.episode import Recording
    from groundtrip.sim.robots.robot import Robot
    from groundtrip.world.fit import FitSettings


def flag(text: str, **more: Any) -> Parameter:
    return Parameter(help=text, **more)


def count_flag(name: str, text: str) -> Parameter:
    """A count with a limit, which its help states."""
    return flag(f"{text} At most {MOST[name]:,}.", validator=lambda kind, count: check_count(name, count))


def _check_task(kind: type, path: Path | None) -> None:
    if path and path.suffix != ".py" and path.is_file():
        check_task_file(path)


def _check_size(kind: type, path: Path | None) -> None:
    if path:
        from groundtrip.data.limits import MOST_META_BYTES, check_size

        check_size(path, MOST_META_BYTES)


Dataset = Annotated[Path, flag("A LeRobot dataset or its Hugging Face id; or logs, ROS bags or HDF5 files.")]
TwinFolder = Annotated[Path, flag("A twin's folder, or a run's.")]
SensorsPath = Annotated[Path | None, flag("A TOML file that declares touch, force, load and inertial sensors.")]
BaseOffset = Annotated[
    str | None,
    flag("X,Y,Z[,YAW] of the right arm from the left, in meters and degrees.", allow_leading_hyphen=True),
]
TaskPath = Annotated[
    Path | None,
    flag("A TOML file that describes a task or overrides the inferred one, or a Python file.", validator=_check_task),
]
CorrectionsPath = Annotated[Path | None, flag("A TOML file of what is set by hand, as `view` writes it.")]
Json = Annotated[bool, flag("Print one JSON object.")]
Seed = Annotated[int, flag("The source of every random draw.", validator=validators.Number(gte=0, lt=2**63))]
Workers = Annotated[
    int | None,
    flag("How many work at once; one for each core by default.", validator=validators.Number(gte=1, lte=512)),
]
Scheduler = Annotated[str | None, flag("A Dask scheduler's address, to work on its cluster.")]
PhysicsFlag = Annotated[Physics, flag("C MuJoCo, or mujoco-warp. auto takes that where it finds a GPU.")]
DryRun = Annotated[bool, flag("On a robot, check everything and send nothing.")]
Format = Annotated[Literal["v3.0", "v2.1"], flag("Of the LeRobot dataset. openpi reads v2.1.")]
Spread = Annotated[float, flag("Meters beyond the demonstrated region.")]
Steps = Annotated[
    int | None, count_flag("--steps", "For each policy: 2,500, or fewer for an easy task. More with adamw.")
]
OptimizerFlag = Annotated[Optimizer | None, flag("By default shampoo. A run that was trained before keeps its own.")]
TrialCount = Annotated[
    int, count_flag("--trials", "Trials for each policy: half inside the demonstrated region, half outside.")
]


@contextmanager
def working(
    workers: int | None,
    scheduler: str | None = None,
    local: Callable[[int | None], AbstractContextManager[Executor | None]] = pool,
) -> Iterator[Executor | None]:
    with progress_shown(), cluster(scheduler) if scheduler else local(workers) as executor:
        yield executor


def offset_in(typed: str | None) -> tuple[float, ...] | None:
    return numbers(typed, "--base-offset", (3, 4), "0,-0.3,0") if typed else None


def numbers(text: str, name: str, counts: tuple[int, ...], example: str) -> tuple[float, ...]:
    try:
        values = tuple(float(part) for part in text.split(","))
    except ValueError:
        values = ()
    if len(values) not in counts or not all(abs(value) < 1e9 for value in values):
        raise GroundtripError(f"{name} is {text!r}. Write it like {example}.")
    return values


@Parameter(name="*", group="Reading the dataset")
@dataclass(frozen=True, kw_only=True)
class Reading:
    episodes: Annotated[
        str | None, flag("All that the command may see: 0:4, 0:20:2 or 1,5:8. Ranges are half-open.")
    ] = None
    arm: Annotated[Literal["left", "right", "both"], flag("Of a dataset with two arms.")] = "both"
    fps: Annotated[float | None, flag("The true rate, if the declared one is false.")] = None
    units: Annotated[
        Literal["degrees", "normalized", "radians", "ticks"] | None, flag("If they cannot be inferred.")
    ] = None
    time: Annotated[str | None, flag("A log's clock column.")] = None
    commands: Annotated[str | None, flag("The commands' columns, features, topics or arrays, like 'cmd.*' or a,b.")] = (
        None
    )
    states: Annotated[str | None, flag("The measured positions, likewise.")] = None
    command: Annotated[Literal["position", "torque"] | None, flag("What the commands are.")] = None

    hold_out: Annotated[
        str,
        flag(
            "Episodes that nothing may learn from, like site=lab2 or episode=3,4; or the share that fit is scored on."
        ),
    ] = "0.25"
    attributes: Annotated[Path | None, flag("A CSV file of episode_index and attributes to hold out by.")] = None
    mapping: Annotated[
        Path | None, flag("A TOML file of which channel is which joint, with sign and units. inspect proposes one.")
    ] = None
    no_cameras: Annotated[bool, flag("Ignore the videos, and work with object positions.")] = False

    def read(self, path: Path) -> "Recording":
        from groundtrip.data.formats.columns import Columns
        from groundtrip.data.reading import read, with_pictures_in_limit

        columns = Columns(self.time, self.commands, self.states, self.command)
        recording = read(
            path,
            episodes=self.episodes,
            arm=self.arm,
            fps=self.fps,
            units=self.units,
            columns=columns,
            hold_out=self.hold_out if "=" in self.hold_out else None,
            attributes=self.attributes,
            mapping=self.mapping,
        )
        return recording.without_cameras() if self.no_cameras else with_pictures_in_limit(recording)


@Parameter(name="*", group="The robot")
@dataclass(frozen=True, kw_only=True)
class Hardware:
    name: Annotated[
        str | None,
        flag(
            "so100, so101, koch, piper, panda, ur5e, aloha, go2 or quadruped. By default the dataset's.", name="--robot"
        ),
    ] = None
    model: Annotated[Path | None, flag("An MJCF or URDF file, or its folder, in place of a named robot.")] = None
    calibration: Annotated[Path | None, flag("The follower's LeRobot calibration file.", validator=_check_size)] = None
    camera_calibration: Annotated[Path | None, flag("A JSON file of cameras to use as given.")] = None
    refine_cameras: Annotated[bool, flag("Take those cameras as starting points, and fit them.")] = False
    gains: Annotated[str | None, flag("KP,KV of position control, where the model states none.")] = None
    base_offset: BaseOffset = None
    sensors: SensorsPath = None

    def robot(self, recording: "Recording") -> "Robot":
        from groundtrip.sim.robots.models import robot_of

        return robot_of(recording, self.model, name=self.name, **self._options()).with_sensors(self.sensors)

    def stock_robot(self) -> "Robot":
        from groundtrip.sim.robots.models import stock_robot

        return stock_robot(self.name, self.model, **self._options()).with_sensors(self.sensors)

    def _options(self) -> dict[str, Any]:
        gains = numbers(self.gains, "--gains", (2,), "20,1.5") if self.gains else None
        return {"gains": gains, "base_offset": offset_in(self.base_offset)}


@Parameter(name="*", group="Fitting")
@dataclass(frozen=True, kw_only=True)
class Fitting:
    randomize: Annotated[tuple[str, ...], flag("A range by hand, like friction=0.5:1.5 or mass=20%. Repeatable.")] = ()
    corrections: CorrectionsPath = None
    scan: Annotated[Path | None, flag("What `scan --bench` wrote, for wrist cameras and moved ones to see.")] = None

    def settings(self, reading: Reading, hardware: Hardware, seed: int) -> "FitSettings":
        from groundtrip.sim.twin import parse_range
        from groundtrip.world.fit import FitSettings

        return FitSettings(
            0.25 if "=" in reading.hold_out else numbers(reading.hold_out, "--hold-out", (1,), "0.25 or site=lab2")[0],
            hardware.calibration,
            dict(map(parse_range, self.randomize)),
            seed,
            hardware.camera_calibration,
            hardware.refine_cameras,
            Corrections.read(self.corrections),
            self.scan,
        )


@Parameter(name="*", group="Generating")
@dataclass(frozen=True, kw_only=True)
class Generating:
    behavior: Annotated[
        BehaviorName | None,
        flag("Whose motion the demos have: human by default, and planner with a task file of version 2 or no dataset."),
    ] = None
    search: Annotated[SearchName, flag("How mpc searches. auto is ilqg for a tight fit, and else mppi.")] = "auto"
    count: Annotated[
        int | None, count_flag("--count", "Demos to keep: 500; 250 in a run with the robot's video, and 50 by mpc.")
    ] = None
    spread: Spread = 0.03
    recovery: Annotated[
        float | None, flag("The share of attempts with a mishap to recover from: 0.25 in run, 0 in generate.")
    ] = None
    speed: Annotated[float, flag("Try this many times faster, and fall back where that fails.")] = 1.0
    max_tool_speed: Annotated[float | None, flag("Meters a second that no kept demo exceeds.")] = None
    max_tool_acceleration: Annotated[float | None, flag("Likewise, in meters a second squared.")] = None
    keep_out: Annotated[
        tuple[str, ...],
        flag("A box X0,Y0,Z0,X1,Y1,Z1 that the hand never enters. Repeatable.", allow_leading_hyphen=True),
    ] = ()
    width: Annotated[float, flag("Of the randomization, in multiples of the fit's uncertainty; 0 for none.")] = 1.0
    zeros: Annotated[float, flag("Degrees by which each world's joint zeros are off. Try 1 for a precise task.")] = 0.0
    labels: Annotated[bool, flag("Store exact poses, contacts and forces.")] = False
    budget: Annotated[int | None, count_flag("--budget", "The most attempts; five for each demo by default.")] = None
    physics: PhysicsFlag = "auto"

    format: Format = "v3.0"
    codec: Annotated[Literal["h264", "av1"], flag("Of the videos.")] = "h264"
    video_width: Annotated[int | None, flag("Pixels across, from 80: 160 in run, else the camera's.")] = None
    visual_spread: Annotated[float, flag("How widely the videos vary around the fitted look; 0 for not at all.")] = 1.0
    masks: Annotated[bool, flag("Also store each video pixel's label and depth.")] = False
    opengl: Annotated[bool, flag("Draw with MuJoCo's OpenGL renderer, if it works here.")] = False
    roam: Annotated[float, flag("Meters by which each demo's fixed cameras may move. It takes a --scan.")] = 0.0
    restyler: Annotated[str, flag("auto, filter, flow, or diffusers:NAME for a pipeline's folder or id.")] = "auto"
    restyle_minutes: Annotated[float, flag("Of one core, up to which auto also tries the flow.")] = 1.5
    no_restyle: Annotated[bool, flag("Do not learn to make frames look real.")] = False

    def videos(self) -> "Videos":
        from groundtrip.behavior.videos import Videos

        return Videos(
            self.codec,
            self.visual_spread,
            self.masks,
            opengl=self.opengl,
            width=self.video_width,
            roam=self.roam,
            restyler=self.restyler,
            restyle_minutes=self.restyle_minutes,
        )

    def settings(self, seed: int, recovery: float, count: int = 500) -> "Generation":
        from groundtrip.behavior.generate import Generation
        from groundtrip.behavior.limits import Limits

        boxes = tuple(numbers(box, "--keep-out", (6,), "0.1,0.05,0,0.2,0.15,0.1") for box in self.keep_out)
        recovery = recovery if self.recovery is None else self.recovery
        limits = Limits(self.max_tool_speed, boxes, self.max_tool_acceleration)
        return Generation(
            self.count or (50 if self.behavior == "mpc" else count),
            self.spread,
            recovery,
            self.speed,
            limits,
            self.labels,
            self.budget,
            seed,
            self.width,
            self.format,
            self.physics,
            self.search,
            self.zeros,
        )


@Parameter(name="*", group="Training")
@dataclass(frozen=True, kw_only=True)
class Learning:
    real_share: Annotated[
        str, flag("The share of each batch that is real; or auto, to choose on held-out demos and in the twin.")
    ] = str(Training.real_share)
    steps: Steps = None
    optimizer: OptimizerFlag = None
    domain_label: Annotated[bool, flag("Tell the policy which samples are real.", negative="--no-domain-label")] = (
        Training.domain_label
    )
    alignment: Annotated[float, flag("The weight of an adversary that aligns real and simulated features.")] = 0.0
    fine_tune: Annotated[float, flag("Train on sim alone, then on real alone for this share of the steps.")] = 0.0
    head: Annotated[Literal["l1", "flow"], flag("Regression, or flow matching.")] = "l1"
    channel: Annotated[tuple[str, ...], flag("A further channel for the policy to read, or 'tau.*'. Repeatable.")] = ()
    practice: Annotated[int, flag("Rollouts on which an expert corrects a camera policy. At most 10,000.")] = 0

    def settings(self, seed: int, run: Path | None = None, adamw_steps: int = Training.steps) -> Training:
        optimizer = self.optimizer or (run and _optimizer_of(run)) or "shampoo"
        steps = self.steps or (adamw_steps if optimizer == "adamw" else SHAMPOO_STEPS)
        auto = self.real_share == "auto"
        share = Training.real_share if auto else numbers(self.real_share, "--real-share", (1,), "0.1, or auto")[0]
        return Training(
            share, steps, optimizer=optimizer, seed=seed, domain_label=self.domain_label, alignment=self.alignment,
            fine_tune=self.fine_tune, head=self.head, choose_share=auto, channels=self.channel, practice=self.practice,
        )  # fmt: skip

    def carry_steps(self, training: Training) -> int | None:
        return CARRY_STEPS if self.steps is None and training.optimizer == "shampoo" else None


def _optimizer_of(run: Path) -> Optimizer | None:
    """That of its policy, which a changed default must not replace."""
    with suppress(GroundtripError), storage.opened(run / "policy", "policy") as manifest:  # The run names any damage.
        return storage.decode(manifest["record"]["saw"]["settings"], Training).optimizer
    return None
