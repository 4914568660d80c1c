"""A robot's live cameras over the demos' first frame, so that a bumped one can be put back."""

from collections.abc import Callable
from functools import cached_property

import cv2
import numpy as np

from groundtrip.adapters.onlooker import Glimpse
from groundtrip.arrays import Array
from groundtrip.data.formats.video import read_frames
from groundtrip.errors import GroundtripError
from groundtrip.reconstruct.posing import view_of
from groundtrip.rig.inputs import resized
from groundtrip.sim.render.scene_renderer import SceneRenderer
from groundtrip.viewer.markup import html
from groundtrip.viewer.page import PATIENCE_S, Page
from groundtrip.viewer.pictures import outlined, shown_size
from groundtrip.viewer.staging import bare_renderer
from groundtrip.viewer.worker import Worker
from groundtrip.world.cameras.misalignment import Misalignment, misalignment

EVERY_S = 0.2
LINED_UP = 0.004  # Of a picture's width.
LEGEND = (
    "Left: live, under the twin's outline. Right: live, blended with the latest demo's first frame. Move the camera "
    "until nothing shows twice. For a wrist camera, first put the arm as the demos start. The robot is never moved."
)


class LineUp:
    def __init__(self, page: Page, look: Callable[[], Glimpse]) -> None:
        self._page = page
        self._look = look
        gui, recording = page.server.gui, page.session.opened.recording
        self._demo, self._sizes = recording.episodes[-1], recording.filmed
        live = look().pictures
        names = [name for name in recording.filmed if name in live]
        if not names:
            raise GroundtripError(
                f"The robot has the cameras {list(live)}, and the demos {list(recording.filmed)}. Name them alike."
            )
        self._firsts = {name: read_frames(self._demo, name, shown_size(self._sizes[name]), [0])[0] for name in names}
        self._monitors = {
            name: (gui.add_image(np.hstack([first, first]), label=name, format="jpeg"), gui.add_html(""))
            for name, first in self._firsts.items()
        }
        gui.add_html(html("note", LEGEND))
        self._worker = Worker(page.complain)
        self._worker.later(self._watch)

    def stop(self) -> None:
        self._worker.stop(PATIENCE_S)

    @cached_property
    def _renderer(self) -> SceneRenderer:
        return bare_renderer(self._page.session.twin)

    def _watch(self) -> None:
        try:
            if self._page.server.get_clients():
                self._show(self._look())
        except GroundtripError as error:
            for _, note in self._monitors.values():
                note.content = html("note", str(error), "problem")
        finally:
            self._worker.later(self._watch, delay=EVERY_S)

    def _show(self, glimpse: Glimpse) -> None:
        for name, (monitor, note) in self._monitors.items():
            first, (width, height) = self._firsts[name], self._sizes[name]
            live = resized(glimpse.pictures[name], first.shape[1::-1])
            monitor.image = np.hstack(
                [self._outlined(live, name, glimpse.angles), cv2.addWeighted(live, 0.5, first, 0.5, 0)]
            )
            own_height, own_width = glimpse.pictures[name].shape[:2]
            if abs(own_width * height / (own_height * width) - 1) > 0.02:
                text = f"It gives {own_width}x{own_height}, and the demos have {width}x{height}. Set it as it was."
            else:
                text = _wording(misalignment(live, first), width / first.shape[1], width)
            note.content = html(
                "note", text + (" The outline is of the demos' start." if glimpse.angles is None else "")
            )

    def _outlined(self, live: Array, name: str, angles: Array | None) -> Array:
        twin = self._page.session.twin
        if name not in twin.cameras:
            return live
        view = view_of(twin, name, self._demo.index).narrowed(live.shape[1]).raw()
        qpos = self._renderer.qpos.copy()
        twin.robot.set_pose(qpos, twin.home if angles is None else angles)
        drawn = self._renderer.picture(view, self._renderer.surfaces(view), qpos)
        return outlined(live, self._renderer.labels[drawn.geoms])


def _wording(found: Misalignment | None, scale: float, width: int) -> str:
    """In pixels of the demos' videos, which are `scale` times the size of those compared."""
    if found is None:
        return "Too little matches the demos' picture to measure. Line it up by eye first."
    pixels, right, down = scale * np.array([found.pixels, found.right, found.down])
    if pixels < LINED_UP * width:
        return f"Lined up: off by {pixels:.1f} pixels."
    return (
        f"Off by {pixels:.1f} pixels. The scene shows {abs(right):.0f} to the {'right' if right > 0 else 'left'} "
        f"and {abs(down):.0f} {'lower' if down > 0 else 'higher'}, so aim the camera that way. It is turned "
        f"{abs(found.clockwise_deg):.1f}° {'clockwise' if found.clockwise_deg > 0 else 'counterclockwise'}, "
        f"and {abs(found.zoom - 1):.0%} too {'large' if found.zoom > 1 else 'small'}."
    )
