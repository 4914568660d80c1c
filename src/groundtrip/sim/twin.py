"""Worlds, and the twin: a nominal world with a distribution around it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from safetensors.numpy import load_file, save

from groundtrip import storage
from groundtrip.arrays import Array, stream
from groundtrip.data.episode import Episode, Recording
from groundtrip.data.units import JointMap
from groundtrip.errors import GroundtripError
from groundtrip.sim.belt import BeltLayout
from groundtrip.sim.converted import ConvertedRecording, convert
from groundtrip.sim.measured import RUNS_CHOICE, Measured, servo_rows
from groundtrip.sim.physics import servo
from groundtrip.sim.render.cables import Cable, random_cables
from groundtrip.sim.render.splats.cloud import Splats
from groundtrip.sim.render.views import View
from groundtrip.sim.robots.fingertip_heights import stopped_by_table
from groundtrip.sim.robots.legs import freed, is_legged
from groundtrip.sim.robots.robot import GRIP_FRICTION, Robot
from groundtrip.sim.senses.gauge import Sense
from groundtrip.sim.sensors.tracker import TrackerModel


@dataclass(frozen=True)
class Range:
    """A uniform range of values, or of factors on the nominal value if `relative`."""

    low: float
    high: float
    relative: bool = False

    def draw(self, rng: np.random.Generator, nominal: Any) -> Any:
        return rng.uniform(self.low, self.high, np.shape(nominal)) * (nominal if self.relative else 1.0)

    def widened(self, width: float, positive: bool) -> "Range":
        middle = (self.low + self.high) / 2
        half = width * (self.high - self.low) / 2
        return replace(self, low=max(middle - half, middle / 20) if positive else middle - half, high=middle + half)


# Joint logs say nothing about the object, so these priors stand unless the user gives others.
OBJECT_PRIORS = {"friction": Range(0.7, 1.3), "mass": Range(0.7, 1.3, relative=True)}
CORRECTED = "twin_corrected"  # In a run, the fitted twin with what was set by hand.
GAIT_FPS = 50.0  # Legs are often logged faster than a gait commands them.
MISCALIBRATION = np.radians(0.5)
_SIGNED = ("servo.offset", "servo.gain")
_NEVER_NEGATIVE = ("delay", "speed", "acceleration", "kp", "torque", "damping", "armature", "friction", "noise")
_LARGEST = 1e12
_LONGEST_DELAY = 100 * servo.MAX_DELAY
_NOTHING_MEASURED = Measured()
RANDOMIZABLE = (
    *OBJECT_PRIORS,
    *(
        f"servo.{n}"
        for n in servo.PARAMETERS
        if n not in (*servo.RESIDUAL, "low", "high", "centre", "early_lag", "early_for", "stop_low", "stop_high")
    ),
)


def parse_range(text: str) -> tuple[str, Range]:
    """A name and its range, from text such as `friction=0.5:1.5` or `mass=20%`."""
    name, _, value = (part.strip() for part in text.partition("="))
    if name not in RANDOMIZABLE:
        raise GroundtripError(f"--randomize does not know {name!r}. Choose from {', '.join(RANDOMIZABLE)}.")
    try:
        if value.endswith("%"):
            share = float(value.removesuffix("%").lstrip("±+-")) / 100
            span = Range(1 - share, 1 + share, relative=True)
        else:
            span = Range(*map(float, value.split(":", 1)))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        span = Range(np.nan, np.nan)
    least = -np.inf if name in _SIGNED else 1e-9 if name in OBJECT_PRIORS else 0.0
    most = servo.MAX_DELAY if name == "servo.delay" and not span.relative else servo.UNLIMITED
    if not least <= span.low <= span.high <= most:
        raise GroundtripError(f"--randomize {text!r} is no possible range. Write it like friction=0.5:1.5 or mass=20%.")
    return name, span


def stock_servos(robot: Robot) -> Array:
    """The servo values that the model file states."""
    model, values = robot.model, servo.ideal(len(robot.joints))
    values[servo.KP] = model.actuator_gainprm[:, 0]
    values[servo.KV] = -model.actuator_biasprm[:, 2]
    values[servo.DAMPING] = model.dof_damping[robot.dofs]
    values[servo.ARMATURE] = model.dof_armature[robot.dofs]
    values[servo.FRICTION] = model.dof_frictionloss[robot.dofs]
    forced, clamped = model.actuator_forcelimited.astype(bool), model.actuator_ctrllimited.astype(bool)
    values[servo.TORQUE, forced] = model.actuator_forcerange[forced, 1]
    values[servo.LOW, clamped], values[servo.HIGH, clamped] = model.actuator_ctrlrange[clamped].T
    return values


@dataclass(frozen=True, eq=False)
class World:
    """One simulator's values."""

    servos: Array  # (len(servo.PARAMETERS), J)
    friction: float = GRIP_FRICTION  # Between fingers and objects.
    mass: float | None = None  # Of each object, in kilograms. None leaves what the task says.
    mass_factor: float = 1.0
    zeros: Array | None = None  # (J,) what a wrong calibration adds to readings and takes from commands.
    seed: int = 0  # Of the sensors' noise.
    sensor: TrackerModel | None = None  # Without one, objects are seen as they are.


@dataclass(frozen=True, eq=False)
class Twin:
    """A robot's simulator, with the worlds that its recordings leave plausible."""

    robot: Robot
    joint_map: JointMap
    fps: float
    servos: Array  # (P, J), the best estimate.
    samples: Array  # (K, P, J), drawn jointly because values trade off.
    table: float | None = None  # Its height in the base's frame, if the recordings show one.
    ranges: Mapping[str, Range] = field(default_factory=lambda: dict(OBJECT_PRIORS))
    record: Mapping[str, Any] = field(default_factory=dict)  # The fit's report, for people and for `--json`.
    views: tuple[View, ...] = ()  # Of the cameras that are grounded.
    sensor: TrackerModel | None = None  # The object tracker, if one was recorded.
    belt: BeltLayout | None = None  # If the objects ride on one. `table` is then its surface.
    measured: Measured = _NOTHING_MEASURED
    overlays: Mapping[str, bytes] = field(default_factory=dict, repr=False)  # PNG files to check the cameras by.
    senses: tuple[Sense, ...] = ()  # Touch, force, load and inertial sensors.
    _read_record: Any = field(default=None, repr=False, kw_only=True)  # The record that `measured` has caught up with.

    def __post_init__(self) -> None:
        """An entry that a caller puts in `record`, or changes there, sets the value that it reports."""
        already_read = self._read_record
        if already_read is None:
            already_read = {} if self.measured is _NOTHING_MEASURED else self.record
        changed = {
            key: value
            for key, value in self.record.items()
            if key not in already_read or already_read[key] is not value
        }
        object.__setattr__(self, "measured", self.measured.updated_from(changed))
        object.__setattr__(self, "_read_record", self.record)

    def with_measured(self, **values: Any) -> "Twin":
        """With these fields of `measured` set, and reported in the record."""
        record = {**self.record, **storage.plain(values)}
        return replace(self, measured=replace(self.measured, **values), record=record, _read_record=record)

    def with_report(self, **entries: Any) -> "Twin":
        """With these entries in the record, and all of it in JSON's types. `measured` stays as it is."""
        record = storage.plain({**self.record, **entries})
        return replace(self, record=record, _read_record=record)

    @property
    def nominal(self) -> World:
        servos = self.servos.copy()
        servos[servo.NOISE] = 0
        return World(servos, sensor=self.sensor)

    @property
    def home(self) -> Array:
        """The pose that the recorded episodes typically start from."""
        return np.zeros(len(self.robot.joints)) if self.measured.home is None else self.measured.home.astype(float)

    @property
    def start_pose(self) -> Array:
        """`home`, or with no recording the robot's own."""
        return self.robot.home if self.measured.home is None else self.home

    @property
    def recorded_range(self) -> Array:
        """(J, 2) the lowest and highest commands in the fitted recording."""
        recorded = self.measured.command_range
        return np.column_stack([self.home, self.home]) if recorded is None else recorded

    def draw(self, seed: int) -> World:
        """One plausible world. A range given by hand replaces the fitted spread of its parameter."""
        rng = stream(seed, "world")
        servos = self.samples[seed % len(self.samples)].copy()
        for name in sorted(self.ranges):
            if name.startswith("servo."):
                row = servo.ROW[name.removeprefix("servo.")]
                servos[row] = self.ranges[name].draw(rng, self.servos[row])
        friction = self.ranges["friction"].draw(rng, GRIP_FRICTION)
        mass = self.ranges["mass"].draw(rng, 1.0)
        world = World(servos, float(friction), seed=seed, sensor=self.sensor and self.sensor.draw(rng))
        if self.ranges["mass"].relative:
            return replace(world, mass_factor=float(mass))
        return replace(world, mass=float(mass))

    def miscalibrated(self, seed: int, deviation: float = MISCALIBRATION) -> World:
        """That world, with its joints' zeros a little off too, which no log shows."""
        zeros = stream(seed, "zeros").normal(0, deviation, len(self.robot.joints))
        return replace(self.draw(seed), zeros=zeros * ~self.robot.slides)

    @property
    def cameras(self) -> dict[str, tuple[int, int]]:
        """The width and height of each grounded camera's pictures."""
        return {view.name: view.camera.size for view in self.views}

    def views_for(self, seed: int, variation: float = 1.0, shake: float = 1.0) -> list[View]:
        """One view of each camera: from where it stood in some recorded episode, and varied around that."""
        rng = stream(seed, "views")
        chosen = []
        for name in self.cameras:
            places = [view for view in self.views if view.name == name for _ in view.episodes]
            chosen.append(places[rng.integers(len(places))].varied(rng, variation, shake))
        cables = self._random_cables(seed) if variation and chosen else ()
        return [replace(view, cables=view.cables + cables) for view in chosen]

    def narrowed(self, width: int | None) -> "Twin":
        """With cameras that are at most that many pixels across."""
        return replace(self, views=tuple(view.narrowed(width) for view in self.views))

    def _random_cables(self, seed: int) -> tuple[Cable, ...]:
        """The same ones for every camera."""
        model, chains, rng = self.robot.model, self.robot.arm_links, stream(seed, "cables")
        return tuple(cable for links in chains for cable in random_cables(model, links, self.table or 0.0, rng))

    def bias(self, seed: int) -> Array:
        """(J,) how far that world's servos settle from the nominal ones. An operator would see it, and aim off."""
        return self.draw(seed).servos[servo.OFFSET] - self.servos[servo.OFFSET]

    def episodes_of(self, recording: Recording) -> list[Episode]:
        """A recording of this robot, in the model's angles."""
        self._check_compatible(recording)
        return convert(recording, self.joint_map)

    def performed(self, recording: Recording) -> list[Episode]:
        """As `episodes_of`, but where the recorded states are only commands, the table stops the hand."""
        episodes = self.episodes_of(recording)
        if not self.measured.states_are_commands or self.table is None:
            return episodes
        for arm in self.robot.arms:
            episodes = [stopped_by_table(episode, arm, self.table) for episode in episodes]
        return episodes

    def converted(self, recording: Recording) -> Recording:
        """The same recording, checked and converted now so that `episodes_of` need not do either again."""
        self._check_compatible(recording)
        return ConvertedRecording.of(recording, self.joint_map)

    def _check_compatible(self, recording: Recording) -> None:
        if abs(recording.fps / self.fps - 1) > 0.02:
            raise GroundtripError(
                f"The recording runs at {recording.fps:g} fps and the twin was fitted at {self.fps:g}. "
                "Pass the same --fps as for the fit, or fit a twin to this recording."
            )
        if recording.command != self.robot.command:
            raise GroundtripError(
                f"The recording holds {recording.command} commands and the twin takes {self.robot.command} commands. "
                "Pass the same --command as for the fit."
            )

    def check_leak(self, recording: Recording, ancestors: frozenset[str] = frozenset()) -> None:
        """Refuse to learn from this twin and `recording` together if either has seen what the other holds out.

        `ancestors` are further episodes that went into this twin's demos.
        """
        recording = recording.only_channels(self.joint_map.names)
        held_out = self.measured.held_out_slice
        if held_out and held_out.by != RUNS_CHOICE and recording.digests() & set(held_out.digests):
            raise GroundtripError(
                f"The twin holds out {held_out.by}, and {recording.path or 'the recording'} includes those episodes. "
                "Pass the same --hold-out here."
            )
        if recording.only_held_out().digests() & {*self.measured.episode_digests, *ancestors}:
            raise GroundtripError(
                f"The episodes of --hold-out {recording.held_by} went into the twin or its demos, so they would leak. "
                "Fit and generate again with that --hold-out."
            )

    def command_range(self, episodes: Sequence[Episode]) -> Array:
        """(J, 2) what may be commanded: the model's limits, widened to what `episodes` show."""
        model = self.robot.model
        joints = [model.joint(name).id for name in self.robot.joints]
        limits = np.where(model.jnt_limited[joints, None], model.jnt_range[joints], [-np.pi, np.pi])
        limits = np.clip(limits, self.servos[servo.STOP_LOW, :, None], self.servos[servo.STOP_HIGH, :, None])
        grippers = [arm.gripper for arm in self.robot.arms]
        if self.joint_map.units in ("normalized", "degrees"):  # LeRobot's jaws take 0 to 100.
            limits[grippers, 0] = self.joint_map.zero[grippers]
        if self.joint_map.units == "normalized":
            ends = np.sort(self.joint_map.to_sim(np.array([[-100.0], [100.0]])), axis=0).T
            limits = np.clip(limits, ends[:, :1], ends[:, 1:])
        for rows in (rows for episode in episodes for rows in (episode.action, episode.state)):
            limits = np.column_stack([np.minimum(limits[:, 0], rows.min(0)), np.maximum(limits[:, 1], rows.max(0))])
        return limits

    def with_servos(self, servos: Array) -> "Twin":
        """This robot and geometry with other servo values, and no spread around them."""
        return replace(self, servos=servos, samples=servos[None])

    def widened(self, width: float) -> "Twin":
        """The twin with its worlds `width` times as far from the nominal one. Positive values spread by factors."""
        if width == 1:
            return self
        signed = [servo.ROW[name] for name in (*servo.RESIDUAL, "offset", "gain", "low", "high", "centre")]
        signed += [servo.STOP_LOW, servo.STOP_HIGH]
        positive = (self.samples > 0).all(axis=0) & (self.servos > 0)
        positive[[*signed, servo.DELAY]] = False
        ratio = np.where(positive, self.samples / np.where(positive, self.servos, 1), 1)
        factors = np.clip(ratio**width, 0.1, 10)
        samples = np.where(positive, self.servos * factors, self.servos + width * (self.samples - self.servos))
        unsigned = np.setdiff1d(range(len(self.servos)), signed)
        samples[:, unsigned] = np.maximum(samples[:, unsigned], 0)
        samples[:, servo.NOISE] = self.samples[:, servo.NOISE]
        sensor = self.sensor and replace(
            self.sensor,
            offset_spread=width * self.sensor.offset_spread,
            latency_spread=width * self.sensor.latency_spread,
        )
        ranges = {name: span.widened(width, name not in _SIGNED) for name, span in self.ranges.items()}
        senses = tuple(sense.widened(width) for sense in self.senses)
        return replace(self, samples=samples, ranges=ranges, sensor=sensor, senses=senses)

    def on_its_feet(self) -> "Twin":
        """A legged twin, which was fitted with its trunk on a stand, set on the ground. Any other stays as it is."""
        if self.robot.free_base or not is_legged(self.robot):
            return self
        robot = freed(self.robot)
        return replace(self, robot=robot, table=0.0, fps=min(self.fps, GAIT_FPS)).with_measured(home=robot.home)

    def stock(self) -> "Twin":
        """The ungrounded twin: the servo values that the model file states."""
        return self.with_servos(stock_servos(self.robot))

    def save(self, folder: Path | str) -> None:
        with storage.new_folder(Path(folder), "twin") as (staged, manifest):
            (staged / "robot.xml").write_text(self.robot.xml, encoding="utf-8")
            samples = {name: np.ascontiguousarray(self.samples[:, row]) for name, row in servo.ROW.items()}
            (staged / "worlds.safetensors").write_bytes(save(samples))
            for number, view in enumerate(self.views):
                if view.backdrop is not None:
                    Image.fromarray(view.backdrop).save(staged / f"backdrop{number}.png")
                if view.textures.maps:
                    maps = {name: np.ascontiguousarray(texture) for name, texture in view.textures.maps.items()}
                    (staged / f"textures{number}.safetensors").write_bytes(save(maps))
            for name, picture in self.overlays.items():
                (staged / "overlays").mkdir(exist_ok=True)
                (staged / "overlays" / name).write_bytes(picture)
            manifest |= _fields_except(self, "samples", "overlays", "_read_record")
            manifest["robot"] = _fields_except(self.robot, "xml")
            manifest["servos"] = dict(zip(servo.PARAMETERS, self.servos, strict=True))
            manifest["views"] = [_fields_except(view, "textures", "backdrop", "scan") for view in self.views]
            if scans := {number: view.scan for number, view in enumerate(self.views) if view.scan}:
                (staged / "scan.safetensors").write_bytes(save({"rows": scans[min(scans)].rows()}))
                manifest["scanned_views"] = list(scans)

    @staticmethod
    def load(folder: Path | str) -> "Twin":
        """Open a twin's folder, or the twin of a run."""
        folder = Path(folder)
        if storage.kind_of(folder) == "run":
            with storage.opened(folder, "run") as run:
                folder = folder / (CORRECTED if "correct" in run["stages"] else "twin")
        with storage.opened(folder, "twin") as stored:
            stored["robot"]["xml"] = (folder / "robot.xml").read_text(encoding="utf-8")
            stored["servos"] = servo_rows(storage.decode(stored["servos"], dict[str, Array]))
            stored["samples"] = servo_rows(load_file(folder / "worlds.safetensors"))
            for number, view in enumerate(stored.get("views", ())):
                view["backdrop"] = _backdrop(folder / f"backdrop{number}.png")
                textures = folder / f"textures{number}.safetensors"
                view["textures"] = {"maps": load_file(textures) if textures.exists() else {}}
            twin = storage.decode(stored, Twin)
            if scanned := stored.get("scanned_views"):
                scan = Splats.from_rows(load_file(folder / "scan.safetensors")["rows"])
                views = (replace(view, scan=scan) if k in scanned else view for k, view in enumerate(twin.views))
                twin = replace(twin, views=tuple(views))
            _check(twin)
            return replace(twin, overlays={path.name: path.read_bytes() for path in folder.glob("overlays/[!.]*.png")})


def _fields_except(value: Any, *left_out: str) -> dict[str, Any]:
    return {part.name: getattr(value, part.name) for part in fields(value) if part.name not in left_out}


def _backdrop(path: Path) -> Array | None:
    if not path.exists():
        return None
    with Image.open(path) as image:
        return np.array(image.convert("RGB"))


def _check(twin: Twin) -> None:
    """Refuse stored values that no fit gives, before they are simulated or sent to a robot."""
    joints = len(twin.robot.joints)
    storage.require(len(twin.robot.dofs) == joints > 0, "its joints are not its model's")
    check_stored_map(twin.joint_map, twin.fps, joints)
    twin.measured.check(joints)
    storage.require(twin.table is None or abs(twin.table) < 10, f"its table lies at {twin.table} m")

    shaped = twin.servos.shape == twin.samples.shape[1:] == (len(servo.PARAMETERS), joints) and len(twin.samples)
    storage.require(shaped, f"its servo values do not fit {joints} joints")
    worlds = np.concatenate([twin.servos[None], twin.samples])
    for name, row in servo.ROW.items():
        lowest = 0 if name in _NEVER_NEGATIVE else -_LARGEST
        highest = _LONGEST_DELAY if name == "delay" else _LARGEST
        within = (lowest <= worlds[:, row]) & (worlds[:, row] <= highest)
        storage.require(within.all(), f"a servo's {name} is impossible")
    # A file that was partly overwritten with zeros has worlds in which a servo cannot move.
    for name in ("kp", "torque", "speed", "acceleration", "high", "low"):
        row = servo.ROW[name]
        zeroed = (twin.samples[:, row] == 0) & (twin.servos[row] != 0)
        storage.require(not zeroed.any(), f"a world's {name} is zero")

    storage.require(set(OBJECT_PRIORS) <= set(twin.ranges), "it has no range for the objects' friction or mass")
    for name, span in twin.ranges.items():
        known = name in OBJECT_PRIORS or name.removeprefix("servo.") in servo.ROW
        lowest = 0 if name in OBJECT_PRIORS else -_LARGEST
        storage.require(known and lowest <= span.low <= span.high <= _LARGEST, f"its range for {name} is impossible")
    for view in twin.views:
        storage.require(_is_possible_view(view), f"its view of {view.name} is impossible")
    places = {"", *twin.robot.joints, *(twin.robot.model.site(site).name for site in range(twin.robot.model.nsite))}
    for sense in twin.senses:
        is_placed = all(gauge.quantity.at in places for gauge in sense.gauges)
        storage.require(is_placed and sense.is_possible(), f"its sensor {sense.name} is impossible")
    storage.require(twin.sensor is None or _is_possible_tracker(twin.sensor), "its tracker is impossible")
    storage.require(twin.belt is None or _is_possible_belt(twin.belt), "its belt is impossible")


def _is_possible_view(view: View) -> bool:
    camera = view.camera
    vectors = (camera.position, view.gains, view.scan_tone)
    return (
        _are_finite(vectors, (3,))
        and _are_finite([camera.rotation], (3, 3))
        and camera.focal > 0
        and 0 <= camera.fisheye <= 1
        and (view.dome is None or view.dome.fits(view.backdrop))
        and all(0 < side <= 2**14 for side in camera.size)
        and view.lighting.light.shape == (3,)
        and _are_finite([view.lighting.shadow_slant], (2,))
        and _are_finite([view.lighting.gradient], (4,))
        and 0 <= view.lighting.softness < 10
        and 0 <= view.metering <= 1
        and 0 < view.metered_level < _LARGEST
        and view.textures.are_possible()
        and all(cable.is_possible() for cable in view.cables)
        and not any(amount < 0 for amount in (view.blur, view.noise, view.exposure))
    )


def _is_possible_tracker(tracker: TrackerModel) -> bool:
    amounts = (abs(tracker.latency), tracker.noise, tracker.offset_spread, tracker.latency_spread)
    return (
        _are_finite([tracker.offset, tracker.tool_offset], (2,))
        and _are_finite([tracker.matrix], (2, 2))
        and all(0 <= amount < 100 for amount in amounts)
    )


def _is_possible_belt(belt: BeltLayout) -> bool:
    vectors = (belt.velocity, belt.widths, belt.heights, belt.yaws, *belt.lane, *belt.bins)
    return _are_finite(vectors, (2,)) and len(belt.lane) == 2 and len(belt.bins) > 0 and bool(belt.velocity.any())


def _are_finite(arrays: Sequence[Array], shape: tuple[int, ...]) -> bool:
    return all(array.shape == shape and (np.abs(array) < _LARGEST).all() for array in arrays)


def check_stored_map(joint_map: JointMap, fps: float, joints: int) -> None:
    """Refuse a stored joint map or rate that cannot be a robot's."""
    columns = (joint_map.scale, joint_map.zero, joint_map.state_step, joint_map.state_origin, joint_map.action_step)
    shaped = len(joint_map.names) == joints and all(column.shape == (joints,) for column in columns)
    storage.require(shaped, f"its joint map does not fit {joints} joints")
    storage.require((np.abs(columns) < _LARGEST).all() and joint_map.scale.all(), "its joint map is impossible")
    storage.require(0.1 <= fps <= 100_000, f"its rate is {fps} fps")
