"""Tracks of a cloth and of pours, with hidden values and by physics that the twin does not share.

The cloth is a net of springs, twice as fine as its markers, that feels the air on its face. A pour is a continuous flow
over the rim.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit

from groundtrip.arrays import Array, ease, stream
from groundtrip.data.formats.tracks import CLOCK, Track, marker_names

FPS, SECONDS = 50, 3.0
NODES, SIDE = 9, 0.24
SUBSTEPS = 200
MARKER_NOISE = 0.0005
CUP = (0.07, 0.09)  # Its diameter and its height.
POUR_SECONDS, SCALE_NOISE = 5.0, 0.005


@dataclass(frozen=True)
class HiddenCloth:
    """Stiffnesses are over a node's mass."""

    warp: float
    weft: float
    shear: float
    bend: float
    damping: float
    air: float  # A meter, against its face.

    @staticmethod
    def draw(seed: int) -> "HiddenCloth":
        """From jersey to canvas."""
        rng = stream(seed, "stand-in cloth")
        warp, bend, air = np.exp(rng.uniform(np.log([3e3, 20, 0.5]), np.log([2e5, 2e4, 8]))).tolist()
        return HiddenCloth(
            warp, warp * rng.uniform(0.6, 1.4), warp * rng.uniform(0.05, 0.3), bend, rng.uniform(1, 6), air
        )

    def track(self, number: int, seed: int = 0) -> Track:
        """It hangs from two corners, which are swung and brought together."""
        rng, times = stream(seed, "cloth swing", number), np.arange(round(FPS * SECONDS)) / FPS
        rows, columns = np.divmod(np.arange(NODES**2), NODES)
        rest = np.column_stack([0 * rows, SIDE * columns / (NODES - 1), 0.5 - SIDE * rows / (NODES - 1)])
        clock = np.arange(-2 * FPS * SUBSTEPS, len(times) * SUBSTEPS) / (FPS * SUBSTEPS)
        waves = np.sin(2 * np.pi * rng.uniform(0.4, 1.3, (3, 3)) * clock[:, None, None] + rng.uniform(0, 7, (3, 3)))
        both, apart, nearer = (ease(clock / 0.7)[:, None, None] * waves).swapaxes(0, 1)
        swing, twist = both * [0.09, 0.03, 0.03], apart * [0.025, 0, 0.01]
        slack = np.outer(0.005 + 0.02 * ease(clock) * (1 + nearer[:, 0]) / 2, [0, 1, 0])
        hands = rest[[0, NODES - 1]] + np.stack([swing + twist + slack, swing - twist - slack], axis=1)
        nodes = _swung(rest + rng.normal(0, 1e-4, rest.shape), hands, *self._springs(rest), self.damping, self.air)
        markers = nodes[2 * FPS :, (rows % 2 == 0) & (columns % 2 == 0)].reshape(len(times), -1)
        markers = markers + rng.normal(0, MARKER_NOISE, markers.shape)
        return Track(
            number, {CLOCK: times, **dict(zip(marker_names(range(markers.shape[1] // 3)), markers.T, strict=True))}
        )

    def _springs(self, rest: Array) -> tuple[Array, Array, Array, Array, float]:
        """The pairs, with their lengths and stiffnesses; the triples that resist bending, and how hard."""
        grid = np.arange(NODES**2).reshape(NODES, NODES)
        kinds = (
            (grid[:-1], grid[1:], self.warp),
            (grid[:, :-1], grid[:, 1:], self.weft),
            (grid[:-1, :-1], grid[1:, 1:], self.shear),
            (grid[:-1, 1:], grid[1:, :-1], self.shear),
        )
        pairs = np.concatenate([np.column_stack([a.ravel(), b.ravel()]) for a, b, _ in kinds])
        stiffness = np.concatenate([np.full(a.size, value) for a, _, value in kinds])
        triples = np.concatenate([np.stack([g[:-2], g[1:-1], g[2:]], axis=2).reshape(-1, 3) for g in (grid, grid.T)])
        return pairs, np.linalg.norm(rest[pairs[:, 0]] - rest[pairs[:, 1]], axis=1), stiffness, triples, self.bend


@njit(cache=True, nogil=True)
def _swung(
    nodes: Array, hands: Array, pairs: Array, lengths: Array, stiffness: Array, triples: Array, bend: float,
    damping: float, air: float,
) -> Array:  # fmt: skip
    step, speeds, pulls = 1 / (FPS * SUBSTEPS), np.zeros_like(nodes), np.zeros_like(nodes)
    frames, drags = np.empty((len(hands) // SUBSTEPS, len(nodes), 3)), np.zeros_like(nodes)
    for tick in range(len(hands)):
        if tick % SUBSTEPS == 0:
            frames[tick // SUBSTEPS] = nodes
        if tick % 20 == 0:
            settling = 8.0 if tick < 1.5 * FPS * SUBSTEPS else 0.1
            for node in range(len(nodes)):
                row, column = node // NODES, node % NODES
                down = nodes[min(row + 1, NODES - 1) * NODES + column] - nodes[max(row - 1, 0) * NODES + column]
                across = nodes[row * NODES + min(column + 1, NODES - 1)] - nodes[row * NODES + max(column - 1, 0)]
                face = np.cross(down, across)
                face /= np.sqrt((face**2).sum()) + 1e-12
                facing = (face * speeds[node]).sum()
                drags[node] = -air * abs(facing) * facing * face - settling * speeds[node]
                drags[node, 2] -= 9.81
        pulls[:] = drags
        for k in range(len(pairs)):
            a, b = pairs[k]
            length = parting = 0.0
            for i in range(3):
                length += (nodes[b, i] - nodes[a, i]) ** 2
                parting += (nodes[b, i] - nodes[a, i]) * (speeds[b, i] - speeds[a, i])
            length = np.sqrt(length)
            tension = (stiffness[k] * (length - lengths[k]) + 10 * damping * parting / length) / length
            for i in range(3):
                pulls[a, i] += tension * (nodes[b, i] - nodes[a, i])
                pulls[b, i] -= tension * (nodes[b, i] - nodes[a, i])
        for a, b, c in triples:
            for i in range(3):
                kink = bend * (nodes[a, i] - 2 * nodes[b, i] + nodes[c, i])
                kink += damping * (speeds[a, i] - 2 * speeds[b, i] + speeds[c, i])
                pulls[a, i], pulls[b, i], pulls[c, i] = pulls[a, i] - kink, pulls[b, i] + 2 * kink, pulls[c, i] - kink
        for node in range(len(nodes)):
            for i in range(3):
                speeds[node, i] += step * pulls[node, i]
                nodes[node, i] += step * speeds[node, i]
        for hand, node in enumerate((0, NODES - 1)):
            speeds[node] = (hands[tick, hand] - hands[max(tick - 1, 0), hand]) / step
            nodes[node] = hands[tick, hand]
    return frames


@dataclass(frozen=True)
class HiddenPour:
    depth: float  # The user knows this one.
    repose: float  # The slope that its surface can hold, in radians.
    draining_s: float  # How long what lies above the rim takes to leave.

    @staticmethod
    def draw(seed: int) -> "HiddenPour":
        """Water for an even seed, and else rice or beans."""
        rng = stream(seed, "stand-in pour")
        return HiddenPour(
            CUP[1] * rng.uniform(0.4, 0.8), seed % 2 * np.radians(rng.uniform(20, 38)), rng.uniform(0.08, 0.3)
        )

    def track(self, number: int, seed: int = 0) -> Track:
        """The cup is tilted in two moves, and held after each."""
        rng, times = stream(seed, "pour", number), np.arange(round(FPS * POUR_SECONDS)) / FPS
        first, second = np.radians([rng.uniform(50, 85), rng.uniform(15, 40)])
        tilts = first * ease(times / rng.uniform(1.2, 2.2)) + second * ease((times - 2.6) / rng.uniform(0.8, 1.8))
        left, shares = 1.0, []
        for tilt in tilts:
            left -= max(left - self._held_at(tilt - self.repose), 0) / (FPS * self.draining_s)
            shares.append(1 - left)
        return Track(number, {CLOCK: times, "tilt": tilts, "poured": shares + rng.normal(0, SCALE_NOISE, len(times))})

    def _held_at(self, slope: float) -> float:
        """What fits under a surface that runs from the rim at that slope, over the contents."""
        across = np.linspace(0, CUP[0], 200)
        widths = np.sqrt(across * (CUP[0] - across))
        depths = np.clip(CUP[1] - across * np.tan(np.clip(slope, 0, 1.5707)), 0, None)
        return float(widths @ depths / widths.sum() / self.depth)
