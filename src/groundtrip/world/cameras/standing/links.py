"""A robot's links as rigid bodies: where each is, and how its points move in a picture as the fit's values change."""

from dataclasses import dataclass, replace

import numpy as np
from numba import njit

from groundtrip.arrays import Array
from groundtrip.sim.render.camera import NEAR, Camera
from groundtrip.sim.robots.robot import Robot
from groundtrip.world.cameras.standing.skeleton import COMPILED, Skeleton

# The columns of `pixel_slopes`. Each joint's zero follows them.
TURN, SHIFT, FOCAL, DISTORTION, STRETCH, LATENCY, ZEROS = slice(0, 3), slice(3, 6), 6, 7, 8, 9, 10
CLUTTER = 0.02  # Cables, brackets and carried things lie about this share of the robot's reach off its links.


@dataclass(frozen=True, eq=False)
class Links:
    """Link 0 is the base, and link j + 1 is what channel j moves. Points are given with every joint at zero."""

    skeleton: Skeleton
    centres: Array  # (L, 3)
    spreads: Array  # (L, 3, 3) the covariance of the points that may be seen on each.
    radii: Array  # (L,)
    reach: float

    @staticmethod
    def of(robot: Robot) -> "Links":
        skeleton = Skeleton.of(robot)
        count = len(robot.joints) + 1
        reach = float(np.linalg.norm(np.ptp(skeleton.corners, axis=0)))
        anchors = np.vstack([np.zeros(3), skeleton.joints[3]])
        corners = [skeleton.corners[skeleton.links == link] for link in range(count)]
        corners = [points if len(points) else anchors[[link]] for link, points in enumerate(corners)]
        centres = np.array([(points.min(axis=0) + points.max(axis=0)) / 2 for points in corners])
        offsets = [points - centre for points, centre in zip(corners, centres, strict=True)]
        spreads = np.array([own.T @ own / len(own) + (CLUTTER * reach) ** 2 * np.eye(3) for own in offsets])
        return Links(skeleton, centres, spreads, np.sqrt(np.trace(spreads, axis1=1, axis2=2)), reach)

    def loosened(self) -> "Links":
        """The points that show lie on a link's near side. Once contours place the links, tracks give only motion."""
        return replace(self, spreads=16 * self.spreads)

    def poses(self, angles: Array) -> Array:
        """(N, L, 3, 4) each link's rotation and shift, for (N, J) angles."""
        count = len(self.centres)
        axes = np.tile(np.eye(4, 3, -1), (count, 1))
        placed = self.skeleton.place(axes, np.repeat(np.arange(count), 4), angles).reshape(len(angles), count, 4, 3)
        poses = np.empty((len(angles), count, 3, 4))
        poses[..., 3] = placed[:, :, 0]
        poses[..., :3] = (placed[:, :, 1:] - placed[:, :, :1]).swapaxes(2, 3)
        return poses

    def pixel_slopes(
        self, camera: Camera, poses: Array, speeds: Array, frames: Array, links: Array, world: Array
    ) -> Array:
        """(P, 2, ZEROS + J) how the pixels of (P, 3) points of `links` change with the camera and the joints' zeros.

        `frames` says which of the `poses` and of the (N, J) joint `speeds` each point belongs to.
        """
        _, parents, axes, anchors, slides = self.skeleton.joints
        lens = np.array([camera.focal, bend_of(camera), camera.stretch])
        return _pixel_slopes(world, frames, links, poses, speeds, camera.pose, lens, parents, axes, anchors, slides)


def bend_of(camera: Camera) -> float:
    """A lens's distortion as one value: negative for a wide lens, and to first order its k1."""
    return camera.distortion - camera.fisheye


@njit(**COMPILED)
def _pixel_slopes(
    world: Array, frames: Array, links: Array, poses: Array, speeds: Array, view: Array, lens: Array,
    parents: Array, axes: Array, anchors: Array, slides: Array,
) -> Array:  # fmt: skip
    focal, distortion, stretch = lens
    slopes = np.zeros((len(world), 2, ZEROS + len(parents)))
    local, axis, arm, by_local, by_world = np.empty(3), np.empty(3), np.empty(3), np.empty(3), np.empty(3)
    for p in range(len(world)):
        for k in range(3):
            local[k] = 0.0
            for i in range(3):
                local[k] += (world[p, i] - view[3, i]) * view[i, k]
        depth = max(local[2], NEAR)
        flat = (local[0] / depth, local[1] / depth)
        radius = flat[0] ** 2 + flat[1] ** 2
        if distortion < 0:
            root = np.sqrt(1 - 4 * distortion * radius)
            bend = 2 / (1 + root)
            bending, by_distortion = 2 * distortion * bend**2 / root, radius * bend**2 / root
        else:
            bend = 1 + distortion * min(radius, 1.0)
            bending, by_distortion = 2 * distortion * (radius < 1), min(radius, 1.0)
        for side in range(2):
            scale, own = focal * (stretch if side else 1.0), slopes[p, side]
            for k in range(2):
                by_local[k] = scale * (bend * (k == side) + bending * flat[side] * flat[k]) / depth
            by_local[2] = -by_local[0] * flat[0] - by_local[1] * flat[1]
            for k in range(3):
                by_world[k] = view[k, 0] * by_local[0] + view[k, 1] * by_local[1] + view[k, 2] * by_local[2]
                own[k] = by_local[(k + 1) % 3] * local[(k + 2) % 3] - by_local[(k + 2) % 3] * local[(k + 1) % 3]
                own[3 + k] = -by_world[k]
            own[FOCAL] = scale * bend * flat[side]
            own[DISTORTION] = scale * by_distortion * flat[side]
            own[STRETCH] = own[FOCAL] * side
            link = links[p]
            while link:
                joint, pose = link - 1, poses[frames[p], link]
                for k in range(3):
                    axis[k], arm[k] = 0.0, world[p, k] - pose[k, 3]
                    for i in range(3):
                        axis[k] += pose[k, i] * axes[joint, i]
                        arm[k] -= pose[k, i] * anchors[joint, i]
                for k in range(3):
                    turned = axis[(k + 1) % 3] * arm[(k + 2) % 3] - axis[(k + 2) % 3] * arm[(k + 1) % 3]
                    own[ZEROS + joint] += by_world[k] * (axis[k] if slides[joint] else turned)
                own[LATENCY] -= speeds[frames[p], joint] * own[ZEROS + joint]
                link = parents[joint]
    return slopes
