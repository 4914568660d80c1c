"""Bring a twin up to date with the rollouts of a deployment."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from groundtrip.data.episode import OBJECTS, Episode
from groundtrip.data.grasps import copies_state
from groundtrip.sim.sensors.objects import XY
from groundtrip.sim.sensors.tracker import TrackerModel
from groundtrip.sim.twin import Twin
from groundtrip.world.fit import held_back
from groundtrip.world.objects.tracking import belt_velocities, fit_sensor, tracker_noise
from groundtrip.world.replay import predict, rmse_deg
from groundtrip.world.senses.fitting import refitted_senses
from groundtrip.world.senses.prediction import recorded_senses
from groundtrip.world.servos.lags import misfit, tracks_in
from groundtrip.world.servos.position_fit import fit_servos

SCORING_SHARE = 0.25  # Of the rollouts. No refit sees them.


def refit(twin: Twin, deployed: Sequence[Episode], earlier: Sequence[Episode], belt_changed: bool, seed: int) -> Twin:
    """`earlier` are recordings that still describe this world. A quarter of the rollouts is kept to score it."""
    test_places = held_back(len(deployed), SCORING_SHARE) if len(deployed) > 3 else set()
    train_split = [episode for place, episode in enumerate(deployed) if place not in test_places]
    test_split = [episode for place, episode in enumerate(deployed) if place in test_places]
    refitted = twin
    errors = dict.fromkeys(("twin", "stock", "filter", "before"))
    if not copies_state(deployed):
        if not twin.measured.servos_fitted:
            earlier = ()  # Their actions only copy their states.
        with threadpool_limits(1):
            refitted = fit_servos(twin.stock(), [*earlier, *train_split], seed, "Refitting", True)
        refitted = replace(refitted, table=twin.table)
        usual_error = misfit(refitted, tracks_in(refitted, train_split)).error
        refitted = refitted.with_measured(servos_fitted=True, usual_error=usual_error)
        if test_split:
            for name, model in {"twin": refitted, "before": twin, "stock": twin.stock()}.items():
                errors[name] = rmse_deg(predict(model, test_split), test_split, twin.robot.scored)
    if OBJECTS in deployed[0].extras:
        tracked = [episode for episode in (*earlier, *train_split) if OBJECTS in episode.extras]
        with_new_noise = twin.sensor and replace(twin.sensor, noise=tracker_noise(train_split))
        refitted = replace(refitted, sensor=fit_sensor(refitted, tracked) or with_new_noise)
    if senses := recorded_senses(twin, train_split):
        refitted = refitted_senses(refitted, train_split, senses)
    if twin.belt and belt_changed:  # Its direction is better known from before.
        speed = np.median(np.linalg.norm(belt_velocities(train_split, twin.fps), axis=1))
        refitted = replace(refitted, belt=replace(twin.belt, velocity=speed * twin.belt.axes[0]))
    held_out = [episode.index for episode in test_split]
    pair = {"before": twin, "twin": refitted}
    tracking = {name: _tracking_errors(model, test_split) for name, model in pair.items()}
    return refitted.with_report(example=None, rmse_deg=errors, tracking_errors=tracking, held_out_episodes=held_out)


def _tracking_errors(twin: Twin, episodes: Sequence[Episode]) -> dict[str, float]:
    """How far the twin's tracker and belt are from what those episodes show, where they show them."""
    if not episodes or OBJECTS not in episodes[0].extras:
        return {}
    known, errors = twin.sensor or TrackerModel(), {}
    if shown := fit_sensor(twin, episodes):
        places = np.concatenate([episode.extras[OBJECTS][:, XY] for episode in episodes])
        errors["tracker_mm"] = 1000 * np.linalg.norm(shown.reported(places) - known.reported(places), axis=1).mean()
        errors["tracker_latency_ms"] = 1000 * abs(shown.latency - known.latency)
    if twin.belt:
        misses = belt_velocities(episodes, twin.fps) - known.matrix @ twin.belt.velocity
        errors["belt_mm_s"] = 1000 * np.median(np.linalg.norm(misses, axis=1))
    return errors
