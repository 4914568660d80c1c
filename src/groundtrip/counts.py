"""The most work that one command takes on. These are checked before anything is read or imported."""

from groundtrip.errors import GroundtripError

MOST = {
    "--count": 1_000_000,
    "--budget": 10_000_000,
    "--steps": 10_000_000,
    "--rounds": 100_000,
    "--trials": 10_000,
    "--twin-trials": 10_000,
    "--demos": 1_000,
}


def check_count(flag: str, count: int | None) -> None:
    """None stands for the flag's default."""
    if count is not None and count < 1:
        raise GroundtripError(f"{flag} must be at least 1.")
    if count is not None and count > MOST[flag]:
        raise GroundtripError(f"{flag} is {count:,}, past the limit of {MOST[flag]:,}. Give a smaller number.")
