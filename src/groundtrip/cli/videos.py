"""What commands do with videos of a person."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from groundtrip.cli.options import Json, flag
from groundtrip.cli.output import show
from groundtrip.errors import GroundtripError

if TYPE_CHECKING:
    from groundtrip.reconstruct.video.watching import Filmed

RECORDED = (".csv", ".tsv", ".parquet", ".h5", ".hdf5", ".bag", ".mcap", ".db3")
Source = Annotated[
    Path, flag("A LeRobot dataset or its Hugging Face id; logs, ROS bags or HDF5 files; or a video of a person.")
]
MoreVideos = Annotated[Path, flag("Further videos of a person, or folders of them.")]


@Parameter(name="*", group="Videos of a person")
@dataclass(frozen=True, kw_only=True)
class Watching:
    size: Annotated[
        float | None, flag("The width of the first object moved, in meters. A sheet of paper in view can stand for it.")
    ] = None
    landmarks: Annotated[
        tuple[Path, ...], flag("For each video, a table of tracked fingertips.", consume_multiple=True)
    ] = ()

    def split(self, *paths: Path) -> tuple[Path | None, "Filmed | None"]:
        """The dataset among the paths, and the videos."""
        found = {path: _videos_at(path) for path in paths}
        datasets = [path for path, videos in found.items() if not videos]
        if len(datasets) > 1:
            raise GroundtripError(
                f"{datasets[1]} is no video, and only one dataset can be given. Pass MP4, MOV, MKV, WebM or AVI files."
            )
        if not (videos := [video for own in found.values() for video in own]):
            if self != Watching():
                raise GroundtripError(f"--size and --landmarks are for videos, and {paths[0]} is none. Leave them out.")
            return datasets[0], None
        from groundtrip.reconstruct.video.watching import Filmed

        return next(iter(datasets), None), Filmed(videos, self.size, self.landmarks)

    def videos_alone(self, *paths: Path) -> "Filmed | None":
        dataset, filmed = self.split(*paths)
        if dataset and filmed:
            raise GroundtripError(f"Only run takes a dataset together with videos. Leave out {dataset}, or the videos.")
        return filmed


def _videos_at(path: Path) -> Sequence[Path]:
    """Of a folder, only if nothing in it belongs to a dataset. take-2 comes before take-10."""
    from groundtrip.data.formats.phone import is_video

    files = [file for file in path.iterdir() if file.name[0] != "."] if path.is_dir() else [path]
    if any(file.name == "meta" or file.suffix.lower() in RECORDED for file in files):
        return ()
    return sorted(filter(is_video, files), key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), file.name))


def board(*, out: Annotated[Path, flag("The PDF file.")] = Path("board.pdf"), json: Json = False) -> None:
    """Write a board to print, which gives a video its scale on any table."""
    from groundtrip.reconstruct.video.sheets import SQUARE, save_board

    save_board(out)
    line = f"Print {out} at 100%, in landscape, and check that a square is {1000 * SQUARE:.0f} mm wide."
    show({"board": out, "square_m": SQUARE}, json, lambda _: [line])


COMMANDS = (board,)
