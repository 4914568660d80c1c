"""What a fit says of each camera in each place: its row in the report, its overlay, and the findings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote

from groundtrip.arrays import Array
from groundtrip.data.episode import Episode, EpisodeFinding, Finding
from groundtrip.reconstruct.scene import Demo
from groundtrip.sim.render.views import View
from groundtrip.sim.twin import Twin
from groundtrip.world.cameras.impossible import impossible_in_scene
from groundtrip.world.cameras.overlays import overlay
from groundtrip.world.cameras.scoring import likeness

LEAST_OVERLAP = 0.22


@dataclass(frozen=True, eq=False)
class Verdict:
    camera: str
    episodes: tuple[int, ...]
    doubt: str | None  # Why it is not grounded.
    figures: Mapping[str, Any] = field(default_factory=dict)
    pictures: tuple[Array, ...] = ()  # As `overlay` takes them.
    kept: bool = False  # Whether it is used in spite of the doubt, having been given.

    @property
    def is_clicked(self) -> bool:
        return "clicks" in self.figures

    @property
    def file(self) -> str:
        return f"{quote(self.camera, safe='')}-episode{self.episodes[0]}.png"

    def row(self) -> dict[str, Any]:
        said = {"grounded": self.doubt is None, "note": self.doubt or "", "overlay": f"overlays/{self.file}"}
        return {"camera": self.camera, "episodes": list(self.episodes), **self.figures, **said}

    def overlay(self) -> bytes:
        overlap = self.figures.get("motion_overlap")
        scored = "" if overlap is None else f" Motion overlap {overlap:.2f}."
        outcome = f"Not grounded: {self.doubt}." if self.doubt else "Grounded."
        caption = f"{self.camera}, from episode {self.episodes[0]}. {outcome}{scored}"
        return overlay(caption, not self.doubt, *self.pictures)


def with_likeness(
    verdict: Verdict, twin: Twin, views: Sequence[View], episodes: Sequence[Episode], demos: Mapping[int, Demo]
) -> Verdict:
    """The last test: the twin's video through the finished view must move as the recorded one does.

    A clicked camera is spared that, since much else may move in its picture.
    """
    found = likeness(twin, views, episodes, demos)
    doubt = verdict.doubt or impossible_in_scene(views[0].camera, twin.table)
    if not doubt and not verdict.is_clicked and (least := min(found.held_out, found.overall)) < LEAST_OVERLAP:
        doubt = f"the twin's video is too unlike the recorded one (motion overlap {least:.2f})"
    figures = {**verdict.figures, "motion_overlap": found.held_out}
    return replace(verdict, doubt=doubt, figures=figures, pictures=(found.real, found.masks, found.rendered))


def camera_findings(verdicts: Sequence[Verdict]) -> list[Finding]:
    findings: list[Finding] = []
    for name in dict.fromkeys(verdict.camera for verdict in verdicts):
        if len(firsts := sorted(verdict.episodes[0] for verdict in verdicts if verdict.camera == name)) > 1:
            message = f"{name} was moved: new places begin at episodes {firsts[1:]}. Each has its own fit."
            findings.append(EpisodeFinding("camera_moved", "info", message, tuple(firsts[1:])))
    for verdict in verdicts:
        if verdict.doubt:
            findings.append(EpisodeFinding("camera_ungrounded", "warning", _ungrounded(verdict), verdict.episodes))
        elif mismatched := verdict.figures.get("mismatched_episodes"):
            message = (
                f"In episodes {mismatched}, {verdict.camera} does not show the robot moving as its joints do. "
                "Check that those videos belong to them, or leave them out with --episodes."
            )
            findings.append(EpisodeFinding("camera_mismatched", "warning", message, tuple(mismatched)))
    return findings


def _ungrounded(verdict: Verdict) -> str:
    outcome = "It is used as given, but not trusted" if verdict.kept else "No video is generated from there"
    remedy = (
        "If it stands still, click it into place in `groundtrip view`. Or fit more episodes from there, check that "
        "their videos belong to them, or pass --camera-calibration."
    )
    if verdict.is_clicked:
        remedy = "Check its clicked points and the joints' signs."
    elif verdict.figures.get("given"):
        remedy = "Correct the calibration, or pass --refine-cameras."
    return (
        f"{verdict.camera} is ungrounded in episodes {list(verdict.episodes[:20])}: {verdict.doubt}. {outcome}. "
        f"See overlays/{verdict.file} in the twin's folder. {remedy}"
    )
