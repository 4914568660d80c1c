"""Compare the styles of two recordings, in one robot's angles."""

from pathlib import Path
from typing import Any

from groundtrip import storage
from groundtrip.data.episode import Recording
from groundtrip.diagnose.style import compare_styles
from groundtrip.sim.twin import Twin
from groundtrip.workflows.inspection import twin_of
from groundtrip.workflows.videos.demos import account_in


def style(
    a: Recording, b: Recording, *, twin: Twin | None = None, model: Path | None = None, seed: int = 0
) -> dict[str, Any]:
    """How `a` and `b` move, and whether a classifier can tell them apart.

    The reference score is of one half of the recorded set against its other half: `b`'s, unless only `a` is recorded.
    """
    twin = twin or twin_of([a, b], model)
    sides = [twin.episodes_of(recording) for recording in (a, b)]
    reference = "a" if b.origin == "twin" and a.origin != "twin" else "b"
    found = compare_styles(twin, sides[0], sides[1], sides["ab".index(reference)], seed)
    if stored := account_in(Path(a.path)) or account_in(Path(b.path)):
        found["kept_from_video"] = stored["account"]["kept"]
    return storage.plain({**found, "reference": reference, "origins": {"a": a.origin, "b": b.origin}})
