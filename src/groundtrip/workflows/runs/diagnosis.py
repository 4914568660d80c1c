"""Put every check to one run's deployment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from groundtrip import progress, storage
from groundtrip.arrays import Array
from groundtrip.data.episode import OBJECTS, Episode, Recording
from groundtrip.data.grasps import copies_state
from groundtrip.diagnose import coverage, gaps
from groundtrip.diagnose.attribution import Attribution, Steps, grasp_tilts, summarize_steps
from groundtrip.diagnose.camera_gaps import camera_checks
from groundtrip.diagnose.checks import TRACKER_OFFSET, Check
from groundtrip.diagnose.reenact import Reenactment, starts_of, success
from groundtrip.diagnose.sense_gaps import sense_checks
from groundtrip.diagnose.sightings import with_seen_starts
from groundtrip.diagnose.two_sample import auc
from groundtrip.diagnose.verdict import verdict
from groundtrip.errors import GroundtripError
from groundtrip.stats.intervals import fisher, rate
from groundtrip.workflows.runs.finished import FinishedRun
from groundtrip.workflows.training import with_objects_of
from groundtrip.world.servos.lags import misfit, tracks_in

ALIKE, UNLIKE = 0.5, 0.98  # Of the classifier's AUC.
GAP = 0.2  # Of success, between the twin and the rig.
REENACTED = 30
SHORTEST_S = 1.0


@dataclass(frozen=True, eq=False)
class Diagnosis:
    summary: dict[str, Any]
    steps: Sequence[Steps] = ()
    embedding: dict[str, Array] = field(default_factory=dict)  # The demos' steps, real and simulated.

    def save(self, path: Path | str) -> None:
        """Write the page."""
        from groundtrip.report.pages import diagnosis_report

        with storage.new_file(Path(path), MARKER) as staged:
            staged.write_text(diagnosis_report(self.summary, self.steps, self.embedding), encoding="utf-8")


MARKER = b"<title>Diagnosis</title>"


def diagnose_run(
    run: Path | str | FinishedRun, rollouts: Recording, outcomes: Sequence[bool] | None = None
) -> Diagnosis:
    """Name what is wrong with a deployment. `outcomes` has one for each episode of `rollouts`."""
    run = run if isinstance(run, FinishedRun) else FinishedRun.open(Path(run))
    if outcomes is not None and len(outcomes) != len(rollouts.episodes):
        raise GroundtripError("Give one outcome for each rollout.")
    twin, every = run.twin, run.twin.episodes_of(rollouts)
    whole = [k for k, episode in enumerate(every) if len(episode) >= SHORTEST_S * twin.fps]
    episodes, won = [every[k] for k in whole], None if outcomes is None else [bool(outcomes[k]) for k in whole]
    checks: list[Check] = []
    more: dict[str, Any] = {"exploits": [], "attribution": None, "collection_plan": None, "notes": []}
    steps: Sequence[Steps] = ()
    embedding: dict[str, Array] = {}
    if episodes:
        episodes = with_seen_starts(run.policy, episodes)
        progress.advance("Diagnosing", 0, 3)
        shown = _demonstrated_starts(run)
        checks += _world_checks(run, rollouts, episodes, shown, more["notes"])
        progress.advance("Diagnosing", 1, 3)
        checks += _learning_checks(run, episodes, shown, won, more)
        progress.advance("Diagnosing", 2, 3)
        steps, embedding = _attribute(run, rollouts, episodes, won, more)
        progress.advance("Diagnosing", 3, 3)
    failures = None if outcomes is None else len(outcomes) - int(sum(outcomes))
    found = verdict(checks, len(episodes), failures)
    if short := len(every) - len(episodes):
        more["notes"].append(f"{short} rollouts last under {SHORTEST_S:g} s. Only their outcomes are counted.")
    if won is None:
        more["notes"].append("There are no outcomes, so failures were not looked into. Pass --trials.")
    elif not all(won) and {"coverage", "unmodeled"} & set(found["causes"]):
        tried, failed = coverage.known_starts(twin, episodes, won)
        plan = (tried, failed) if failed.any() else (None, ~np.array(won))
        more["collection_plan"] = coverage.collection_plan(twin, *plan)
    about = {
        "evidence": rollouts.origin,
        "rollouts": len(episodes),
        "success": None if outcomes is None else rate(outcomes),
        "outcomes": won,
        "episodes": [episode.index for episode in episodes],
    }
    saw = {"rollouts": rollouts.provenance(), "real": run.real.provenance(), "sim": run.sim.provenance()}
    return Diagnosis(storage.plain({**found, **about, **more, "fps": twin.fps, "saw": saw}), steps, embedding)


def _demonstrated_starts(run: FinishedRun) -> Array:
    demos = [*run.twin.episodes_of(run.sim), *run.twin.episodes_of(run.real)]
    return coverage.conditions(run.twin, [episode for episode in demos if OBJECTS in episode.extras])


def _world_checks(
    run: FinishedRun, rollouts: Recording, episodes: list[Episode], shown: Array, notes: list[str]
) -> Iterator[Check]:
    twin, demos = run.twin, run.twin.episodes_of(run.real)
    if rollouts.origin == "twin":
        notes.append("These rollouts come from a twin, so they say nothing about a real arm.")
    if not twin.measured.servos_fitted:
        notes.append("The twin has no fitted servos to check. `improve` fits them, if the rollouts hold commands.")
    elif copies_state(episodes):
        notes.append("The actions only copy the states, so the arm's motion could not be checked.")
    else:
        # Where it has learned nothing a policy lunges and hits things, which no servo is to blame for.
        yield from gaps.motion_checks(twin, coverage.covered(twin, episodes, shown), demos)
    if OBJECTS in episodes[0].extras:
        yield from (found := list(gaps.tracker_checks(twin, episodes)))
        if not any(check.name == TRACKER_OFFSET for check in found):
            notes.append("Under three rollouts lift the object, so the tracker's place and lag were not checked.")
    yield from sense_checks(twin, episodes)
    for name in (name for name in twin.cameras if name in rollouts.filmed and name in run.real.filmed):
        yield from camera_checks(twin, name, episodes, demos)
    if unchecked := [name for name in run.policy.network.shape.cameras if name not in rollouts.filmed]:
        notes.append(
            f"The rollouts have no video from {', '.join(unchecked)}, so what the policy saw could not be checked."
        )


def _learning_checks(
    run: FinishedRun, episodes: list[Episode], shown: Array, won: list[bool] | None, more: dict[str, Any]
) -> Iterator[Check]:
    twin, sim, real = run.twin, run.twin.episodes_of(run.sim), run.twin.episodes_of(run.real)
    calm = [episode for episode in sim if not any(episode.extras.get("label.unaware", ()))]
    if run.control and (told := auc(calm[:30], real[:30], repeats=1)) is not None:
        text = f"A classifier tells simulated demos from real ones with an AUC of {told:.2f}; 0.5 is alike."
        yield Check("style", "behavior", max(told - ALIKE, 0) / (UNLIKE - ALIKE), text, {"auc": told})
    again = Reenactment(twin, run.task, run.policy, starts_of(twin, run.task, (episodes * REENACTED)[:REENACTED]))
    nominal = again.run(labels=True)
    more["exploits"] = again.exploits(nominal)
    yield from again.randomization_checks(nominal, _overwidth(run, episodes))
    if won is None:
        return
    tried, failed = coverage.known_starts(twin, episodes, won)
    if len(tried):
        yield coverage.coverage_check(tried, shown, failed)
    else:
        more["notes"].append(
            "Neither a tracker nor a fixed camera shows where the failures start, so a gap in coverage is not seen."
        )
    here, there = rate(won), rate([done.outcome.success for done in nominal])
    gap = success(nominal) - float(np.mean(won))
    text = "It succeeds in {successes} of {trials} trials in the twin, ".format(**there)
    text += "and in {successes} of {trials} on the rig.".format(**here)
    yield Check(
        "transfer",
        "unmodeled",
        max(min(gap / GAP, np.log(fisher(here, there) + 1e-300) / np.log(0.02)), 0),
        text,
        {"twin": there},
    )


def _overwidth(run: FinishedRun, episodes: list[Episode]) -> float:
    """The scatter of the worlds that generated the demos, over the nominal twin's error on the rollouts."""
    drawn = run.twin.widened(run.generation.settings.width)
    tracks, worlds = tracks_in(run.twin, episodes[:8]), np.array([drawn.draw(seed).servos for seed in range(20)])
    scatter = np.mean([track.predict(worlds).std(axis=1).mean(axis=0) for track in tracks], axis=0)
    joints = run.twin.robot.scored
    return float(scatter[joints].mean() / (1.25 * misfit(run.twin, tracks).error[joints].mean() + np.radians(0.05)))


def _attribute(
    run: FinishedRun, rollouts: Recording, episodes: list[Episode], won: list[bool] | None, more: dict[str, Any]
) -> tuple[list[Steps], dict[str, Array]]:
    twin, needs = run.twin, run.policy.needs
    given = {**rollouts.extra_names, **dict.fromkeys(rollouts.filmed)}
    if any(
        key not in given or (key == OBJECTS and list(given[key] or ()) != list(names))
        for key, names in list(needs.items())[1:]
    ):
        more["notes"].append("The rollouts lack what the policy reads, so their steps were not attributed.")
        return [], {}
    if not run.control:
        more["notes"].append("The run has no real demos of the task, so behavior and steps were not looked into.")
        return [], {}
    real = with_objects_of(run.real, twin, run.task.slots, run.scene)
    sim = with_objects_of(run.sim, twin, run.task.slots)
    if min(len(real), len(sim)) < 2:
        return [], {}
    attribution = Attribution(run.policy, run.control, real, sim)
    steps = [attribution.steps(episode) for episode in episodes]
    more["attribution"] = summarize_steps(twin, episodes, steps, won)
    for side, own in (("real", real), ("sim", sim[:50])):
        tilts = [tilt for episode in own for _, tilt in grasp_tilts(twin, episode)]
        more["attribution"]["grasp_tilt_deg"][side] = np.median(tilts) if tilts else None
    return steps, {side: points[:, :2] for side, points in attribution.points.items()}
