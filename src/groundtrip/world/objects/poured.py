"""What is poured from a cup: grains, fitted to the share that has left it against its tilt and time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np
from scipy.ndimage import gaussian_filter1d

from groundtrip.arrays import Array
from groundtrip.data.formats.tracks import Columns, Track
from groundtrip.errors import GroundtripError
from groundtrip.sim.grains import GRAINS, TIMESTEP, GrainMaterial, at_rest, filled_cup, settled
from groundtrip.world.objects import requirements
from groundtrip.world.objects.estimation import Prior, Search, Values

TILT, POURED = "tilt", "poured"
LOOK_S = 0.05
LUMPS_S = 0.15  # Grains leave in lumps, which are smoothed over this long.
NOISE = 0.02
LEAST_POURED = 0.1
CANNOT_SHOW = (
    f"{GRAINS} grains stand for the contents. They show when pouring begins and about how much leaves, in steps of "
    f"{100 / GRAINS:g}%. They cannot show a thin stream, drips, splashes, sloshing, foam, wetting or a thick liquid's "
    "slowness, nor whether a stream hits a narrow opening."
)


@dataclass(frozen=True, eq=False)
class Poured:
    diameter: float  # With `height`, inside the cup.
    height: float
    depth: float  # Of the contents, as each track begins.

    search = Search(rounds=4, nudge=0.3, tracks=4, scouts=14)

    @staticmethod
    def of(tracks: Sequence[Track], cup: Sequence[float] | None) -> "Poured":
        if cup is None:
            raise GroundtripError(
                "A pour needs its cup. Pass --cup DIAMETER,HEIGHT,DEPTH: its inside, and how deep it is filled."
            )
        if not (0.02 <= min(cup[:2]) <= max(cup[:2]) <= 0.5 and 0.1 * cup[1] <= cup[2] <= cup[1]):
            raise GroundtripError(
                "--cup takes meters: a diameter and a height from 0.02 to 0.5, "
                "and a depth from a tenth of the height to all of it."
            )
        poured = Poured(*cup)
        for track in tracks:
            poured.check(track)
            requirements.need_columns(track, [POURED], "poured")
            requirements.need_length(track, int(np.isfinite(track.columns[POURED]).sum()))
        if max(np.nanmax(track.columns[POURED]) for track in tracks) < LEAST_POURED:
            raise GroundtripError(
                f"Less than {LEAST_POURED:.0%} is poured in every track. "
                "Tilt farther, and give poured as a share of the contents."
            )
        return poured

    def check(self, track: Track) -> None:
        requirements.need_columns(track, [TILT], "poured")
        requirements.need_clock(track, "poured")
        if np.nanmax(np.abs(track.columns[TILT])) > 2 * np.pi:
            raise GroundtripError(f"The tilt of track {track.number} seems to be in degrees. Convert it to radians.")
        if np.nan_to_num(track[[POURED]]).max() > 1.2:
            raise GroundtripError(
                f"Track {track.number} has poured up to {np.nanmax(track[[POURED]]):.3g}. "
                "Give it as a share of the contents, from 0 to 1."
            )

    @property
    def priors(self) -> Mapping[str, Prior]:
        """Coarse grains heap up at the rim and leave late, so the twin's cup is tilted farther by a `lead`."""
        usual = GrainMaterial()
        return {
            "friction": Prior(usual.friction, 1.0),
            "rolling": Prior(usual.rolling, 1.0, "radii"),
            "depth": Prior(self.depth, 0.2, "m"),
            "lead": Prior(0.0, 0.3, "rad", linear=True),
        }

    def spec(self, values: Values) -> mujoco.MjSpec:
        material = GrainMaterial(values["friction"], values["rolling"])
        return filled_cup(self.diameter, self.height, values["depth"], GRAINS, material)

    def mjcf(self, values: Values) -> str:
        return str(at_rest(self.spec(values)).to_xml())

    def predict(self, values: Values, tracks: Sequence[Track]) -> list[Columns]:
        model, start = settled(self.spec(values))
        return [{POURED: self._pour(model, start.qpos, track, values["lead"])} for track in tracks]

    def _pour(self, model: mujoco.MjModel, qpos: Array, track: Track, lead: float) -> Array:
        """The cup stands still while gravity turns, which holds for a slow hand."""
        data, times = mujoco.MjData(model), np.arange(0, track.times[-1] + LOOK_S, LOOK_S)
        data.qpos[:] = qpos
        places, gone, shares = data.qpos.reshape(-1, 7)[:, :3], np.zeros(GRAINS, bool), []
        for [tilt] in np.abs(track.at([TILT], times)) + lead:
            gone |= np.hypot(places[:, 0], places[:, 1]) > 0.5 * self.diameter
            places[gone] = 1 + np.outer(np.flatnonzero(gone), [1, 0, 0])  # Apart, they cost nothing to simulate.
            data.qvel.reshape(-1, 6)[gone] = 0
            shares.append(gone.mean())
            model.opt.gravity = 9.81 * np.array([np.sin(tilt), 0, -np.cos(tilt)])
            mujoco.mj_step(model, data, round(LOOK_S / TIMESTEP))
        return np.interp(track.times, times, gaussian_filter1d(shares, LUMPS_S / LOOK_S, mode="nearest"))

    def misses(self, track: Track, predicted: Columns) -> Array:
        return np.asarray((predicted[POURED] - track[[POURED]][:, 0]) / NOISE)

    def errors(self, track: Track, predicted: Columns) -> dict[str, float]:
        misses = 100 * NOISE * np.abs(self.misses(track, predicted))
        return {"poured_percent": float(np.nanmean(misses))} if np.isfinite(misses[2:]).any() else {}

    def summary(self, tracks: Sequence[Track]) -> dict[str, Any]:
        return {"notes": [CANNOT_SHOW]}
