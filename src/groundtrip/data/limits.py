"""How large an input may be. Each limit is checked before the input is unpacked."""

from pathlib import Path

import pyarrow.parquet as pq

from groundtrip.errors import GroundtripError

MOST_VALUES = 100_000_000  # Numbers read from one recording: 60 hours of one arm at 30 Hz.
MOST_CHANNELS = 256
MOST_TEXT_BYTES = 256 * 2**20
MOST_UNPACKED_BYTES = 2 * 2**30
MOST_META_BYTES = 16 * 2**20


class SizeBudget:
    """Counts the numbers that one recording's files declare."""

    def __init__(self) -> None:
        self._left = MOST_VALUES

    def spend(self, path: Path, values: int) -> None:
        self._left -= values
        if self._left < 0:
            raise GroundtripError(
                f"With {path} the recording passes the limit of {MOST_VALUES:,} numbers. Split it, and pass a part."
            )

    def parquet(self, path: Path, file: pq.ParquetFile, columns: list[str] | None = None, weight: int = 1) -> None:
        """`weight` counts each value as several, where it will become a Python object."""
        facts, unpacked = file.metadata, 0
        wanted = [k for k in range(facts.num_columns) if not columns or any(
            (facts.schema.column(k).path + ".").startswith(f"{name}.") for name in columns
        )]  # fmt: skip
        for group in map(facts.row_group, range(facts.num_row_groups)):
            self.spend(path, weight * sum(group.column(k).num_values for k in wanted))
            unpacked += sum(group.column(k).total_uncompressed_size for k in wanted)
        if unpacked > MOST_UNPACKED_BYTES:
            raise GroundtripError(f"{path} unpacks to more than the limit of 2 GB. Split it into smaller files.")


def check_size(path: Path, most: int) -> None:
    if path.is_file() and path.stat().st_size > most:
        raise GroundtripError(
            f"{path} is larger than the limit of {most >> 20} MB. Split it, or check that it is the right file."
        )
