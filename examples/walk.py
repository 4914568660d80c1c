"""Fit the legs of the legged stand-in, learn a gait in that twin, and try it on the stand-in: python walk.py OUT."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import groundtrip as gt

out = Path(sys.argv[1])
robot = gt.legged_stand_in(seed=0)

twin = gt.fit(robot.record())
twin.save(out / "twin")

standing = twin.on_its_feet()
with ThreadPoolExecutor(2) as executor:
    gt.reinforce(standing, gt.Walk(standing.robot), out / "gait", executor=executor)

trials = gt.evaluate_policies({"gait": gt.Gait.load(out / "gait")}, lambda: robot, robot.task, gt.Evaluation(50))
print(trials.summary()["policies"]["gait"])
