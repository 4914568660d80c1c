"""Planted gaps between a twin and a deployment, and the checks that find them."""

from dataclasses import replace

import numpy as np
import pytest

import groundtrip as gt
from groundtrip.behavior.follower import Follower
from groundtrip.diagnose.checks import Check
from groundtrip.diagnose.coverage import collection_plan, coverage_check
from groundtrip.diagnose.gaps import motion_checks, tracker_checks
from groundtrip.diagnose.reenact import Reenactment
from groundtrip.diagnose.verdict import verdict
from groundtrip.standin.belt import BeltStandIn, draw_belt
from groundtrip.standin.hidden import draw_hidden
from groundtrip.standin.recorder import record_demos
from groundtrip.tasks.carry.conveyor import Conveyor


@pytest.mark.parametrize(
    ("arm", "belt", "check"),
    [
        ({}, {}, None),
        ({"latency": 0.1}, {}, "loop latency"),
        ({"stiffness": draw_hidden(1).stiffness / [1, 2, 1, 1, 1, 1]}, {}, "servos"),
        ({}, {"speed": 0.05}, "belt"),
        ({}, {"latency": 0.2}, "tracker latency"),
        ({}, {"offset": draw_belt(1).offset + np.array([0.008, 0.008])}, "tracker offset"),
    ],
)
def test_a_planted_gap_fires_its_own_check(lab, fitted, arm, belt, check):
    deployed = fitted.episodes_of(
        record_demos(BeltStandIn(replace(draw_hidden(1), **arm), replace(draw_belt(1), **belt)), 5, 9)
    )
    checks = [
        *motion_checks(fitted, deployed, fitted.episodes_of(gt.read(lab / "my-dataset"))),
        *tracker_checks(fitted, deployed),
    ]
    assert [one.name for one in checks if one.fires] == ([check] if check else [])


def test_failures_beyond_the_demos_give_a_plan(fitted):
    shown = np.random.default_rng(0).uniform([0.2, 0, 0.02, 0], [0.25, 0.05, 0.03, 0], (100, 4))
    far = np.arange(20) < 8
    tried = shown[:20] + np.outer(far, [0.08, 0, 0, 0])
    assert coverage_check(tried, shown, far).fires
    assert not coverage_check(tried, shown, np.ones(20, bool)).fires
    assert all(group["x_m"][0] > 0.26 for group in collection_plan(fitted, tried, far)["groups"][:-1])


def test_fingers_that_sink_into_the_object_are_flagged(lab, fitted):
    class Soft(Conveyor):
        def build(self, spec):
            super().build(spec)
            spec.geom("item0").solimp[:2], spec.geom("item0").solref = 0.5, [0.03, 1]

    task, planner = gt.Scene.load(lab / "out/scene").task(fitted), gt.Planner(fitted)
    scenarios = [task.draw(np.random.default_rng(0), 0.0)]
    follower = Follower(fitted, planner, [planner.plan(scenarios[0], np.random.default_rng(0))])
    for own, sinks in ((task, False), (Soft(**vars(task)), True)):
        again = Reenactment(fitted, own, follower, scenarios)
        nominal = again.run(labels=True)
        assert nominal[0].outcome.success
        assert any("sink" in flag for flag in again.exploits(nominal)) == sinks


def test_another_policys_rollouts_are_refused(lab, refusal):
    assert "another policy" in refusal("diagnose", lab / "out", "--rollouts", lab / "trials-rollouts/policy_real_only")


def test_unmodeled_is_only_what_is_left():
    fine, gap, late = Check("servos", "dynamics", 0.3, ""), Check("", "unmodeled", 4, ""), Check("", "timing", 2, "")
    for checks, rollouts, causes in (
        ([fine], 30, ["none"]),
        ([fine, gap], 30, ["unmodeled"]),
        ([fine, gap, late], 30, ["timing"]),
        ([fine], 2, ["insufficient_evidence"]),
    ):
        assert verdict(checks, rollouts, 0)["causes"] == causes
