"""Everything that a study makes for one world. Each thing is stored under what it depends on, and made once."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from groundtrip import storage
from groundtrip.behavior.generate import Generation
from groundtrip.behavior.videos import Videos
from groundtrip.data.episode import Recording
from groundtrip.data.formats.lerobot.reader import read_lerobot
from groundtrip.diagnose.style import describe
from groundtrip.diagnose.two_sample import auc
from groundtrip.errors import GroundtripError
from groundtrip.evaluate.trials import Evaluation, evaluate_policies
from groundtrip.reconstruct.replay import reconstruct_scene
from groundtrip.reconstruct.scene import Scene
from groundtrip.sim.render.views import View
from groundtrip.sim.twin import Twin
from groundtrip.standin.belt import LIGHT, SHIFTS
from groundtrip.standin.camera import NAME
from groundtrip.standin.recorder import record_dataset
from groundtrip.workflows.generation import generate_demos
from groundtrip.workflows.rigs import conveyor_stand_in
from groundtrip.workflows.study.design import Cell, Study
from groundtrip.workflows.training import choose_real_share, train
from groundtrip.world.fit import FitSettings, fit, ungrounded

STYLE_TRIALS = 30
REVISION = (
    1  # Raise it with any change to the stand-in, the fit, generation or training, so that no old cell is reused.
)


@dataclass(frozen=True)
class StudyCache:
    """Only `record`, the tape measure and `trial` touch the stand-in."""

    root: Path
    study: Study
    seed: int
    recorded: int  # The most real demos that any cell uses. Each cell takes the first ones.

    def _path(self, kind: str, *inputs: Any) -> Path:
        key = storage.key_of(REVISION, self.study.pixels, *inputs)[:12]
        return self.root / f"world-{self.seed}" / f"{kind}-{key}"

    def record(self) -> Path:
        if not (path := self._path("real", self.recorded)).exists():
            with storage.new_folder(path, "dataset") as (staged, manifest):
                manifest |= record_dataset(
                    conveyor_stand_in(self.seed), self.recorded, self.seed, staged, self.study.pixels
                )
        return path

    def real(self, cell: Cell) -> Recording:
        return read_lerobot(self.record()).only_episodes(range(cell.real))

    def ground(self, cell: Cell) -> Path:
        """A twin, with the scene reconstructed in it."""
        if not (path := self._path("twin", cell.real, cell.grounded)).exists():
            real = self.real(cell)
            twin = fit(real, settings=FitSettings(hold_out=0)) if cell.grounded else self._first_attempt(real)
            if self.study.pixels and not twin.views:
                raise GroundtripError(
                    f"The camera of world {self.seed} could not be found. Choose another --world-seed."
                )
            with storage.new_folder(path, "study") as (staged, manifest):
                twin.save(staged / "twin")
                manifest["scene"] = reconstruct_scene(real, twin)
        return path

    def _first_attempt(self, real: Recording) -> Twin:
        rig = conveyor_stand_in(self.seed)
        layout, height = rig.tape_measure()
        views = (View(NAME, rig.measured_camera(), (0,)),) if self.study.pixels else ()
        return replace(ungrounded(real), belt=layout, table=height, views=views)

    def _world(self, cell: Cell) -> tuple[Twin, Scene]:
        with storage.opened(path := self.ground(cell), "study") as stored:
            return Twin.load(path / "twin"), Scene.from_json(stored["scene"])

    def generate(self, cell: Cell) -> Path:
        if not (path := self._path("sim", cell.real, cell.sim, cell.grounded, cell.behavior, cell.width)).exists():
            (twin, scene), settings = self._world(cell), Generation(cell.sim, budget=20 * cell.sim, width=cell.width)
            choices = (cell.behavior, settings, Videos(), cell.grounded, None)
            restyling = generate_demos(self.real(cell), twin, scene.task(twin), scene, path, *choices)["restyling"]
            storage.write_json(path.with_suffix(".json"), restyling)
        return path

    def share(self, cell: Cell) -> dict[str, Any]:
        """Chosen once for a sim dataset, with the usual recipe."""
        if cell.real_share is not None:
            return {"real_share": cell.real_share}
        training = self.study.training(cell := replace(cell, recipe=None), 0)
        if not (path := self._path("share", cell, training).with_suffix(".json")).exists():
            (twin, scene), sim = self._world(cell), read_lerobot(self.generate(cell))
            storage.write_json(path, choose_real_share(self.real(cell), [sim], training, twin, scene.task(twin)))
        return storage.read_json(path)

    def trial(self, cell: Cell, seed: int) -> dict[str, Any]:
        """Train the cell's policy, and try it on the stand-in. All cells of a world get the same scenarios."""
        training = replace(
            self.study.training(cell, seed), real_share=self.share(cell)["real_share"], choose_share=False
        )
        inputs = (replace(cell, real_share=None, recipe=None), training, self.study.trials)
        if (path := self._path("cell", *inputs).with_suffix(".json")).exists():
            return storage.read_json(path)
        real, sims = self.real(cell), [read_lerobot(self.generate(cell))] if cell.sim else []
        policy = train(real if training.real_share else None, sims, training)
        make_rig, shifts = partial(conveyor_stand_in, self.seed), (*SHIFTS, LIGHT) if self.study.pixels else SHIFTS
        task, settings = replace(make_rig().trials, shifts=shifts), Evaluation(self.study.trials, seed=self.seed)
        done = evaluate_policies({"": policy}, make_rig, task, settings).rollouts[""]
        result: dict[str, Any] = {
            "real_share": policy.record["real_share"],
            "slices": [one.scenario.slice for one in done],
            "failures": [one.outcome.failure for one in done],
            "successes": [one.outcome.success for one in done],
            "cameras": policy.record["cameras"],
        }
        if seed == 0:
            rough = ungrounded(real)
            own = [
                rough.joint_map.to_sim_episode(make_rig().joint_map.recorded(one.episode))
                for one in done[:STYLE_TRIALS]
            ]
            result["style"] = {**describe(rough, own), "auc": auc(own, rough.episodes_of(real))}
        storage.write_json(path, result)
        return storage.read_json(path)

    def notes(self, cells: dict[str, Cell]) -> dict[str, Any]:
        """The operator's style, and each cell's yield, restyling and choice of share."""
        real = self.real(Cell(self.study.real_demos))
        rough, simulated = ungrounded(real), {name: cell for name, cell in cells.items() if cell.sim}
        generated = {}
        for name, cell in simulated.items():
            made, restyling = (
                storage.read_json((path := self.generate(cell)) / storage.MANIFEST)["generate"],
                path.with_suffix(".json"),
            )
            generated[name] = {key: made[key] for key in ("attempts", "kept", "wanted")}
            generated[name]["restyling"] = storage.read_json(restyling).get(NAME) if restyling.exists() else None
        shares = {name: self.share(cell) for name, cell in simulated.items()}
        return {"operator": describe(rough, rough.episodes_of(real)), "generated": generated, "shares": shares}
