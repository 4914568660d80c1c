"""For each step of a rollout: is it where the real demos go, and does it move like them or like the simulated ones?

Steps are compared with their nearest neighbors among the demos' steps. Coverage is judged in the policy's last layer.
Likeness is judged there and in the commands that follow, since commands alone mostly tell how far the task has come.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

from groundtrip.arrays import Array
from groundtrip.data.episode import Episode
from groundtrip.policy.network import ChunkPolicy
from groundtrip.policy.samples import embeddings
from groundtrip.sim.robots.events import events_of
from groundtrip.sim.twin import Twin

MOST_DEMOS = {"real": 50, "sim": 120}
COMPONENTS = 24
COVERED = 0.98  # The share of a left-out real demo's steps that count as inside.
SMOOTHING_S = 0.3


@dataclass(frozen=True, eq=False)
class Steps:
    """One rollout, a value for each frame."""

    inside: Array
    like_sim: Array
    control_like_sim: Array | None  # Of what the real-only policy would have sent there.
    points: Array  # (T, 2) in the embedding's first two components.


class Attribution:
    def __init__(
        self, policy: ChunkPolicy, control: ChunkPolicy | None, real: Sequence[Episode], sim: Sequence[Episode]
    ) -> None:
        self._policy = policy
        self._control = control
        self._span = max(1, round(SMOOTHING_S * policy.fps)) | 1  # Odd, for the median filter.
        demos = {"real": real[: MOST_DEMOS["real"]], "sim": sim[: MOST_DEMOS["sim"]]}
        layers = {side: [embeddings(policy, episode)[0][::2] for episode in demos[side]] for side in demos}
        moves = {side: [self._moves(_followed(episode, policy))[::2] for episode in demos[side]] for side in demos}
        demo_steps = np.concatenate([*layers["real"], *layers["sim"]])
        components = min(COMPONENTS, *demo_steps.shape)
        self._pca = PCA(components, svd_solver="covariance_eigh").fit(demo_steps)
        self._scale = np.concatenate(moves["real"]).std(axis=0) + 1e-3
        self._scale *= np.sqrt(len(self._scale))
        self.points = {side: self._embedded(np.concatenate(layers[side])) for side in demos}
        self._covering = _Neighbors([self._embedded(rows) for rows in layers["real"]])
        self._like = {
            side: _Neighbors(
                [
                    np.hstack([self._embedded(a), b / self._scale])
                    for a, b in zip(layers[side], moves[side], strict=True)
                ]
            )
            for side in demos
        }

    def _embedded(self, layer: Array) -> Array:
        return self._pca.transform(layer) / np.sqrt(self._pca.explained_variance_.sum())

    def _moves(self, changes: Array) -> Array:
        """Changes of command by the middle and the end of what runs of a chunk. Finer detail is mostly tremor."""
        executed = self._policy.network.shape.executed
        return changes[:, [(executed - 1) // 2, executed - 1]].reshape(len(changes), -1)

    def steps(self, episode: Episode) -> Steps:
        """`episode` is in the policy's angles."""
        points = self._embedded(embeddings(self._policy, episode)[0])

        def like_sim(changes: Array) -> Array:
            rows = np.hstack([points, self._moves(changes) / self._scale])
            real, sim = (np.log(side.distances(rows) / np.median(side.usual) + 1e-6) for side in self._like.values())
            return uniform_filter1d(real - sim, self._span) > 0

        distances = median_filter(self._covering.distances(points), self._span)
        inside = distances <= np.quantile(self._covering.usual, COVERED)
        control = like_sim(embeddings(self._control, episode)[1]) if self._control else None
        return Steps(inside, like_sim(_followed(episode, self._policy)), control, points[:, :2])


class _Neighbors:
    def __init__(self, episodes: Sequence[Array]) -> None:
        self._index = NearestNeighbors(n_neighbors=1, algorithm="brute").fit(np.concatenate(episodes))
        folds = min(len(episodes), 10)
        parts = [np.concatenate(episodes[k::folds]) for k in range(folds)]
        others = (
            NearestNeighbors(n_neighbors=1, algorithm="brute").fit(np.concatenate(parts[:k] + parts[k + 1 :]))
            for k in range(folds)
        )
        self.usual = np.concatenate(
            [index.kneighbors(part[::3])[0][:, 0] for index, part in zip(others, parts, strict=True)]
        )

    def distances(self, rows: Array) -> Array:
        return self._index.kneighbors(rows)[0][:, 0]


def _followed(episode: Episode, policy: ChunkPolicy) -> Array:
    """(T, executed, J) the changes of command that came after each frame."""
    ahead = np.minimum(np.arange(len(episode))[:, None] + np.arange(policy.network.shape.executed), len(episode) - 1)
    return episode.action[ahead] - np.vstack([episode.state[:1], episode.action[:-1]])[:, None]


def summarize_steps(
    twin: Twin, episodes: Sequence[Episode], steps: Sequence[Steps], outcomes: Sequence[bool] | None
) -> dict[str, Any]:
    inside = np.concatenate([rollout.inside for rollout in steps])
    crossings = [np.diff(rollout.inside.astype(int), prepend=1) for rollout in steps]  # -1 going out, 1 coming back.
    kinds = np.array([_kind(rollout) for rollout in crossings])
    rollouts = {}
    for kind in ("never_left", "returned", "stayed_out"):
        successes = None if outcomes is None else int(np.array(outcomes)[kinds == kind].sum())
        rollouts[kind] = {"trials": int((kinds == kind).sum()), "successes": successes}
    tilts: dict[str, list[float]] = {"inside": [], "outside": []}
    for rollout, episode in zip(steps, episodes, strict=True):
        for frame, tilt in grasp_tilts(twin, episode):
            tilts["inside" if rollout.inside[frame] else "outside"].append(tilt)
    control = [rollout.control_like_sim for rollout in steps if rollout.control_like_sim is not None]
    return {
        "inside_share": float(inside.mean()),
        "exits": int((np.concatenate(crossings) < 0).sum()),
        "returns": int((np.concatenate(crossings) > 0).sum()),
        "rollouts": rollouts,
        "like_sim": _mean_by_place([rollout.like_sim for rollout in steps], inside),
        "control_like_sim": _mean_by_place(control, inside) if control else None,
        "grasp_tilt_deg": {place: float(np.median(angles)) if angles else None for place, angles in tilts.items()},
        "grasps": {place: len(angles) for place, angles in tilts.items()},
    }


def _kind(crossings: Array) -> str:
    if not crossings.any():
        return "never_left"
    return "returned" if crossings.sum() == 0 else "stayed_out"


def _mean_by_place(per_rollout: Sequence[Array], inside: Array) -> dict[str, float | None]:
    values = np.concatenate(per_rollout)
    places = {"inside": inside, "outside": ~inside}
    return {place: float(values[frames].mean()) if frames.any() else None for place, frames in places.items()}


def grasp_tilts(twin: Twin, episode: Episode) -> list[tuple[int, float]]:
    """The frame of each carry's grasp, and the hand's tilt from the vertical then, in degrees."""
    tilts = []
    for number, event in events_of(twin.robot, episode, False):
        if event.kind == "carry":
            _, world_from_tool = twin.robot.arms[number].poses(episode.state[event.grasp])
            downward = np.clip(-world_from_tool[2, 0], -1, 1)
            tilts.append((event.grasp, float(np.degrees(np.arccos(downward)))))
    return tilts
