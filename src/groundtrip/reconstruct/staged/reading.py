"""Name what is done in each episode, and group the episodes by their text."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from groundtrip.arrays import Array, thinned
from groundtrip.data.episode import Episode
from groundtrip.data.grasps import copies_state
from groundtrip.data.handle_paths import path_of
from groundtrip.reconstruct.carries import MIN_WIDTH
from groundtrip.reconstruct.scene import CARRY, UNKNOWN, container_of
from groundtrip.reconstruct.staged.contacts import Contact, holds_of, press_of, push_of
from groundtrip.reconstruct.staged.views import BeforeAndAfter
from groundtrip.reconstruct.staged.wording import Wording
from groundtrip.sim.twin import Twin

POURING_TILT = np.radians(70)
LEVEL = 0.008  # A handle's path keeps its height to within this.
RAISED, STEADY = 0.012, 0.006  # The least rise onto another object, and its greatest spread between episodes.
THIN = 0.003
OFF_ITS_PATH = 0.03  # Of its travel, by which a handle may miss its line or arc on average.
MOST_WATCHED = 5  # Episodes of one text whose carries are looked at.


@dataclass(frozen=True, eq=False)
class Step:
    kind: str  # carry, stack, fold, pour, push, slide, hinge, lid, or hand-over for the giver's part.
    contact: Contact
    seen: bool = False  # Whether the video bears it out.


@dataclass(frozen=True, eq=False)
class Reading:
    episode: Episode
    video: BeforeAndAfter
    steps: tuple[Step, ...] = ()
    doubt: str = ""  # Why it has no steps.

    @property
    def kind(self) -> str:
        kinds = [step.kind for step in self.steps]
        return UNKNOWN if not kinds else CARRY if set(kinds) == {CARRY} else ", ".join(kinds)


@dataclass(frozen=True, eq=False)
class TextGroup:
    """The episodes with one text. Its kind is that of most of those that can be told."""

    text: str
    kind: str
    readings: Sequence[Reading]
    evidence: Sequence[str] = field(default_factory=tuple)

    @property
    def episodes(self) -> list[Episode]:
        return [reading.episode for reading in self.readings]

    @property
    def indices(self) -> tuple[int, ...]:
        return tuple(episode.index for episode in self.episodes)

    @property
    def alike(self) -> list[Reading]:
        return [reading for reading in self.readings if reading.kind == self.kind]

    @property
    def doubt(self) -> str:
        return Counter(reading.doubt for reading in self.readings).most_common(1)[0][0] if self.kind == UNKNOWN else ""

    @property
    def odd_ones(self) -> dict[int, str]:
        """By episode, why it is no demo of this task."""
        return {
            reading.episode.index: reading.doubt or f"it shows {reading.kind}, and most with its text show {self.kind}"
            for reading in self.readings
            if reading.kind != self.kind or reading.doubt
        }


def read_groups(twin: Twin, episodes: Sequence[Episode], usual_text: str) -> list[TextGroup]:
    twin.robot.need_arms()
    by_text: dict[str, list[Episode]] = defaultdict(list)
    for episode in episodes:
        by_text[episode.task or usual_text].append(episode)
    copied = copies_state(episodes)
    return [_group(twin, text, alike, copied) for text, alike in by_text.items()]


def _group(twin: Twin, text: str, episodes: Sequence[Episode], copied: bool) -> TextGroup:
    wording = Wording(frozenset([CARRY])) if twin.belt else Wording.of(text)
    holds = [holds_of(twin, episode, copied) for episode in episodes]
    videos = [BeforeAndAfter(twin, episode) for episode in episodes]
    lasts = [(video, own[-1]) for video, own in zip(videos, holds, strict=True) if own]
    folds_seen = bool(wording.allows("fold") or wording.limp) and _mostly(
        [v.shows_a_fold(hold) for v, hold in thinned(lasts, MOST_WATCHED)]
    )
    stacks = (
        "stack" in wording.verbs
        or wording.onto
        or (
            not wording.verbs
            and _rise_alike(twin, {e.index: own[-1] for e, own in zip(episodes, holds, strict=True) if own})
        )
    )
    reader = _Reader(twin, wording, folds_seen, stacks)
    readings = list(map(reader.read, episodes, holds, videos))
    counts = Counter(reading.kind for reading in readings)
    kind, count = max(
        ((kind, n) for kind, n in counts.items() if kind != UNKNOWN), key=lambda pair: pair[1], default=(UNKNOWN, 0)
    )
    doubted = sum(bool(reading.doubt and own) for reading, own in zip(readings, holds, strict=True))
    kind = kind if count >= doubted or wording.verbs == {CARRY} else UNKNOWN
    seen = any(step.seen for reading in readings for step in reading.steps if reading.kind == kind)
    return TextGroup(text, kind, readings, ["joints", *["video"] * seen, *["text"] * bool(wording.verbs)])


def _mostly(answers: Sequence[bool | None]) -> bool:
    return answers.count(True) > 0 and answers.count(True) >= answers.count(False)


def _is_raised(hold: Contact) -> bool:
    return bool(hold.chord[2] > max(RAISED, 0.5 * (hold.width or 0.0)))


def _rise_alike(twin: Twin, last_holds: Mapping[int, Contact]) -> bool:
    """A drop into a container also ends above its start, but at no one height."""
    holds = list(last_holds.values())
    over_one = [
        any(seen.reach(seen.pose_in(index), hold.points[-1, :2]) < 1.2 for seen in twin.measured.scene.containers)
        for index, hold in last_holds.items()
    ]
    if len(holds) < 2 or np.mean(over_one) > 0.5 or container_of(twin) is not None:
        return False
    rises = np.array([hold.chord[2] for hold in holds])
    return bool(np.mean(list(map(_is_raised, holds))) >= 0.8 and np.ptp(np.quantile(rises, [0.1, 0.9])) < 2 * STEADY)


class _DoubtError(Exception):
    """Why an episode cannot be told."""


@dataclass(frozen=True, eq=False)
class _Reader:
    twin: Twin
    wording: Wording
    folds_seen: bool
    stacks: bool

    @property
    def _drags(self) -> str:
        return f"it drags a {self.wording.limp}, whose shape the joints do not show"

    def read(self, episode: Episode, holds: list[Contact], video: BeforeAndAfter) -> Reading:
        try:
            steps = self._held_steps(holds)
            steps += self._unheld_step(episode, steps, video)
            self._check_wording(steps)
        except _DoubtError as doubt:
            return Reading(episode, video, doubt=str(doubt))
        return Reading(episode, video, tuple(steps))

    def _held_steps(self, holds: list[Contact]) -> list[Step]:
        steps: list[Step] = []
        if self.wording.verbs == {"push"} and not self.wording.joint:  # Closed fingers can look like a grasp.
            return steps
        for hold, following in zip(holds, [*holds[1:], None], strict=False):
            kind = "hand-over" if following and following.takes_from(hold) else self._kind_of(hold)
            if kind == CARRY and not hold.released:
                continue
            fumbled = steps and steps[-1].kind in (CARRY, "stack", "fold") and hold.retries(steps[-1].contact)
            steps[len(steps) - bool(fumbled) :] = [Step(kind, hold, kind == "fold" and self.folds_seen)]
        if holds and (not steps or steps[-1].kind == "hand-over"):
            raise _DoubtError("the episode ends before the object is released")
        if self.wording.limp and any(s.kind == CARRY and np.ptp(s.contact.points[:, 2]) < RAISED for s in steps):
            raise _DoubtError(self._drags)
        pinched = [step.contact for step in steps if step.kind == CARRY and step.contact.gap < THIN]
        if not self.wording.verbs and any(self.twin.robot.arms[hold.arm].centring for hold in pinched):
            raise _DoubtError("it pinches something as thin as cloth, and neither its text nor its video says why")
        return steps

    def _kind_of(self, hold: Contact) -> str:
        wording = self.wording
        if not self.twin.belt and hold.tilts.max() > POURING_TILT > 2 * hold.tilts[-1]:
            return "pour"
        names_joint = bool(wording.verbs & {"joint", "push"}) or wording.joint in ("slide", "hinge")
        if (names_joint or not wording.verbs) and np.ptp(hold.points[:, 2]) < LEVEL * (1 + names_joint):
            if hold.travel < 0.7 * np.linalg.norm(hold.points - hold.points[0], axis=1).max():
                raise _DoubtError("it works something there and back in one grasp, where each way needs its own")
            path = path_of(level(hold.points))
            if path.error(level(hold.points)) > max(OFF_ITS_PATH * hold.travel, 0.002):
                raise _DoubtError("it drags something along the table, on no line or arc that a joint would allow")
            return wording.joint if wording.joint in ("slide", "hinge") else path.type
        if hold.released and (self.folds_seen or "fold" in wording.verbs):
            return "fold"
        if not (self.stacks and hold.released and _is_raised(hold)):
            return CARRY
        if not wording.verbs and hold.width is not None and hold.width <= 1.25 * MIN_WIDTH:
            raise _DoubtError("it lets something thin go above the table, which may be a stack or a fold")
        return "stack"

    def _unheld_step(self, episode: Episode, steps: list[Step], video: BeforeAndAfter) -> list[Step]:
        """A push or a press, after all that is held. Beside grasps, only the text can vouch for one."""
        wording, kinds = self.wording, {step.kind for step in steps}
        wants_joint = bool(wording.joint and wording.verbs & {"joint", "push"})
        if steps and not ("push" in wording.verbs or (wants_joint and not kinds & {"slide", "hinge"})):
            return []
        frames = range(max((step.contact.last for step in steps), default=0), len(episode))
        push, press = push_of(self.twin, episode, frames), press_of(self.twin, episode, frames)
        if press and (wording.joint == "lid" if wants_joint else not push and not wording.verbs):
            seen = video.shows_a_lid(press)
            if seen or wants_joint:
                return [Step("lid", press, bool(seen))]
        if push and wording.limp:
            raise _DoubtError(self._drags)
        if push and (wants_joint or wording.allows("push") or wording.verbs == {CARRY}):
            seen = video.changed(push.points[0] + np.outer(np.linspace(0.01, 0.05, 5), push.chord / push.travel))
            if "push" in wording.verbs or wants_joint or seen:
                return [Step(wording.joint if wants_joint and wording.joint else "push", push, bool(seen))]
            raise _DoubtError("the hand slides along the table, but neither its text nor its video shows a push")
        if not steps:
            raise _DoubtError("the hand neither holds, pushes nor presses anything that can be made out")
        return []

    def _check_wording(self, steps: list[Step]) -> None:
        shown = {"joint" if step.kind in ("slide", "hinge", "lid") else step.kind for step in steps}
        shown |= {"push"} if "joint" in shown else {"joint"} if "push" in shown else set()
        if missing := self.wording.verbs - shown - {CARRY}:
            asked = "something that cannot be inferred" if "other" in missing else f"a {min(missing)}"
            kinds = ", ".join(step.kind for step in steps)
            raise _DoubtError(f"its text asks for {asked}, and the joints show only this: {kinds}")


def level(points: Array) -> Array:
    return np.column_stack([points[:, :2], np.full(len(points), points[:, 2].mean())])
