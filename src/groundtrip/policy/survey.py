"""From the spots that an eye finds to places on the table, through the twin's cameras and the arm's kinematics."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from groundtrip.arrays import Array
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.robots.kinematics import Chain
from groundtrip.sim.twin import Twin

ITEM_CENTRE = 0.012  # Above the table. An error in it shifts every place alike, in training and afterwards.
FARTHEST = 0.25  # Meters from a tool. Beyond that only the direction counts.
LEAST_DESCENT = 0.2  # Of a ray, at a depth of one. A flatter one would meet the table anywhere.


@dataclass(frozen=True, eq=False)
class Survey:
    arms: tuple[Chain, ...]
    cameras: tuple[tuple[Camera, ...], ...]  # For each eye, its camera in every place where it has stood.
    height: float  # Of the plane that things are taken to lie in.

    @staticmethod
    def of(twin: Twin, names: Sequence[str]) -> "Survey | None":
        """None unless the twin has all of these cameras."""
        if not names or not twin.cameras.keys() >= set(names):
            return None
        latest_first = sorted(twin.views, key=lambda view: -max(view.episodes, default=0))
        cameras = tuple(tuple(view.camera for view in latest_first if view.name == name) for name in names)
        return Survey(tuple(arm.chain for arm in twin.robot.arms), cameras, (twin.table or 0.0) + ITEM_CENTRE)

    def fits(self, joints: int, arms: int, eyes: int) -> bool:
        """Whether a stored one can be that of a policy with so many."""
        chains = all(
            all(0 <= joint < joints for joint in arm.joints)
            and arm.axes.shape == arm.anchors.shape == (len(arm.joints), 3) == (len(arm.slides), 3)
            and arm.rest.shape == (3, 4)
            for arm in self.arms
        )
        cameras = all(
            places and all(one.arm in (None, *range(arms)) and one.focal > 0 for one in places)
            for places in self.cameras
        )
        return chains and cameras and (len(self.arms), len(self.cameras)) == (arms, eyes)

    def located(self, angles: Array, sight: Array, slots: int) -> Array:
        """(N, K) by each eye, where every item and goal lies, and where it lies from each tool."""
        poses = [arm.poses(angles) for arm in self.arms]
        tools = np.stack([positions for positions, _ in poses], axis=1)
        parts = []
        for cameras, own in zip(self.cameras, np.split(sight, len(self.cameras), axis=1), strict=True):
            seen, places = self.places(cameras, poses, own, slots)
            from_tools = places[:, :, None] - tools[:, None, :, :2]
            from_tools *= FARTHEST / np.maximum(np.linalg.norm(from_tools, axis=3, keepdims=True), FARTHEST)
            parts += [seen * places, seen[..., None] * from_tools]
        return np.hstack([part.reshape(len(angles), -1) for part in parts])

    def places(
        self, cameras: Sequence[Camera], poses: Sequence[tuple[Array, Array]], sight: Array, slots: int
    ) -> tuple[Array, Array]:
        """(N, things, 1) how surely one eye sees each item and goal, and (N, things, 2) where on the table.

        A camera that has stood in several places is taken to be in the one that puts the tools where they are seen.
        """
        arms, count = len(self.arms), len(self.arms) + 2 * slots
        seen = sight[:, :count, None]
        spots = sight[:, count : 3 * count].reshape(len(sight), count, 2) / np.maximum(seen, 0.05)
        found = np.array([self._on_the_table(camera, poses, spots[:, arms:]) for camera in cameras])
        tools = np.stack([positions for positions, _ in poses], axis=1)
        expected = np.array([2 * camera.project(tools)[..., :2] / camera.size - 1 for camera in cameras])
        likeliest = (seen[:, :arms] * np.abs(expected - spots[:, :arms])).sum(axis=(2, 3)).argmin(axis=0)
        return seen[:, arms:], found[likeliest, np.arange(len(sight))]

    def _on_the_table(self, camera: Camera, poses: Sequence[tuple[Array, Array]], spots: Array) -> Array:
        rays = camera.unproject((spots + 1) / 2 * camera.size) @ camera.rotation.T
        origins = camera.position[None, None]
        if camera.arm is not None:
            positions, rotations = poses[camera.arm]
            rays = rays @ rotations.transpose(0, 2, 1)
            origins = (positions + rotations @ camera.position)[:, None]
        depths = (origins[..., 2:] - self.height) / np.maximum(-rays[..., 2:], LEAST_DESCENT)
        return np.asarray(origins + depths * rays)[..., :2]
