"""Bring a twin's views up to date with a camera that was moved, or a light that changed."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from groundtrip.arrays import Array, thinned
from groundtrip.data.episode import Episode, Recording
from groundtrip.data.formats.video import read_frames
from groundtrip.reconstruct.posing import PosedEpisode
from groundtrip.rig.protocols import FINE_WIDTH
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.views import View
from groundtrip.sim.twin import Twin
from groundtrip.world.cameras.footage import take_of
from groundtrip.world.cameras.scene.lifting import with_fixed_views
from groundtrip.world.cameras.standing.fitting import fit_fixed
from groundtrip.world.cameras.standing.placement import Placement
from groundtrip.world.cameras.standing.solution import LATENCY, Freedom

NO_DEMO = (-1,)  # The episodes of a view that only rollouts were recorded from.
MOST_ROLLOUTS = 10
FRAMES = 12  # Of each rollout.


@dataclass(frozen=True)
class CameraRefit:
    """The errors are between drawn and recorded frames of rollouts that the refit did not see, in levels of 255."""

    camera: str
    moved_cm: float
    turned_deg: float
    error_before: float
    error_after: float
    kept: bool


def is_refitted(twin: Twin, name: str) -> bool:
    return any(view.name == name and view.episodes == NO_DEMO for view in twin.views)


def with_cameras_refitted(
    twin: Twin, fitted: Recording, unseen: Recording, changed: Collection[str], moved: Collection[str], seed: int
) -> tuple[Twin, list[CameraRefit]]:
    """Each `changed` camera gets one new view, if that draws the `unseen` rollouts better."""
    fitted = replace(fitted, episodes=tuple(thinned(fitted.episodes, MOST_ROLLOUTS)))
    refits = []
    for name in changed:
        old = max((view for view in twin.views if view.name == name), key=lambda view: max(view.episodes))
        new = _refitted(twin, old, fitted, name in moved, seed)
        before, after = (_pixel_error(twin, view, twin.performed(unseen)) for view in (old, new))
        moved_cm = 100 * float(np.linalg.norm(new.camera.position - old.camera.position))
        turn = Rotation.from_matrix(new.camera.rotation @ old.camera.rotation.T).magnitude()
        refits.append(CameraRefit(name, moved_cm, float(np.degrees(turn)), before, after, after < before))
        if after < before:
            views = dict.fromkeys(new if view.name == name else view for view in twin.views)
            twin = replace(twin, views=tuple(views))
    return twin, refits


def _refitted(twin: Twin, view: View, rollouts: Recording, moved: bool, seed: int) -> View:
    episodes = twin.performed(rollouts)
    recorded, drawn = recorded_and_drawn(twin, view, episodes)
    gains = color_gains(recorded, drawn)
    colors = {key: gains * color for key, color in view.colors.items()}
    relit = replace(view, episodes=NO_DEMO, colors=colors, scan_tone=gains * view.scan_tone)
    if view.camera.arm is not None:
        backdrop = None if view.backdrop is None else (gains * view.backdrop).clip(0, 255).astype(np.uint8)
        return replace(relit, backdrop=backdrop, metered_level=view.metered_level * float(gains.mean()))
    camera = _found_again(twin, view, episodes, rollouts.filmed[view.name], seed) if moved else view.camera
    bare = View(view.name, camera, tuple(episode.index for episode in episodes))
    takes = [take_of(episode, view.name, camera.size, twin.fps, FRAMES) for episode in episodes]
    [lifted] = with_fixed_views(twin, [(bare, takes)], rollouts)[0].views
    return replace(relit, camera=camera, backdrop=lifted.backdrop, metering=0.0)


def color_gains(now: Array, then: Array) -> Array:
    """(3,) by what factor each color of the typical pixel has changed."""
    return np.median(((now + 1) / (then + 1)).reshape(-1, 3), axis=0)


def _found_again(twin: Twin, view: View, episodes: list[Episode], size: tuple[int, int], seed: int) -> Camera:
    """It keeps its lens. If it cannot be found, it stays where it was."""
    placement = Placement(view.name, episodes, size, twin.fps)
    freedom = Freedom(np.zeros(len(twin.robot.joints)), lens=(LATENCY,))
    [attempt] = fit_fixed(twin.robot, [placement], {view.name: view.camera}, freedom, False, seed).attempts
    return attempt.camera.resized(view.camera.size) if attempt.camera and not attempt.doubt else view.camera


def _pixel_error(twin: Twin, view: View, episodes: Sequence[Episode]) -> float:
    recorded, drawn = recorded_and_drawn(twin, view, episodes)
    return float(np.abs(recorded - drawn).mean())


def recorded_and_drawn(twin: Twin, view: View, episodes: Sequence[Episode], count: int = FRAMES) -> tuple[Array, Array]:
    """(N, H, W, 3) small frames from each episode's start to its end, and the twin's of the robot alone."""
    view = view.narrowed(FINE_WIDTH)
    recorded, drawn = [], []
    for episode in episodes:
        frames = np.linspace(0, len(episode) - 1, count).astype(int).tolist()
        recorded.append(read_frames(episode, view.name, view.camera.size, frames))
        drawn += [picture.color for picture in PosedEpisode(twin, episode).pictures(view, frames)]
    return np.concatenate(recorded).astype(float), np.array(drawn, float)
