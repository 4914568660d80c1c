"""Each way of co-training learns."""

from dataclasses import replace

import numpy as np
import pytest

import groundtrip as gt
from groundtrip.data.episode import OBJECTS, STATE
from groundtrip.policy.train import action_error


@pytest.mark.parametrize("recipe", [{"domain_label": True, "alignment": 0.1}, {"fine_tune": 0.3}, {"head": "flow"}])
def test_each_recipe_learns_and_is_stored(lab, tmp_path, recipe):
    real, sim = gt.read(lab / "my-dataset", hold_out="episode=5"), [gt.read(lab / "out/sim")]
    fresh, taught = (gt.train(real, sim, gt.Training(steps=steps, width=64, **recipe)) for steps in (4, 400))
    assert taught.record["held_out"]["action_error_deg"] < 0.9 * fresh.record["held_out"]["action_error_deg"]
    taught.save(tmp_path / "p")
    seen = {STATE: gt.Twin.load(lab / "out").home[None], OBJECTS: real.episodes[0].extras[OBJECTS][:1]}
    assert np.array_equal(gt.ChunkPolicy.load(tmp_path / "p").act(seen), taught.act(seen))


def test_shampoo_fits_held_out_demos_in_far_fewer_steps(lab):
    real, sim = gt.read(lab / "my-dataset", hold_out="episode=5"), [gt.read(lab / "out/sim")]
    held_out = gt.Twin.load(lab / "out").episodes_of(sim[0])[-2:]
    seen = [replace(sim[0], episodes=sim[0].episodes[:-2])]
    adamw, shampoo = (
        action_error(gt.train(real, seen, gt.Training(steps=steps, width=64, optimizer=optimizer)), held_out)
        for optimizer, steps in (("adamw", 400), ("shampoo", 200))
    )
    assert shampoo < adamw
