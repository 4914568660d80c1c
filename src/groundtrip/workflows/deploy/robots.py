"""Connect to the robot that a TOML file names, and leave it safely whatever happens."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from groundtrip import storage
from groundtrip.adapters.console import Console
from groundtrip.adapters.device import Device
from groundtrip.adapters.interrupts import signals_raise, uninterrupted
from groundtrip.adapters.power import StillPowered, power_off, release_after_failed_connection
from groundtrip.adapters.preflight import preflight
from groundtrip.adapters.robot_file import RobotFile, lerobot_device
from groundtrip.adapters.robot_rig import Guards, RobotRig
from groundtrip.adapters.wiring import Wiring
from groundtrip.arrays import Array
from groundtrip.data.episode import Episode, Recording
from groundtrip.data.formats.lerobot.writer import EpisodeWithVideo, write_lerobot
from groundtrip.errors import GroundtripError, Terminated
from groundtrip.rig.playback import play_back
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.task import Task, with_defaults
from groundtrip.sim.twin import Twin
from groundtrip.sim.twin_rig import TwinRig
from groundtrip.standin.device import StandInDevice
from groundtrip.workflows.rigs import STAND_INS, twin_and_task
from groundtrip.world.excite import Excitation
from groundtrip.world.wave import WAVING


@dataclass(frozen=True, eq=False)
class RobotSetup:
    """A robot with all that a session needs. Making one touches no hardware."""

    rig: RobotRig
    twin: Twin
    task: Task
    guards: Guards
    seconds: float
    console: Console

    @staticmethod
    def of(path: Path, task_file: Path | None = None, device: Device | None = None) -> "RobotSetup":
        file = RobotFile.read(path)
        console = Console()
        twin, task = twin_and_task(file.run, task_file)
        device = device or device_of(file)
        limits = twin.command_range([])
        shown = twin.recorded_range
        limits = np.column_stack([np.minimum(limits[:, 0], shown[:, 0]), np.maximum(limits[:, 1], shown[:, 1])])
        guards = Guards(limits, np.radians(file.max_speed_deg_s), file.stale_s, getattr(device, "paced", True))
        attendant = device if isinstance(device, StandInDevice) else console
        rig = RobotRig(
            device, Wiring.of(device, twin), twin.fps, guards, attendant, [sense.channel for sense in twin.senses]
        )
        return RobotSetup(rig, twin, task, guards, file.seconds or task.seconds, console)

    @property
    def prompt(self) -> str:
        return with_defaults(self.task).text or self.twin.measured.task

    @contextmanager
    def connected(self, pictures: Path | None) -> Iterator[dict[str, Any]]:
        """The preflight's results. LeRobot lets an arm go limp as it disconnects, so it is first put back or held."""
        with signals_raise(), self._powered(), self._held_on_failure():
            checked = self._preflight(pictures)
            rest = self.rig.state
            yield checked
            if self.rig.commanded:
                self.rig.go_slowly(rest)

    @contextmanager
    def _powered(self) -> Iterator[None]:
        """Motors that stay on after a failure are reported beside its cause, and not in its place."""
        release = release_after_failed_connection
        try:
            self._connect()
            release = power_off
            yield
        except BaseException:
            with uninterrupted():
                try:
                    release(self.rig.device)
                except StillPowered as powered:
                    self.console.say(f"\n{powered}")
            raise
        else:
            with uninterrupted():
                power_off(self.rig.device)
        finally:
            self.rig.close_videos()

    def _connect(self) -> None:
        try:
            self.rig.device.connect(calibrate=False)
        except Exception as error:  # Drivers raise what they like.
            raise GroundtripError(f"Cannot connect to the robot: {error!r:.300}. Check its port and power.") from error

    def _preflight(self, pictures: Path | None) -> dict[str, Any]:
        checked = preflight(self.rig, TwinRig(self.twin, self.task), self.guards.limits, pictures)
        for path in checked["overlays"]:
            self.console.say(f"Check that the outline in {path} follows the arm. If not, the camera has moved.")
        for finding in checked["findings"]:
            self.console.say(f"Warning: {finding.message}")
        return checked

    @contextmanager
    def _held_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as stop:
            if not self.rig.hold():
                self.console.say("\nTHE ARM COULD NOT BE TOLD TO HOLD, and may still be pushing. Cut its power now.")
            elif self.rig.commanded and self.guards.paced and not isinstance(stop, Terminated):
                self._wait_for_support()
            raise

    def _wait_for_support(self) -> None:
        """Whoever stops an arm in a fright presses Ctrl-C several times, and that must not drop it."""
        while True:
            try:
                self.console.ask("\nStopped. Support the arm, since it may go limp; then press Enter.")
            except (Terminated, GroundtripError, OSError):  # No one is at the terminal.
                return
            except KeyboardInterrupt:
                continue
            return

    def warn(self) -> None:
        if self.guards.paced:
            self.console.ask("The arm will move slowly to its start pose. Clear its way, and press Enter.")


def device_of(file: RobotFile) -> Device:
    if file.robot["type"] not in STAND_INS:
        return lerobot_device(file.robot)
    seed = file.robot.get("seed", 0)
    camera = file.robot.get("camera", False)
    if type(seed) is not int or seed < 0 or type(camera) is not bool or set(file.robot) - {"type", "seed", "camera"}:
        raise GroundtripError("A stand-in's [robot] table takes only a whole seed, and camera = true or false.")
    return StandInDevice(STAND_INS[file.robot["type"]](seed), camera)


def filmed_wave(wave: Excitation, setup: RobotSetup, out: Path, dry_run: bool) -> Excitation:
    """Play it, and store the joints and every camera's video as a dataset in `out`."""
    rig = setup.rig
    commands = _angles_of(wave, rig)
    if not rig.cameras:
        raise GroundtripError("The robot has no camera to film the wave. Add its cameras to the robot's file.")
    with setup.connected(None):
        if dry_run:
            return wave
        setup.warn()
        [playback] = play_back(rig, [Scenario(commands[0], ())], [commands])
        episode = rig.joint_map.recorded(Episode(0, np.array(rig.sent), playback.episode.state))
        files = {name: video.finish() for name, video in rig.videos.items()}
        clip = EpisodeWithVideo(
            episode, {n: file[0] for n, file in files.items()}, {n: file[1] for n, file in files.items()}
        )
        sizes = {name: (picture.shape[1], picture.shape[0]) for name, picture in rig.live_pictures.items()}
        like = Recording((), wave.names, rig.fps, task=WAVING, units=rig.joint_map.units, origin=rig.evidence)
        with uninterrupted(), storage.new_folder(out, "dataset") as (staged, manifest):
            manifest |= write_lerobot(staged, [clip], replace(like, filmed=sizes), {})
        return replace(wave, commands=episode.action, states=episode.state)


def _angles_of(excitation: Excitation, rig: RobotRig) -> Array:
    if excitation.names != rig.joint_map.names:
        raise GroundtripError("The robot's file names a run of another robot. Pass that run's twin.")
    return rig.joint_map.to_sim(excitation.commands)


def played(excitation: Excitation, setup: RobotSetup, out: Path, dry_run: bool) -> Excitation:
    """The commands as they were sent, with the positions that were measured.

    They are saved to `out` before the arm returns to rest, since that can fail. A dry run saves only the commands.
    """
    rig = setup.rig
    commands = _angles_of(excitation, rig)
    with setup.connected(None):
        if dry_run:
            excitation.save(out)
            return excitation
        setup.warn()
        [playback] = play_back(rig, [Scenario(commands[0], ())], [commands])
        sent = rig.joint_map.to_robot(np.array(rig.sent))
        states = rig.joint_map.to_robot(playback.episode.state)
        measured = replace(excitation, commands=sent, states=states)
        with uninterrupted():
            measured.save(out)
        setup.console.say(f"The log is saved in {out}. The arm returns to rest.")
        return measured
