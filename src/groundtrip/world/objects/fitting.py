"""Fit an object of any kind to its tracks, and score a fit that did not see some of them."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from groundtrip import storage
from groundtrip.arrays import stream, thinned
from groundtrip.data.formats.tracks import Track
from groundtrip.errors import GroundtripError
from groundtrip.stats.bands import Band
from groundtrip.world.fit import FitSettings, held_back
from groundtrip.world.objects.cloth import Cloth
from groundtrip.world.objects.estimation import Estimate, Fittable, estimate
from groundtrip.world.objects.fitted import KINDS, FittedObject
from groundtrip.world.objects.flexes import Flexible
from groundtrip.world.objects.jointed import Jointed
from groundtrip.world.objects.poured import Poured
from groundtrip.world.objects.pushed import Pushed
from groundtrip.world.objects.residual import learn_residual
from groundtrip.world.objects.rope import Rope
from groundtrip.world.objects.toss_tracks import Tossed, tosses
from groundtrip.world.objects.tossed import fit_object

NO_BETTER = "The fit is hardly better than the default values. If its error is large, check the units and the frame."
_USED_BY = {
    "model": ("pushed", "tossed"),
    "mass": ("pushed", "rope", "cloth"),
    "held": ("rope", "cloth"),
    "cup": ("poured",),
}


@dataclass(frozen=True)
class ObjectSettings:
    """Settings of `fit_tracks`."""

    kind: str
    model: Path | None = None  # The shape of what is pushed or tossed.
    mass: float | None = None
    held: tuple[int, ...] | None = None  # The markers of a rope or a cloth that hands move.
    cup: tuple[float, ...] | None = None  # Its inner diameter and height, and the depth of its contents.
    hold_out: float = 0.25
    seed: int = 0

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise GroundtripError(f"There is no kind of object {self.kind!r:.40}. Choose from {', '.join(KINDS)}.")
        for name, kinds in _USED_BY.items():
            if getattr(self, name) is not None and self.kind not in kinds:
                raise GroundtripError(f"--{name} is for --kind {' or '.join(kinds)}. Leave it out.")
        if self.model is None and self.kind in _USED_BY["model"]:
            raise GroundtripError(f"A {self.kind} object needs its shape. Pass --model with its MJCF or URDF.")
        if self.mass is not None and not 1e-4 <= self.mass <= 50:
            raise GroundtripError(f"--mass is in kilograms, from 0.0001 to 50, not {self.mass:g}.")
        if not 0 <= self.hold_out < 1:
            raise GroundtripError(f"--hold-out is a share of the tracks, from 0 to under 1, not {self.hold_out:g}.")

    @property
    def shape(self) -> Path:
        assert self.model is not None
        return Path(self.model)


_MEASURE: Mapping[str, Callable[[Sequence[Track], ObjectSettings], Fittable]] = {
    "jointed": lambda tracks, _: Jointed.of(tracks),
    "pushed": lambda tracks, given: Pushed.of(tracks, given.shape, given.mass),
    "rope": lambda tracks, given: Rope.of(tracks, given.held, given.mass),
    "cloth": lambda tracks, given: Cloth.of(tracks, given.held, given.mass),
    "poured": lambda tracks, given: Poured.of(tracks, given.cup),
}


def fit_tracks(tracks: Sequence[Track], settings: ObjectSettings, *, executor: Executor | None = None) -> FittedObject:
    """Its `record` has the errors and the parameters. With one track, nothing can be held out."""
    if not tracks:
        raise GroundtripError("There are no tracks to fit. Pass at least one.")
    if settings.kind == "tossed":
        return _fit_tosses(tracks, settings, executor)
    physics = _MEASURE[settings.kind](tracks, settings)
    back = held_back(len(tracks), settings.hold_out) if settings.hold_out else set()
    seen, unseen = ([track for k, track in enumerate(tracks) if (k in back) == side] for side in (False, True))
    trial = _fitted(_measured_on(seen, settings) or physics, seen, settings, None, executor)
    errors = _errors(trial, unseen or seen)
    final = _fitted(physics, tracks, settings, trial.estimate, executor) if unseen else trial
    record = {"parameters": final.estimate.rows(), "residual": final.residual is not None, **physics.summary(tracks)}
    if isinstance(physics, Pushed):  # By the fit that did not see them all, so that the band holds for new pushes.
        sizes, misses = physics.forces(tracks, trial.predict(tracks))
        record |= {"force_band": Band.of(sizes, misses, len(tracks))} if len(sizes) else {}
    if _is_no_better(errors):
        record["notes"].append(NO_BETTER)
    return _recorded(final, tracks, [track.number for track in unseen], {"errors": errors, **record})


def _measured_on(seen: Sequence[Track], settings: ObjectSettings) -> Fittable | None:
    """None where all of the motion is in the held-out tracks. All tracks have passed the other checks."""
    try:
        return _MEASURE[settings.kind](seen, settings)
    except GroundtripError:
        return None


def _fitted(
    physics: Fittable,
    tracks: Sequence[Track],
    settings: ObjectSettings,
    start: Estimate | None,
    executor: Executor | None,
) -> FittedObject:
    start = start if start and start.priors.keys() == physics.priors.keys() else None
    searched = thinned(tracks, physics.search.tracks)
    fitted = FittedObject(physics, estimate(physics, searched, start, stream(settings.seed, "object"), executor))
    if isinstance(physics, Flexible):
        return replace(fitted, residual=learn_residual(physics, tracks, fitted.predict(tracks)))
    return fitted


def _errors(fitted: FittedObject, tracks: Sequence[Track]) -> dict[str, dict[str, float]]:
    bare = {"physics": replace(fitted, residual=None)} if fitted.residual else {}
    return {name: one.score(tracks) for name, one in {"twin": fitted, **bare, "stock": fitted.unfitted()}.items()}


def _is_no_better(errors: Mapping[str, Mapping[str, float]]) -> bool:
    """A handle's path does not depend on the parameters."""
    names = errors["twin"].keys() - {"path_mm"}
    return bool(names) and all(errors["twin"][name] > 0.9 * errors["stock"][name] for name in names)


def _fit_tosses(tracks: Sequence[Track], settings: ObjectSettings, executor: Executor | None) -> FittedObject:
    poses = tosses(tracks)
    twin = fit_object(poses, settings.shape, FitSettings(settings.hold_out, seed=settings.seed), executor=executor)
    back = sorted(held_back(len(tracks), settings.hold_out)) if settings.hold_out else []
    record = {**twin.record, "errors": twin.record["errors"] or {"twin": twin.score(poses)}}
    fitted = FittedObject(Tossed(twin.xml), Estimate.unfitted({}))
    return _recorded(fitted, tracks, [tracks[k].number for k in back], record)


def _recorded(
    fitted: FittedObject, tracks: Sequence[Track], held_out: Sequence[int], found: Mapping[str, Any]
) -> FittedObject:
    [(name, error), *_] = found["errors"]["twin"].items()
    record = {"kind": fitted.kind, "tracks": len(tracks), "held_out": held_out, "error": error, "error_name": name}
    return replace(fitted, record=storage.plain({**record, "notes": [], **found, "saw": [t.digest for t in tracks]}))
