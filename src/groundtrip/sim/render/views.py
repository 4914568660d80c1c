"""A camera in one place, with how things look through it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial.transform import Rotation

from groundtrip.arrays import Array
from groundtrip.rig.inputs import resized
from groundtrip.sim.render.cables import Cable
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.rasterizer import Lighting
from groundtrip.sim.render.splats.cloud import Splats
from groundtrip.sim.render.surroundings import Dome
from groundtrip.sim.render.textures import Textures

ITEM, CONTAINER = "item", "container"
OBJECT, WALL = "object", "wall"  # Begin the names of the objects that cameras showed, and of containers' geoms.
MOUNT = "camera_mount"  # The name of a geom that stands for a wrist camera and its bracket.
SCENERY = "scenery."  # Begins the names of geoms that stand still, and that a recorded backdrop shows already.
ENTITY = "entity."  # Begins the names of a task file's things, which keep the colors that the file gives them.
ROOT = ".root"  # The body that holds all of an entity's model. Its origin is the middle of the bounding box.
PALETTE = np.array([(215, 50, 45), (30, 200, 210), (240, 200, 40), (150, 80, 200)])  # For items sorted by color.
RAW_BACKDROP = (200, 200, 200)


def item_key(color: int | None) -> str:
    return ITEM if color is None else f"{ITEM}:{color}"


@dataclass(frozen=True, eq=False)
class View:
    name: str  # The dataset's feature, such as observation.images.top.
    camera: Camera
    episodes: tuple[int, ...]  # Those recorded from this place.
    backdrop: Array | None = None  # The scene without the arm; for a wrist camera, the texture of its `dome`.
    colors: Mapping[str, Array] = field(default_factory=dict)  # By a robot geom's name, `CONTAINER` or `item_key`.
    lighting: Lighting = field(default_factory=Lighting)
    blur: float = 0.0  # Pixels.
    noise: float = 0.0  # Levels of 255.
    exposure: float = 0.0  # The deviation of its gain from frame to frame.
    gains: Array = field(default_factory=lambda: np.ones(3))
    dome: Dome | None = None  # Without one, a wrist camera's backdrop is the table seen from above.
    textures: Textures = field(default_factory=Textures)
    cables: tuple[Cable, ...] = ()
    metering: float = 0.0  # How far its automatic exposure brings a picture's mean toward `metered_level`, up to 1.
    metered_level: float = 128.0
    scan: Splats | None = None  # Of the bench, in the base's frame. It is drawn where the camera has left its backdrop.
    scan_tone: Array = field(default_factory=lambda: np.ones(3))  # From the phone's colors to this camera's.

    def metered_gain(self, picture: Array) -> float:
        return (self.metered_level / (float(picture[::4, ::4].mean()) + 1)) ** self.metering if self.metering else 1.0

    def raw(self) -> "View":
        """The same camera, with the model file's colors on a plain ground."""
        return View(self.name, self.camera, self.episodes)

    def narrowed(self, width: int | None) -> "View":
        """The same view, at most that many pixels across."""
        own_width, own_height = self.camera.size
        if width is None or width >= own_width:
            return self
        scale = width / own_width
        camera = self.camera.resized((width, round(scale * own_height)))
        backdrop = self.backdrop
        if backdrop is not None and camera.arm is None:
            backdrop = resized(backdrop, camera.size)
        return replace(self, camera=camera, backdrop=backdrop, blur=scale * self.blur, noise=scale * self.noise)

    def roamed(self, rng: np.random.Generator, meters: float, table: float) -> "View":
        """A fixed camera up to that far away, which looks at the same spot of the table. Only a scan shows its view."""
        camera, step = self.camera, rng.normal(size=3)
        if camera.arm is not None or self.scan is None:
            return self
        spot = camera.position + camera.rotation[:, 2] * (camera.position[2] - table) / max(-camera.rotation[2, 2], 0.3)
        eye = camera.position + meters * rng.random() ** (1 / 3) * step / np.linalg.norm(step)
        eye[2] = max(eye[2], table + 0.1)
        turn = Rotation.align_vectors([spot - eye], [spot - camera.position])[0].as_matrix()
        camera = replace(camera, position=eye, rotation=turn @ camera.rotation)
        return replace(self, camera=camera, backdrop=None)

    def varied(self, rng: np.random.Generator, width: float, shake: float = 1.0) -> "View":
        """A view near this one. At a `width` of 1 colors vary by 6%, and the camera by `shake` times 4 mm and 0.5°."""
        camera, light, shake = self.camera, self.lighting.light, shake * width
        camera = replace(
            camera,
            position=camera.position + shake * rng.normal(0, 0.004 if camera.arm is None else 0.0015, 3),
            rotation=camera.rotation @ Rotation.from_rotvec(shake * rng.normal(0, np.radians(0.5), 3)).as_matrix(),
            latency=max(camera.latency + width * rng.normal(0, 0.01), min(camera.latency, 0.0)),
        )
        tint, shadow = np.exp(width * (rng.normal(0, 0.06) + rng.normal(0, 0.03, 3))), self.lighting.shadow
        own = {name: np.exp(width * rng.normal(0, 0.06, 3)) for name in (ITEM, CONTAINER)}
        own |= {name: own[CONTAINER] for name in self.colors if name.startswith(WALL)}
        own |= {name: np.exp(width * rng.normal(0, 0.06, 3)) for name in sorted(self.colors) if name.startswith(OBJECT)}
        light = light + width * rng.normal(0, 0.2 * np.linalg.norm(light), 3)
        lighting = replace(
            self.lighting,
            light=light,
            shadow=min(shadow * float(np.exp(width * rng.normal(0, 0.3))), 0.8),
            softness=self.lighting.softness * float(np.exp(width * rng.normal(0, 0.25))),
            slant=self.lighting.shadow_slant + width * rng.normal(0, 0.12, 2),
        )
        return replace(
            self,
            camera=camera,
            colors={name: color * own.get(name, tint) for name, color in self.colors.items()},
            lighting=lighting,
            cables=tuple(cable.varied(rng, width) for cable in self.cables),
            blur=self.blur * float(np.exp(width * rng.normal(0, 0.2))),
            gains=np.exp(width * (rng.normal(0, 0.03 + self.exposure) + rng.normal(0, 0.015, 3))),
            dome=self.dome and self.dome.varied(rng, width),
        )
