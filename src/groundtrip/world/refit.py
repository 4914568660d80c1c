"""Bring a twin up to date with the rollouts of a deployment."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from groundtrip import storage
from groundtrip.data.episode import OBJECTS, Episode
from groundtrip.data.grasps import copies_state
from groundtrip.sim.twin import Twin
from groundtrip.world.fit import held_back
from groundtrip.world.objects.tracking import belt_velocities, fit_sensor, tracker_noise
from groundtrip.world.replay import predict, rmse_deg
from groundtrip.world.servos.lags import misfit, tracks_in
from groundtrip.world.servos.position_fit import fit_servos


def refit(twin: Twin, deployed: Sequence[Episode], earlier: Sequence[Episode], belt_changed: bool, seed: int) -> Twin:
    """`earlier` are recordings that still describe this world. A quarter of the rollouts is kept to score it."""
    back = held_back(len(deployed), 0.25) if len(deployed) > 3 else set()
    seen, unseen = ([e for k, e in enumerate(deployed) if (k in back) == side] for side in (False, True))
    new = twin
    record: dict[str, Any] = {"example": None, "rmse_deg": dict.fromkeys(("twin", "stock", "filter", "before"))}
    if not copies_state(deployed):
        earlier, record["servos_fitted"] = earlier if twin.record["servos_fitted"] else (), True
        with threadpool_limits(1):
            new = replace(fit_servos(twin.stock(), [*earlier, *seen], seed, "Refitting", True), table=twin.table)
        record["usual_error"] = misfit(new, tracks_in(new, seen)).error
        for name, model in {"twin": new, "before": twin, "stock": twin.stock()}.items() if unseen else ():
            record["rmse_deg"][name] = rmse_deg(predict(model, unseen), unseen, twin.robot.scored)
    if OBJECTS in deployed[0].extras:
        tracked = [episode for episode in (*earlier, *deployed) if OBJECTS in episode.extras]
        noisy = twin.sensor and replace(twin.sensor, noise=tracker_noise(deployed))
        new = replace(new, sensor=fit_sensor(new, tracked) or noisy)
    if twin.belt and belt_changed:  # Its direction is better known from before.
        speed = np.median(np.linalg.norm(belt_velocities(deployed, twin.fps), axis=1))
        new = replace(new, belt=replace(twin.belt, velocity=speed * twin.belt.axes[0]))
    return replace(new, record=storage.plain({**new.record, **record, "held_out_episodes": [e.index for e in unseen]}))
