"""Photograph a stand-in's cluttered bench, and record demos there with a wrist camera.

python examples/bench.py photos
groundtrip scan photos --bench --out bench
groundtrip fit photos-demos --scan bench --out twin
"""

import sys
from pathlib import Path

from groundtrip.standin.recorder import record_dataset
from groundtrip.standin.room import photograph
from groundtrip.workflows.rigs import room_stand_in

folder, rig = Path(sys.argv[1] if sys.argv[1:] else "photos"), room_stand_in()
photograph(rig, folder, 0)
record_dataset(rig, 5, 0, folder.with_name(f"{folder.name}-demos"), with_camera=True)
