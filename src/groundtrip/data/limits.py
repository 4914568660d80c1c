"""How large an input may be. Each limit is checked before the input is unpacked."""

from pathlib import Path

import pyarrow.parquet as pq

from groundtrip.errors import GroundtripError

MOST_VALUES = 100_000_000  # Numbers read from one recording: 60 hours of one arm at 30 Hz.
MOST_CHANNELS = 256
MOST_FEATURE_WIDTH = 4096  # Numbers a frame, in a feature other than the commands and positions.
MOST_PIXELS = 4096 * 4096
MOST_TEXT_BYTES = 256 * 2**20
MOST_UNPACKED_BYTES = 2 * 2**30
MOST_META_BYTES = 16 * 2**20


class OverLimit(GroundtripError):
    """An input is past a stated limit. Unlike damage to one file, that stops the reading."""


class SizeBudget:
    """Counts the numbers that one recording's files declare."""

    def __init__(self) -> None:
        self._left = MOST_VALUES

    def spend(self, path: Path, values: int) -> None:
        self._left -= values
        if self._left < 0:
            raise OverLimit(
                f"With {path} the recording passes the limit of {MOST_VALUES:,} numbers. Split it, and pass a part."
            )

    def afford(self, values: int) -> bool:
        """Spend on something that the recording can do without, if there is room for it."""
        if values > self._left:
            return False
        self._left -= values
        return True

    def parquet(self, path: Path, file: pq.ParquetFile, columns: list[str] | None = None, weight: int = 1) -> None:
        """`weight` counts each value as several, where it will become a Python object."""
        values, unpacked_bytes = parquet_size(file, columns)
        self.spend(path, weight * values)
        if unpacked_bytes > MOST_UNPACKED_BYTES:
            raise OverLimit(f"{path} unpacks to more than the limit of 2 GB. Split it into smaller files.")


def parquet_size(file: pq.ParquetFile, columns: list[str] | None = None) -> tuple[int, int]:
    """The values and the unpacked bytes that the footer declares for some columns, or for all."""
    footer = file.metadata
    names = file.schema_arrow.names
    leaves = []
    for leaf in range(footer.num_columns):
        path = footer.schema.column(leaf).path
        owner = max((name for name in names if f"{path}.".startswith(f"{name}.")), key=len, default=path)
        if not columns or owner in columns:
            leaves.append(leaf)
    groups = map(footer.row_group, range(footer.num_row_groups))
    chunks = [group.column(leaf) for group in groups for leaf in leaves]
    return sum(chunk.num_values for chunk in chunks), sum(chunk.total_uncompressed_size for chunk in chunks)


def check_channels(count: int) -> None:
    if count > MOST_CHANNELS:
        raise OverLimit(f"The recording has {count} channels, and the limit is {MOST_CHANNELS}. Name fewer columns.")


def check_picture(camera: str, width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise OverLimit(
            f"The pictures of {camera} are {width}x{height}, past the limit of {MOST_PIXELS:,} pixels (4096x4096). "
            "Scale them down, or pass --no-cameras."
        )


def check_size(path: Path, most: int) -> None:
    if path.is_file() and path.stat().st_size > most:
        raise OverLimit(
            f"{path} is larger than the limit of {most >> 20} MB. Split it, or check that it is the right file."
        )
