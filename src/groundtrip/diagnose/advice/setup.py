"""A twin, a task and a policy, and what a change makes of them."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from groundtrip.arrays import about_z
from groundtrip.diagnose.advice.bench import ChangedBench, openings, usual_start
from groundtrip.diagnose.advice.change import Change
from groundtrip.errors import GroundtripError
from groundtrip.policy.network import ChunkPolicy
from groundtrip.sim.physics import servo
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.views import View
from groundtrip.sim.robots.loading.sensor_file import KINDS, SensorEntry
from groundtrip.sim.senses.gauge import MEMORY_S, Gauge, Sense
from groundtrip.sim.stock import with_declared
from groundtrip.sim.task import Task
from groundtrip.sim.twin import Twin

SECOND_CAMERA = "observation.images.second"


@dataclass(frozen=True, eq=False)
class Setup:
    twin: Twin
    task: Task
    policy: ChunkPolicy

    @property
    def channels(self) -> list[str]:
        """That the policy reads beside the joints, and the pictures or the objects."""
        return [channel.name for channel in self.policy.network.shape.channels]

    @property
    def cameras(self) -> tuple[str, ...]:
        return self.policy.network.shape.cameras

    @property
    def fixed_cameras(self) -> list[str]:
        return [*dict.fromkeys(v.name for v in self.twin.views if v.name in self.cameras and v.camera.arm is None)]

    def channel_of(self, name: str) -> str:
        """Of a sensor that a change adds."""
        return name if name in (sense.name for sense in self.twin.senses) else f"observation.{name}"

    def check(self, change: Change) -> None:
        known = [*(sense.name for sense in self.twin.senses), *KINDS]
        read = [*self.channels, *self.cameras]
        obstacles = {
            f"adds what is no sensor. Choose from {', '.join(known)}": not set(change.add) <= set(known),
            f"removes what the policy does not read. It reads {', '.join(read) or 'nothing further'}": not set(
                change.remove
            )
            <= set(read),
            "removes every camera. Keep one": self.cameras and set(self.cameras) <= set(change.remove),
            "needs a policy that reads a fixed camera. Leave it out": change.changes_pictures
            and not self.fixed_cameras,
            f"names no fixed camera. Choose from {', '.join(self.fixed_cameras)}": change.camera
            not in (None, *self.fixed_cameras),
            "needs a task file with a stage inside a bin. Leave it out": change.chamfer and not openings(self.task),
            "needs a first item that is rigid, free and at rest. Leave it out": change.fixture
            and not usual_start(self.task),
        }
        if reason := next((reason for reason, holds in obstacles.items() if holds), None):
            raise GroundtripError(f"The change {change.name!r:.60} {reason}.")
        self.with_sensors(change.add)

    def with_sensors(self, names: Sequence[str]) -> "Setup":
        """Those that the twin lacks err as typical ones do."""
        entries = [SensorEntry(name, self.channel_of(name), arm="left") for name in dict.fromkeys(names)]
        return replace(self, twin=with_declared(self.twin, entries))

    def changed(self, change: Change) -> "Setup":
        """All but the training that a change of the senses also takes."""
        twin = _with_servos(self.with_sensors(change.add).twin, change)
        span, factor = twin.ranges["friction"], change.pad_friction
        ranges = {**twin.ranges, "friction": replace(span, low=factor * span.low, high=factor * span.high)}
        twin = replace(twin, ranges=ranges, views=tuple(self._views(change)))
        return Setup(twin, cast(Task, ChangedBench(self.task, change)), paced(self.policy, change))

    def _views(self, change: Change) -> Iterator[View]:
        for view in self.twin.views:
            if view.name in change.remove:
                continue
            if change.plain_background and view.camera.arm is None and view.backdrop is not None:
                plain = np.broadcast_to(np.median(view.backdrop, axis=(0, 1)), view.backdrop.shape)
                view = replace(view, backdrop=plain.astype(np.uint8))
            if change.second_camera is not None and view.name == self.fixed_cameras[0]:
                yield replace(view, name=SECOND_CAMERA, camera=self._moved(view.camera, change.second_camera, 0.0))
            moved = view.name == change.camera
            yield replace(view, camera=self._moved(view.camera, change.turn, change.lift)) if moved else view

    def _moved(self, camera: Camera, degrees: float, lift: float) -> Camera:
        """Around the upright through the point that it looks at, as far off as the items are."""
        items = self.task.draw(np.random.default_rng(0), 0.0).items
        distance = np.linalg.norm(np.mean([item.position for item in items], axis=0) - camera.position)
        target = camera.position + distance * camera.rotation[:, 2]
        eye = target + about_z(np.radians(degrees)) @ (camera.position - target) + [0, 0, lift]
        before, after = (Camera.looking(at, target, 1.0, camera.size).rotation for at in (camera.position, eye))
        return replace(camera, position=eye, rotation=after @ before.T @ camera.rotation)

    def degraded(self, channel: str) -> dict[str, list[tuple[str, "Setup"]]]:
        """For each way in which a sensor can be worse, ever worse ones."""

        def with_gauges(**factors: float) -> Setup:
            senses = (_worse(one, **factors) if one.name == channel else one for one in self.twin.senses)
            return replace(self, twin=replace(self.twin, senses=tuple(senses)))

        def with_view(**values: float) -> Setup:
            views = (replace(one, **values) if one.name == channel else one for one in self.twin.views)  # type: ignore[arg-type]
            return replace(self, twin=replace(self.twin, views=tuple(views)))

        if channel in self.cameras:
            return {
                "noise": [(f"{levels} levels of 255", with_view(noise=levels)) for levels in (12, 30)],
                "blur": [(f"{pixels} pixels", with_view(blur=pixels)) for pixels in (2, 5)],
            }
        return {
            "noise": [(f"{times} times", with_gauges(noisier=times)) for times in (4, 16)],
            "delay": [(f"{1000 * later:.0f} ms more", with_gauges(later=later)) for later in (0.08, 0.25)],
        }


def _worse(sense: Sense, noisier: float = 1.0, later: float = 0.0) -> Sense:
    def worse(gauge: Gauge) -> Gauge:
        delay = min(gauge.delay + later, MEMORY_S / 2)
        return replace(gauge, noise=noisier * gauge.noise, bias_spread=noisier * gauge.bias_spread, delay=delay)

    return replace(sense, gauges=tuple(map(worse, sense.gauges)))


def _with_servos(twin: Twin, change: Change) -> Twin:
    """Where a range was set by hand, the worlds draw from that."""
    worlds, ranges = np.concatenate([twin.servos[None], twin.samples]), dict(twin.ranges)
    worlds[:, servo.KP, twin.robot.scored] *= change.gains
    worlds[:, servo.DELAY] = np.maximum(worlds[:, servo.DELAY] + change.delay, 0)
    if (span := ranges.get("servo.kp")) and not span.relative:
        ranges["servo.kp"] = replace(span, low=change.gains * span.low, high=change.gains * span.high)
    if (span := ranges.get("servo.delay")) and not span.relative:
        ranges["servo.delay"] = replace(
            span, low=max(span.low + change.delay, 0), high=max(span.high + change.delay, 0)
        )
    return replace(twin, servos=worlds[0], samples=worlds[1:], ranges=ranges)


def paced(policy: ChunkPolicy, change: Change) -> ChunkPolicy:
    network, shape = copy.copy(policy.network), policy.network.shape
    executed = int(np.clip(round(shape.executed / change.rate), 1, shape.chunk))
    network.shape = replace(shape, executed=executed, pace=shape.pace * change.speed)
    stored = (policy.joint_map, policy.fps, policy.objects, policy.limits, policy.record, policy.correction)
    return ChunkPolicy(network, *stored)
