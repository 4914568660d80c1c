"""Write a log of the legged stand-in swinging its legs on a stand: python swings.py swings.csv"""

import sys

import numpy as np

import groundtrip as gt

recording = gt.legged_stand_in(seed=0).record(episodes=3, seconds=8)
rows = [
    np.column_stack([np.full(len(one), one.index), np.arange(len(one)) / recording.fps, one.action, one.state])
    for one in recording.episodes
]
header = ["episode", "t", *(f"{kind}.{joint}" for kind in ("cmd", "pos") for joint in recording.names)]
np.savetxt(sys.argv[1], np.vstack(rows), "%.6g", ",", header=",".join(header), comments="")
