"""Find fixed cameras, their latency, and the joints' signs and zeros, from the arm's outline in motion.

A quick search over viewpoints and signs matches a few dozen dots to the arm's pixels. The best is then refined on the
whole outline, in turns with the evidence of which pixels are the arm.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from cmaes import CMA
from scipy.ndimage import binary_opening, distance_transform_edt, maximum_filter, minimum_filter
from scipy.optimize import least_squares

from groundtrip import progress
from groundtrip.arrays import Array, about_z, between_frames, stream
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.shapes import CORNERS
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.sim.robots.robot import Robot
from groundtrip.world.cameras import evidence
from groundtrip.world.cameras.footage import EpisodeFrames
from groundtrip.world.cameras.outline import Outline, gaps

FRAMES, QUICK_FRAMES, SAMPLES = 72, 20, 30
FLIP_COST = 0.02  # A reversed joint must improve the match by this share.
GRASP_WEIGHT = 0.05
ZERO_PRIOR = np.radians(15)
LENS = 4  # A camera's own values: log focal length in widths, distortion, latency, and log stretch.
STRETCHES = np.log([1, 4 / 3, 3 / 4])  # What resizing between the usual formats leaves.


class CameraPlacement:
    """One camera in one place, with the frames that it is fitted to."""

    def __init__(
        self,
        name: str,
        episodes: tuple[int, ...],
        takes: Sequence[EpisodeFrames],
        fps: float,
        given: Camera | None = None,
    ) -> None:
        self.name, self.takes, self.fps, self.size = name, takes, fps, takes[0].size
        self.episodes = episodes  # All that were recorded from here, of which `takes` is a sample.
        self.given = given and given.resized(self.size)
        every = [(t, k) for t, take in enumerate(takes) for k in range(len(take.frames))]
        self.chosen = [every[i] for i in np.sort(stream(0, "frames").permutation(len(every))[:FRAMES])]
        self.pictures = np.array([takes[t].pictures[k] for t, k in self.chosen])
        self._states = np.concatenate([take.episode.state for take in takes])
        starts = np.cumsum([0, *(len(take.episode) for take in takes)])
        self._rows = np.array(
            [(starts[t] + takes[t].frames[k], starts[t], starts[t + 1] - 1) for t, k in self.chosen]
        ).T
        self.believe(evidence.from_motion(self.pictures, np.array([takes[t].median for t, _ in self.chosen])))
        self.moved = self.mask

    def believe(self, values: Array) -> None:
        self.mask, self.most = values > 0, max(float(np.maximum(values, 0).sum()), 1.0)
        self.sums = np.pad(np.cumsum(values, axis=2, dtype=np.float32), ((0, 0), (0, 0), (1, 0)))

    def angles(self, latency: float) -> Array:
        """The readings at the moments that the pictures show."""
        rows = np.clip(self._rows[0] - latency * self.fps, self._rows[1], self._rows[2] - 1e-6)
        return between_frames(self._states, rows)


@dataclass(frozen=True, eq=False)
class Solution:
    """The model's angles are `signs` times the readings, plus `zeros`."""

    signs: Array
    zeros: Array
    poses: list[Array]  # Of each station: azimuth, elevation, roll, log scale, and the aim's two offsets.
    lenses: dict[str, Array] = field(default_factory=dict)
    cost: float = 0.0
    swell: float = 0.0  # Blur and compression make the arm seem thicker by this much, which must not pass for nearness.
    bracket: Array = field(default_factory=lambda: np.empty(0))  # A box on the hand: centre, log half sizes.


def orbit(pose: Array, lens: Array, centre: Array, size: tuple[int, int]) -> Camera:
    """A camera around `centre`, so described that each value changes the picture in a way of its own."""
    azimuth, elevation, roll, scale, *aim = pose
    c, s = np.cos(elevation), np.sin(elevation)
    rotation = about_z(azimuth) @ np.array([[0, s, -c], [1, 0, 0], [0, -c, -s]]) @ about_z(roll)
    position = centre - rotation @ [aim[0], aim[1], np.exp(lens[0] - scale)]
    return Camera(
        position,
        rotation,
        size[0] * float(np.exp(lens[0])),
        size,
        float(lens[1]),
        float(lens[2]),
        None,
        float(np.exp(lens[3])),
    )


class FixedFit:
    def __init__(
        self, robot: Robot, stations: Sequence[CameraPlacement], seed: int, bracket: bool, grasps: Mapping[int, int]
    ) -> None:
        self.stations, self.seed, self._bare = stations, seed, Outline.of(robot)
        self._hand = robot.arms[0] if bracket and len(robot.arms) == 1 else None
        self.dots, self.joints = self._bare.dots(), robot.scored
        self._arms, self._grasps = robot.arms, grasps  # The frame of the first arm's first grasp, by episode.
        self._objects: dict[int, tuple[Array, ...]] = {}  # By station: readings at grasps, and the objects' pixels.
        self.rolls = [arm.joints[-1] for arm in robot.arms]
        self.centre = self._bare.place(*self.dots, stations[0].angles(0)).mean(axis=(0, 1))
        self.reach = float(np.linalg.norm(np.ptp(self._bare.corners, axis=0)))

    def outline(self, solution: Solution | None = None) -> Outline:
        if solution is None or self._hand is None or not len(solution.bracket):
            return self._bare
        at, axes = self._hand.poses(0 * solution.zeros)
        corners = at + (solution.bracket[:3] + CORNERS * np.exp(solution.bracket[3:])) @ axes.T
        return self._bare.with_box(corners, self._hand.joints[-1] + 1)

    def solve(self) -> Solution:
        solution = self.refine(self.search(), 40, 0.7, 2)
        self.relearn(solution)
        self.find_objects(solution)
        progress.advance("Fitting the cameras", 1, 4)
        solution = self.refine(self.with_best_rolls(self.refine(solution, 50, 0.8, 3)), 50, 0.5, 2)
        progress.advance("Fitting the cameras", 3, 4)
        self.relearn(solution)
        lenses = {name: lens.copy() for name, lens in solution.lenses.items()}
        for lens in lenses.values():
            nearest = STRETCHES[np.argmin(np.abs(STRETCHES - lens[3]))]
            lens[3] = nearest if abs(nearest - lens[3]) < 0.07 else lens[3]
        solution = self.refine(replace(solution, lenses=lenses), 160, 0.3, final=True)
        progress.advance("Fitting the cameras", 4, 4)
        return solution

    def camera(self, solution: Solution, k: int) -> Camera:
        station = self.stations[k]
        return station.given or orbit(solution.poses[k], solution.lenses[station.name], self.centre, station.size)

    def angles(self, solution: Solution, k: int) -> Array:
        return self.stations[k].angles(self.camera(solution, k).latency) * solution.signs + solution.zeros

    def overlap(self, solution: Solution, k: int) -> float:
        """Colors that are relearned from an outline can confirm a wrong one, so it must also match what moved."""
        masks, station = (
            self.outline(solution).masks(self.camera(solution, k), self.angles(solution, k)),
            self.stations[k],
        )
        return min(evidence.overlap(masks, station.mask), 1.6 * evidence.overlap(masks, station.moved))

    def search(self) -> Solution:
        """Every sign of the first four joints, from all around, in the first station; the likeliest in the others."""
        count, matchers = self.stations[0].angles(0).shape[1], [_Matcher(self, station) for station in self.stations]
        flips = [j for j in self.joints if j not in self.rolls][:4]
        found = []
        for number, chosen in enumerate(choices := list(itertools.product((1.0, -1.0), repeat=len(flips)))):
            signs = np.ones(count)
            signs[flips] = chosen
            found.append(matchers[0].with_zeros(matchers[0].locate(Solution(signs, np.zeros(count), []))))
            progress.advance("Finding the cameras", number + 1, len(choices) + 1)
        found = sorted(found, key=_charged)[:4]
        for matcher in matchers[1:]:
            found = [matcher.locate(solution) for solution in found]
        progress.advance("Finding the cameras", 1, 1)
        return min((self.refine(solution, 30, 1.0, 3) for solution in found), key=_charged)

    def with_best_rolls(self, solution: Solution) -> Solution:
        """A wrist's zero can be anywhere, and its sign shows only in the fine outline.

        A hidden jaw contradicts no pixel, so outlines alone favor it. Things on a table are pinched from the sides.
        """
        for arm, roll in zip(self._arms, self.rolls, strict=True):
            options = []
            for sign, quarter in itertools.product((1, -1), range(-1, 3)):
                signs, zeros = solution.signs.copy(), solution.zeros.copy()
                signs[roll], zeros[roll] = sign, quarter * np.pi / 2
                options.append(replace(solution, signs=signs, zeros=zeros))
            tilts = np.array([self._tilt(arm, option) for option in options])
            level = itertools.compress(options, tilts < tilts.min() + 0.35)
            options = [replace(option, bracket=self._bracket_on_top(option)) for option in level]
            solution = min((self.refine(option, 360 // len(options), 0.8, 3) for option in options), key=_charged)
        return solution

    def _tilt(self, arm: Arm, solution: Solution) -> float:
        """The sine of the closing direction's slope, at each episode's lowest point."""
        poses = [arm.poses(t.episode.state * solution.signs + solution.zeros) for s in self.stations for t in s.takes]
        return float(np.mean([abs(axes[np.argmin(at[:, 2]), 2, 2]) for at, axes in poses]))

    def _bracket_on_top(self, solution: Solution) -> Array:
        if self._hand is None:
            return solution.bracket
        up = self._hand.poses(self.angles(solution, 0))[1][:, 2, 1:].mean(axis=0)
        return np.array([-0.06, *(0.06 * up / np.linalg.norm(up)), *np.log([0.015] * 3)])

    def steps(self, solution: Solution, stretch: bool) -> Array:
        """A typical change of each value, in the order of `moved`. Given cameras have none."""
        shift, given = 0.01 * self.reach, {station.name for station in self.stations if station.given}
        pose, lens = np.array([0.03, 0.03, 0.02, 0.02, shift, shift]), np.array([0.08, 0.03, 0.03, 0.03 * stretch])
        poses = [pose * (station.name not in given) for station in self.stations]
        lenses = [lens * (name not in given) for name in solution.lenses]
        bracket = np.repeat([0.015, 0.3], 3)[: len(solution.bracket)]
        return np.concatenate([np.full(len(self.joints), 0.04), *poses, *lenses, bracket])

    def moved(self, solution: Solution, change: Array) -> Solution:
        """The solution with its zeros, poses, lenses and bracket changed."""
        counts = [len(self.joints), 6 * len(solution.poses), LENS * len(solution.lenses)]
        own, poses, lenses, bracket = np.split(change, np.cumsum(counts))
        zeros = solution.zeros.copy()
        zeros[self.joints] += own
        return replace(
            solution,
            zeros=zeros,
            poses=list(solution.poses + poses.reshape(-1, 6)),
            lenses={
                n: old + new for (n, old), new in zip(solution.lenses.items(), lenses.reshape(-1, LENS), strict=True)
            },
            bracket=solution.bracket + bracket,
        )

    def refine(
        self, solution: Solution, generations: int, width: float, stride: int = 1, final: bool = False
    ) -> Solution:
        """CMA-ES on all values at once, over every `stride`-th frame. The `final` one fits swell, not stretch."""
        sums = [np.ascontiguousarray(station.sums[::stride]) for station in self.stations]
        steps, quarters = self.steps(solution, not final), np.round(solution.zeros[self.joints] / (np.pi / 2))
        usual = np.pi / 2 * quarters * np.isin(self.joints, self.rolls)

        def unpacked(x: Array) -> Solution:
            swell = float(np.clip(solution.swell + 0.001 * x[-1] * final, -0.002, 0.003))
            return replace(self.moved(solution, steps * x[:-1]), swell=swell)

        def cost(x: Array) -> float:
            trial, total = unpacked(x), 0.0
            outline = self.outline(trial).swollen(trial.swell)
            for k, station in enumerate(self.stations):
                camera = self.camera(trial, k)
                angles = station.angles(camera.latency)[::stride] * trial.signs + trial.zeros
                total += (
                    1
                    - stride * outline.covered(camera, angles, sums[k]) / station.most
                    + self._grasp_cost(trial, k, camera)
                )
            odd = sum(
                (lens[0] / 0.7) ** 2 + (lens[1] / 0.15) ** 2 + (lens[2] / 0.3) ** 2 for lens in trial.lenses.values()
            )
            odd += (((trial.bracket[3:] - np.log(0.015)) / 0.25) ** 2).sum()
            return total / len(sums) + 5e-4 * (odd + (((trial.zeros[self.joints] - usual) / ZERO_PRIOR) ** 2).sum())

        best = minimize(cost, len(steps) + 1, width, generations, self.seed)
        return replace(unpacked(best), cost=cost(best))

    def find_objects(self, solution: Solution) -> None:
        """What lies near the first grasp at an episode's start and is gone at its end was between the fingers."""
        for k, station in enumerate(self.stations):
            camera, found = self.camera(solution, k), []
            for take in (take for take in station.takes if take.episode.index in self._grasps):
                state = take.episode.state[[0, -1, self._grasps[take.episode.index]]]
                angles = state * solution.signs + solution.zeros
                hidden = maximum_filter(self.outline(solution).masks(camera, angles[:2]).any(axis=0), 15)
                gone = evidence.changed(take.pictures[0], take.pictures[-1]) & ~hidden
                for sighting in evidence.blob(camera, take.pictures[0], gone, self._pinches(angles[2]), 0.08, 1.35):
                    found.append((state[2], np.argwhere(sighting.mask).mean(axis=0)[::-1] + 0.5))
            self._objects[k] = tuple(map(np.array, zip(*found, strict=True)))

    def _pinches(self, angles: Array) -> Array:
        at, axes = self._arms[0].poses(angles)
        return at + 0.0125 * axes[..., 2]

    def _grasp_cost(self, solution: Solution, k: int, camera: Camera) -> float:
        if not self._objects.get(k):
            return 0.0
        states, pixels = self._objects[k]
        pinches = self._pinches(states * solution.signs + solution.zeros)
        seen = camera.project(pinches)
        meters = np.linalg.norm(seen[:, :2] - pixels, axis=1) * seen[:, 2] / camera.focal
        return GRASP_WEIGHT * float(np.log1p((meters / 0.02) ** 2).mean())

    def relearn(self, solution: Solution) -> None:
        """Tell the arm from the background afresh, now that its outline is roughly known."""
        for k, station in enumerate(self.stations):
            masks = self.outline(solution).masks(self.camera(solution, k), self.angles(solution, k))
            views = [self.background(solution, k, take) for take in station.takes]
            backgrounds, known = (np.array([views[t][part] for t, _ in station.chosen]) for part in (0, 1))
            inside, near = minimum_filter(masks, (1, 3, 3)), maximum_filter(masks, (1, 11, 11))
            station.believe(evidence.from_outlines(station.pictures, backgrounds, known, inside, near))

    def background(self, solution: Solution, k: int, take: EpisodeFrames) -> tuple[Array, Array]:
        camera = self.camera(solution, k)
        angles = (
            take.episode.state_at(take.frames - camera.latency * self.stations[k].fps) * solution.signs + solution.zeros
        )
        return evidence.uncovered(
            take.pictures, maximum_filter(self.outline(solution).masks(camera, angles), (1, 11, 11))
        )


def minimize(cost: Callable[[Array], float], dimensions: int, width: float, generations: int, seed: int) -> Array:
    search = CMA(np.zeros(dimensions), width, seed=seed % 2**32, population_size=20)
    for _ in range(generations):
        search.tell([(x, cost(x)) for x in (search.ask() for _ in range(search.population_size))])
    return min(search.mean, np.zeros(dimensions), key=cost)


def _charged(solution: Solution) -> float:
    return solution.cost * (1 + FLIP_COST * np.count_nonzero(solution.signs < 0))


class _Matcher:
    """Least squares between dots on the model and the arm's pixels, in a few frames of one station."""

    def __init__(self, fit: FixedFit, station: CameraPlacement) -> None:
        self.fit, self.station, rng = fit, station, stream(0, "samples")
        self.frames = np.unique(np.linspace(0, len(station.mask) - 1, QUICK_FRAMES).astype(int))
        masks = binary_opening(station.mask[self.frames], np.ones((1, 3, 3)))
        masks[:, 0, 0] |= ~masks.any(axis=(1, 2))
        self.distances = np.array([distance_transform_edt(~mask) for mask in masks])
        self.samples = np.array([rng.choice(np.argwhere(mask)[:, ::-1] + 0.5, SAMPLES) for mask in masks])
        self.spread = float(np.sqrt(self.samples.var(axis=(0, 1)).sum())) + 1

    def misses(self, pose: Array, lens: Array, world: Array) -> Array:
        camera = self.station.given or orbit(pose, lens, self.fit.centre, self.station.size)
        pixels = (
            gaps(world, camera.pose, camera.lens, self.distances, self.samples, 0.03 * self.fit.reach) / self.spread
        )
        return pixels / np.sqrt(np.hypot(0.15, pixels))

    def world(self, signs: Array, zeros: Array, latency: float) -> Array:
        return self.fit.outline().place(*self.fit.dots, self.station.angles(latency)[self.frames] * signs + zeros)

    def locate(self, solution: Solution) -> Solution:
        """The solution with this station added."""
        lens = solution.lenses.get(self.station.name, np.array([0.0, 0.0, 0.05, 0.0]))
        world, width, starts = self.world(solution.signs, solution.zeros, lens[2]), self.station.size[0], []
        for turn in itertools.product(
            np.radians(range(0, 360, 30)), np.radians([15, 45, 75]), np.radians([0, 90, 180, 270])
        ):
            flat = (
                (world - self.fit.centre) @ orbit(np.array([*turn, 0, 0, 0]), lens, self.fit.centre, (1, 1)).rotation
            )[..., :2]
            scale = self.spread / np.sqrt(flat.var(axis=(0, 1)).sum())
            aim = (self.samples.mean(axis=(0, 1)) - np.array(self.station.size) / 2) / scale - flat.mean(axis=(0, 1))
            starts.append(np.array([*turn, np.log(scale / width), *aim]))
        starts.sort(key=lambda pose: (self.misses(pose, lens, world) ** 2).sum() * (1.2 if pose[2] else 1))
        fits = [
            least_squares(self.misses, pose, args=(lens, world), diff_step=1e-3, x_scale="jac", max_nfev=12)
            for pose in starts[:6]
        ]
        best = min(
            fits, key=lambda fit: fit.cost * (1 if np.sin(fit.x[1]) > -0.1 else 2)
        )  # Cameras stand over the table.
        lenses = {**solution.lenses, self.station.name: lens}
        return replace(solution, poses=[*solution.poses, best.x], lenses=lenses, cost=solution.cost + best.cost)

    def with_zeros(self, solution: Solution) -> Solution:
        """The first station again, with the zeros, focal length and latency set free."""
        joints = [j for j in self.fit.joints if j not in self.fit.rolls]

        def unpacked(x: Array) -> tuple[Array, Array, Array]:
            zeros = np.zeros(len(solution.zeros))
            zeros[joints] = x[9:]
            return solution.poses[0] + x[:6], np.array([x[6], 0.0, 0.05 + x[7], x[8]]), zeros

        def misses(x: Array) -> Array:
            pose, lens, zeros = unpacked(x - 1)
            return np.append(self.misses(pose, lens, self.world(solution.signs, zeros, lens[2])), 1.5 * (x[6:] - 1))

        best = least_squares(misses, np.ones(9 + len(joints)), diff_step=2e-3, x_scale="jac", max_nfev=20)
        pose, lens, zeros = unpacked(best.x - 1)
        return Solution(solution.signs, zeros, [pose], {self.station.name: lens}, best.cost)
