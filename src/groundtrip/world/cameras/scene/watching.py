"""What each camera showed in each episode that is watched."""

from dataclasses import dataclass, replace
from functools import cached_property

from groundtrip.reconstruct.scene import Demo
from groundtrip.sim.render.views import View
from groundtrip.world.cameras.scene.backgrounds import LARGEST_WIDTH, Background, episode_background
from groundtrip.world.cameras.scene.shots import Photographer, Shot


@dataclass(frozen=True, eq=False)
class Footage:
    """One episode through one camera."""

    shots: list[Shot]
    background: Background | None = None  # Of a fixed camera, with what stood still in this episode.

    @property
    def view(self) -> int:
        return self.shots[0].view

    @property
    def episode(self) -> int:
        return self.shots[0].episode

    @cached_property
    def still(self) -> Shot | None:
        """The background as a shot."""
        if self.background is None:
            return None
        small = self.background.resized(self.shots[0].camera.size)
        return replace(self.shots[0], picture=small.picture, hidden=~small.known)


def watched(photographer: Photographer, number: int, view: View, demos: dict[int, Demo]) -> list[Footage]:
    """`number` is the view's among the twin's."""
    footage = []
    for episode in photographer.episodes_of(view):
        if view.camera.arm is None:
            shots, pictures = photographer.shots(number, view, episode, LARGEST_WIDTH)
            footage.append(Footage(shots, episode_background(shots, pictures, demos.get(episode.index))))
        else:
            footage.append(Footage(photographer.shots(number, view, episode)[0]))
    return footage
