"""An object that was fitted to tracks: what it predicts, and its folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from groundtrip import storage
from groundtrip.data.formats.tracks import Columns, Track
from groundtrip.stats.bands import Band
from groundtrip.world.objects.cloth import Cloth
from groundtrip.world.objects.estimation import Estimate, Physics
from groundtrip.world.objects.flexes import Flexible
from groundtrip.world.objects.jointed import Jointed
from groundtrip.world.objects.poured import Poured
from groundtrip.world.objects.pushed import Pushed
from groundtrip.world.objects.residual import Residual
from groundtrip.world.objects.rope import Rope
from groundtrip.world.objects.toss_tracks import Tossed

KINDS: Mapping[str, type[Physics]] = {
    "jointed": Jointed,
    "pushed": Pushed,
    "tossed": Tossed,
    "rope": Rope,
    "cloth": Cloth,
    "poured": Poured,
}
MODEL, RESIDUAL, REPORT = "object.xml", "residual.safetensors", "report.html"


@dataclass(frozen=True, eq=False)
class FittedObject:
    """An object whose parameters were fitted to its tracks."""

    physics: Physics
    estimate: Estimate
    residual: Residual | None = None
    record: Mapping[str, Any] = field(default_factory=dict)

    @property
    def kind(self) -> str:
        return next(name for name, kind in KINDS.items() if isinstance(self.physics, kind))

    def predict(self, tracks: Sequence[Track]) -> list[Columns]:
        """From each track's first rows and its driven columns. A handle's track may also show its own frame."""
        for track in tracks:
            self.physics.check(track)
        predictions = self.physics.predict(self.estimate.values, tracks)
        if self.residual is None or not isinstance(self.physics, Flexible):
            return predictions
        return [self.residual.corrected(self.physics, *pair) for pair in zip(tracks, predictions, strict=True)]

    def score(self, tracks: Sequence[Track], predictions: Sequence[Columns] | None = None) -> dict[str, float]:
        """Means over the tracks, by names that end in their units. An error that no track measures is left out."""
        pairs = zip(tracks, predictions or self.predict(tracks), strict=True)
        errors = [self.physics.errors(*pair) for pair in pairs]
        names = dict.fromkeys(name for own in errors for name in own)
        return {name: float(np.mean([own[name] for own in errors if name in own])) for name in names}

    @property
    def force_band(self) -> Band | None:
        """Around each axis of a pushed object's force, if its tracks had one."""
        return storage.decode(self.record["force_band"], Band) if "force_band" in self.record else None

    def unfitted(self) -> "FittedObject":
        return replace(self, estimate=Estimate.unfitted(self.physics.priors), residual=None)

    def save(self, folder: Path | str, report: str | None = None) -> None:
        from safetensors.numpy import save_file

        with storage.new_folder(Path(folder), "object") as (staged, manifest):
            (staged / MODEL).write_text(self.physics.mjcf(self.estimate.values), encoding="utf-8")
            if report:
                (staged / REPORT).write_text(report, encoding="utf-8")
            manifest["record"] = self.record
            if self.estimate.priors:
                spread = {"scores": self.estimate.scores, "covariance": self.estimate.covariance}
                manifest["fit"] = {"kind": self.kind, "physics": self.physics, "priors": self.estimate.priors, **spread}
            if self.residual:
                save_file({"weights": np.ascontiguousarray(self.residual.weights)}, staged / RESIDUAL)
                manifest["largest_residual"] = self.residual.largest

    @staticmethod
    def load(folder: Path | str) -> "FittedObject":
        folder = Path(folder)
        with storage.opened(folder, "object") as stored:
            if "fit" not in stored:
                tossed = Tossed((folder / MODEL).read_text(encoding="utf-8"))
                return FittedObject(tossed, Estimate.unfitted({}), record=stored["record"])
            residual = None
            if "largest_residual" in stored:
                weights = storage.read_arrays(folder / RESIDUAL, "object")["weights"]
                residual = Residual(weights, float(stored["largest_residual"]))
            return replace(FittedObject.of_fit(stored["fit"]), residual=residual, record=stored["record"])

    @staticmethod
    def of_fit(fit: Mapping[str, Any]) -> "FittedObject":
        """From that table of its manifest, which a task keeps with its entity."""
        physics, estimate = storage.decode(fit["physics"], KINDS[fit["kind"]]), storage.decode(fit, Estimate)
        count = len(physics.priors)
        whole = estimate.scores.shape == (count,) and estimate.covariance.shape == (count, count)
        storage.require(whole and estimate.priors.keys() == physics.priors.keys(), "its parameters are incomplete")
        return FittedObject(physics, estimate)
