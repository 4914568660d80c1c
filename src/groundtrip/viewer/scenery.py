"""The 3D scene: the robot, its things, the table and the cameras."""

import numpy as np
import viser
from scipy.spatial.transform import Rotation

from groundtrip.arrays import Array
from groundtrip.corrections.file import Corrections
from groundtrip.corrections.scene import container_colors
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.splats.cloud import Splats
from groundtrip.sim.render.views import View
from groundtrip.sim.robots.robot import Robot
from groundtrip.viewer.staging import Staged
from groundtrip.world.cameras.standing.skeleton import Skeleton

WORLD = "/world"
FIELD = np.radians(50)  # Of the 3D view, from top to bottom.
CAMERA_COLOR, TABLE_COLOR = (40, 90, 200), (200, 195, 185)
_ANYWHERE = Camera(np.zeros(3), np.eye(3), 1.0, (2, 2))


def reach_of(robot: Robot) -> float:
    return float(np.linalg.norm(np.ptp(Skeleton.of(robot).corners, axis=0)))


def first_view(robot: Robot) -> tuple[Array, Array]:
    """Where the eye is, and what it looks at."""
    reach, (_, across, _) = (
        reach_of(robot),
        np.mean([arm.chain.anchors[0] for arm in robot.arms] or [(0, 0, 0)], axis=0),
    )
    target = np.array([0.4 * reach, across, 0.1 * reach])
    return target + reach * np.array([1.7, -1.1, 1.4]), target


class Scenery:
    """Node names are numbers, since a slash in a user's name would make a folder of it."""

    def __init__(self, server: viser.ViserServer, robot: Robot) -> None:
        self._server = server
        self.reach = reach = reach_of(robot)
        self.root = server.scene.add_frame(WORLD, show_axes=False)
        server.scene.configure_default_lights(enabled=False, cast_shadow=False)
        server.scene.configure_environment_map(None)
        server.scene.add_light_hemisphere("/sky", intensity=3.0, position=(0.5, -0.3, 1), ground_color=(70, 70, 70))
        self.eye, self.look_at = first_view(robot)
        server.initial_camera.position, server.initial_camera.look_at = self.eye, self.look_at
        server.initial_camera.fov = FIELD
        self._meshes: dict[int, tuple[int, viser.MeshHandle]] = {}  # By geom, with a hash of its shape and color.
        self._clouds: dict[int, tuple[Splats, viser.GaussianSplatHandle]] = {}  # By body.
        self._cameras: list[tuple[View, viser.CameraFrustumHandle]] = []
        # Lines, since a browser with no GPU would spend half of its time on shading a surface.
        lines = _grid(reach)
        self._table = server.scene.add_line_segments(
            f"{WORLD}/table", lines, TABLE_COLOR, thickness=1, thickness_units="screen"
        )

    def stage(self, staged: Staged, corrections: Corrections) -> None:
        self._table.visible = staged.twin.table is not None
        self._table.position = (0.3 * self.reach, self.look_at[1], (staged.twin.table or 0.0) - 0.001)
        self._stage_meshes(staged, _colors(staged, corrections))
        self._stage_scans(staged)
        for _, frustum in self._cameras:
            frustum.remove()
        self._cameras = [
            (view, self._frustum(number, view.camera)) for number, view in enumerate(staged.views.values())
        ]

    def pose(self, staged: Staged, frame: int) -> None:
        positions, rotations = staged.renderer.posed(staged.qpos[frame])
        geoms = list(self._meshes)
        for geom, turn in zip(geoms, _quaternions(rotations[geoms]), strict=True):
            _move(self._meshes[geom][1], positions[geom], turn)
        for body, (_, cloud) in self._clouds.items():
            position, rotation = staged.renderer.body_pose(body)
            _move(cloud, position, _quaternions(rotation)[0])
        for view, frustum in self._cameras:
            camera = staged.renderer.staged(view, staged.qpos[frame])[0]
            _move(frustum, camera.position, _quaternions(camera.rotation)[0])

    def _stage_scans(self, staged: Staged) -> None:
        """The bench's belongs to the world's body. A scanned object's collision shape is hidden inside its own."""
        scans = dict(enumerate([view.scan for view in staged.twin.views if view.scan][:1]))
        scans |= {one.body: one.splats for one in staged.renderer.scanned}
        for body in [body for body, (splats, _) in self._clouds.items() if scans.get(body) is not splats]:
            self._clouds.pop(body)[1].remove()
        for body in scans.keys() - self._clouds.keys():
            splats = scans[body]
            axes = splats.table[:, 3:12].reshape(-1, 3, 3)
            self._clouds[body] = splats, self._server.scene.add_gaussian_splats(
                f"{WORLD}/scans/{body}", splats.means, axes @ axes.mT, splats.colors.clip(0, 1),
                splats.opacities[:, None]
            )  # fmt: skip
        covered = {geom for one in staged.renderer.scanned for geom in one.geoms}
        for geom, (_, mesh) in self._meshes.items():
            mesh.visible = geom not in covered

    def _stage_meshes(self, staged: Staged, colors: Array) -> None:
        """Only the shapes that differ from the last episode's are sent."""
        mesh = staged.renderer.shapes.mesh
        for geom in self._meshes.keys() - set(mesh.geoms.tolist()):
            self._meshes.pop(geom)[1].remove()
        for part, geom in enumerate(mesh.geoms.tolist()):
            first, stop = mesh.vertex_starts[part : part + 2]
            vertices, faces = mesh.vertices[first:stop], mesh.faces[slice(*mesh.face_starts[part : part + 2])] - first
            color = colors[geom].clip(0, 255).astype(np.uint8)
            look = hash(vertices.tobytes() + color.tobytes())
            if geom not in self._meshes or self._meshes[geom][0] != look:
                self._meshes[geom] = look, self._server.scene.add_mesh_simple(
                    f"{WORLD}/shapes/{geom}", vertices, faces, color=color, flat_shading=True,
                    cast_shadow=False, receive_shadow=False,
                )  # fmt: skip

    def _frustum(self, number: int, camera: Camera) -> viser.CameraFrustumHandle:
        width, height = camera.size[0] / camera.focal, camera.size[1] / (camera.focal * camera.stretch)
        scale = self.reach * (0.1 if camera.arm is None else 0.04)
        return self._server.scene.add_camera_frustum(
            f"{WORLD}/cameras/{number}", 2 * np.arctan(height / 2), width / height, scale=scale, color=CAMERA_COLOR,
            thickness=2, thickness_units="screen", cast_shadow=False, receive_shadow=False,
        )  # fmt: skip


def _grid(reach: float) -> Array:
    """(N, 2, 3) lines around the origin, 5 cm apart for a small robot and 10 for a large one."""
    step = 0.05 if reach < 0.7 else 0.1
    ticks = step * np.arange(-round(reach / step), round(reach / step) + 1)
    along = np.array([[(tick, end, 0.0) for end in ticks[[0, -1]]] for tick in ticks])
    return np.vstack([along, along[..., [1, 0, 2]]])


def _colors(staged: Staged, corrections: Corrections) -> Array:
    """(G, 3) as a fixed camera sees them. A twin without cameras keeps no colors, so those set by hand are added."""
    view = min(staged.views.values(), key=lambda view: view.camera.arm is not None, default=None)
    colors = {name: np.array(one.color) for name, one in corrections.objects.items() if one.color}
    colors.update((name, np.array(one)) for name, one in container_colors(staged.twin, corrections.containers).items())
    return staged.renderer.surfaces(View("", _ANYWHERE, (), colors=view.colors if view else colors)).colors


def _quaternions(rotations: Array) -> Array:
    return np.asarray(Rotation.from_matrix(rotations.reshape(-1, 3, 3)).as_quat(scalar_first=True))


def _move(node: viser.SceneNodeHandle, position: Array, turn: Array) -> None:
    if not (np.allclose(node.position, position) and np.allclose(node.wxyz, turn)):
        node.position, node.wxyz = position, turn
