"""How one column of a sensor turns a true quantity into a reading."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import scipy  # Its signal package takes a second to import, and is loaded when it is first used.

from groundtrip.arrays import Array
from groundtrip.data.channel import Channel
from groundtrip.data.units import on_grid
from groundtrip.stats.bands import Band

Kind = Literal["load", "force", "torque", "touch", "pressure", "foot", "gyro", "accelerometer"]
UNITS = {"load": "N m", "torque": "N m", "gyro": "rad/s", "accelerometer": "m/s^2"}  # The others are in newtons.
CONTACTS = ("touch", "pressure", "foot")
MEMORY_S = 0.6  # Of delay and filtering together.
UNBOUNDED = 1e12


@dataclass(frozen=True)
class Quantity:
    kind: Kind
    at: str  # A load's joint, or else a site. Empty for the base.
    index: int = 0  # The axis, or the cell.
    grid: tuple[int, int] = (1, 1)  # A pad's cells, along the finger and across it.
    back_emf: float = 0.0  # N m s/rad. With one, a load is the root of the power that the motor draws, in N m.

    @property
    def unit(self) -> str:
        return UNITS.get(self.kind, "N")

    @property
    def is_of_base(self) -> bool:
        """Whether only a robot that stands or walks shows it, and not one on a stand."""
        return self.kind == "foot" or not self.at


@dataclass(frozen=True)
class Gauge:
    """The quantity is delayed and filtered, bent and scaled, offset, given noise, rounded and clipped."""

    name: str
    quantity: Quantity
    delay: float = 0.0
    smoothing: float = 0.0  # A time constant.
    unsigned: bool = False
    power: float = 1.0
    knee: float = UNBOUNDED  # Where it levels off, in the quantity's unit.
    scale: float = 1.0
    bias: float = 0.0
    drift: float = 0.0  # A second, from an episode's start.
    noise: float = 0.0  # The deviation of each fresh kick.
    echoes: tuple[float, ...] = ()  # How much of its earlier values the noise keeps, which gives it its spectrum.
    step: float = 0.0
    origin: float = 0.0  # A reading on the steps' grid.
    low: float = -UNBOUNDED
    high: float = UNBOUNDED
    # Deviations between worlds. That of the scale is a share.
    scale_spread: float = 0.0
    bias_spread: float = 0.0
    drift_spread: float = 0.0
    delay_spread: float = 0.0
    band: Band = field(default_factory=Band)

    def draw(self, rng: np.random.Generator) -> "Gauge":
        scale, bias, drift, delay = rng.standard_normal(4)
        return replace(
            self,
            scale=self.scale * np.exp(self.scale_spread * scale),
            bias=self.bias + self.bias_spread * bias,
            drift=self.drift + self.drift_spread * drift,
            delay=float(np.clip(self.delay + self.delay_spread * delay, 0, MEMORY_S / 2)),
        )

    def widened(self, width: float) -> "Gauge":
        names = ("scale_spread", "bias_spread", "drift_spread", "delay_spread")
        return replace(self, **{name: width * getattr(self, name) for name in names})

    def weights(self, fps: float) -> Array:
        """Of the quantity in this frame and in the earlier ones."""
        ago = np.arange(round(MEMORY_S * fps) + 2)
        delayed = np.maximum(1 - np.abs(ago - self.delay * fps), 0)
        weights = scipy.signal.lfilter([1.0], [1.0, -self.smoothing / (self.smoothing + 1 / fps)], delayed)
        return np.asarray(weights / weights.sum())

    def signal(self, truth: Array, fps: float) -> Array:
        """(T,) the part of the reading that the quantity explains."""
        felt = truth[0] + scipy.signal.lfilter(self.weights(fps), [1.0], truth - truth[0])
        return self.scale * bent(felt, self.power, self.knee, self.unsigned)

    def expected(self, truth: Array, fps: float) -> Array:
        """(T,) the reading without its noise."""
        offset = self.bias + self.drift * np.arange(len(truth)) / fps
        return np.asarray(np.clip(self.signal(truth, fps) + offset, self.low, self.high))

    def noise_from(self, kicks: Array, memory: Array | None = None) -> tuple[Array, Array]:
        """From (N, T) unit kicks. The second array lets a later call go on."""
        memory = np.zeros((len(kicks), len(self.echoes) + 1)) if memory is None else memory
        noise, memory = scipy.signal.lfilter([self.noise], [1.0, *np.negative(self.echoes), 0.0], kicks, zi=memory)
        return noise, memory

    @property
    def noise_deviation(self) -> float:
        return float(np.linalg.norm(self.noise_from(np.eye(1, 1000))[0]))


@dataclass(frozen=True)
class Sense:
    """A sensor, under the name and in the units that a recording gives it."""

    name: str
    gauges: tuple[Gauge, ...]
    rate: float  # Samples a second, at which its noise's spectrum holds.

    @property
    def channel(self) -> Channel:
        return Channel.vector(self.name, [gauge.name for gauge in self.gauges])

    @property
    def kinds(self) -> set[str]:
        return {gauge.quantity.kind for gauge in self.gauges}

    def widened(self, width: float) -> "Sense":
        return replace(self, gauges=tuple(gauge.widened(width) for gauge in self.gauges))

    def is_possible(self) -> bool:
        return 0.1 <= self.rate <= 1e5 and bool(self.gauges) and all(map(_is_possible, self.gauges))


def _is_possible(gauge: Gauge) -> bool:
    amounts = (gauge.noise, gauge.step, gauge.scale_spread, gauge.bias_spread, gauge.drift_spread, gauge.delay_spread)
    return (
        all(0 <= amount < UNBOUNDED for amount in amounts)
        and all(0 <= seconds <= MEMORY_S for seconds in (gauge.delay, gauge.smoothing))
        and all(abs(value) < UNBOUNDED for value in (gauge.scale, gauge.bias, gauge.drift, gauge.noise_deviation))
        and 0.1 <= gauge.power <= 5
        and gauge.knee > 0
        and gauge.low <= gauge.high
    )


def bent(values: Array, power: Array | float, knee: Array | float, unsigned: Array | bool) -> Array:
    sizes = np.abs(values) / np.sqrt(1 + (values / knee) ** 2)
    return np.asarray(np.where(unsigned, 1, np.sign(values)) * sizes**power)


class Dials:
    """Turns the (N, C) quantities of a batch into readings, a frame at a time."""

    def __init__(self, worlds: Sequence[Sequence[Gauge]], fps: float) -> None:
        names = ("unsigned", "power", "knee", "scale", "bias", "drift", "step", "origin", "low", "high")
        self._values = [np.array([[getattr(gauge, name) for gauge in row] for row in worlds]) for name in names]
        self._weights = np.array([[gauge.weights(fps) for gauge in row] for row in worlds])
        self._past: Array | None = None  # As the weights, the latest first.

    def read(self, truth: Array, noise: Array, seconds: float) -> Array:
        unsigned, power, knee, scale, bias, drift, step, origin, low, high = self._values
        earlier = np.broadcast_to(truth[..., None], self._weights.shape) if self._past is None else self._past
        self._past = np.concatenate([truth[..., None], earlier[..., :-1]], axis=2)
        felt = (self._weights * self._past).sum(axis=2)
        reading = scale * bent(felt, power, knee, unsigned) + bias + drift * seconds + noise
        return np.asarray(np.clip(origin + on_grid(reading - origin, step), low, high))
