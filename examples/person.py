"""Write head-worn videos of a synthetic person who moves a cube beside a sheet of A4.

python examples/person.py clips
groundtrip run clips --robot so101 --out out
"""

import sys
from pathlib import Path

import groundtrip as gt
from groundtrip.standin.headcam import draw_room, film_person

folder = Path(sys.argv[1] if sys.argv[1:] else "clips")
folder.mkdir(parents=True)
for number in range(3):
    film_person(gt.stand_in(), draw_room(0), number, folder / f"take-{number}.mp4", repetitions=2)
