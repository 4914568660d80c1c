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
        self._policy, self._control, self._span = policy, control, max(1, round(SMOOTHING_S * policy.fps)) | 1
        demos = {"real": real[: MOST_DEMOS["real"]], "sim": sim[: MOST_DEMOS["sim"]]}
        layers = {side: [embeddings(policy, episode)[0][::2] for episode in own] for side, own in demos.items()}
        moves = {side: [self._moves(_followed(episode, policy))[::2] for episode in own] for side, own in demos.items()}
        demo_steps = np.concatenate([*layers["real"], *layers["sim"]])
        components = min(COMPONENTS, *demo_steps.shape)
        self._pca = PCA(components, svd_solver="covariance_eigh").fit(demo_steps)
        self._scale = np.concatenate(moves["real"]).std(axis=0) + 1e-3
        self._scale *= np.sqrt(len(self._scale))
        self.points = {side: self._embedded(np.concatenate(own)) for side, own in layers.items()}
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
            real, sim = (np.log(own.distances(rows) / np.median(own.usual) + 1e-6) for own in self._like.values())
            return uniform_filter1d(real - sim, self._span) > 0

        inside = median_filter(self._covering.distances(points), self._span) <= np.quantile(
            self._covering.usual, COVERED
        )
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
    inside = np.concatenate([one.inside for one in steps])
    changes = [np.diff(one.inside.astype(int), prepend=1) for one in steps]
    kinds = np.array(
        ["never_left" if not own.any() else "returned" if own.sum() == 0 else "stayed_out" for own in changes]
    )
    won = np.zeros(len(steps), bool) if outcomes is None else np.array(outcomes)

    def by_place(name: str) -> dict[str, float | None] | None:
        if getattr(steps[0], name) is None:
            return None
        values = np.concatenate([getattr(one, name) for one in steps])
        return {
            place: float(values[own].mean()) if own.any() else None
            for place, own in (("inside", inside), ("outside", ~inside))
        }

    grasps = [
        (bool(one.inside[t]), tilt)
        for one, episode in zip(steps, episodes, strict=True)
        for t, tilt in grasp_tilts(twin, episode)
    ]
    return {
        "inside_share": float(inside.mean()),
        "exits": int(sum((own < 0).sum() for own in changes)),
        "returns": int(sum((own > 0).sum() for own in changes)),
        "rollouts": {
            kind: {
                "trials": int((kinds == kind).sum()),
                "successes": None if outcomes is None else int(won[kinds == kind].sum()),
            }
            for kind in ("never_left", "returned", "stayed_out")
        },
        "like_sim": by_place("like_sim"),
        "control_like_sim": by_place("control_like_sim"),
        "grasp_tilt_deg": {
            place: float(np.median(own)) if (own := [tilt for within, tilt in grasps if within == side]) else None
            for place, side in (("inside", True), ("outside", False))
        },
        "grasps": {
            place: sum(within == side for within, _ in grasps) for place, side in (("inside", True), ("outside", False))
        },
    }


def grasp_tilts(twin: Twin, episode: Episode) -> list[tuple[int, float]]:
    """The frame of each carry's grasp, and the hand's tilt from the vertical then, in degrees."""
    carries = (
        (twin.robot.arms[n], event.grasp) for n, event in events_of(twin.robot, episode, False) if event.kind == "carry"
    )
    return [
        (t, float(np.degrees(np.arccos(np.clip(-arm.poses(episode.state[t])[1][2, 0], -1, 1))))) for arm, t in carries
    ]
