"""Everything that a study makes for one world. Each thing is stored under what it depends on, and made once."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from groundtrip import storage
from groundtrip.behavior.generate import Generation
from groundtrip.behavior.videos import Videos
from groundtrip.data.episode import Episode, Recording
from groundtrip.data.formats.lerobot.reader import read_lerobot
from groundtrip.diagnose.style import describe
from groundtrip.diagnose.two_sample import auc
from groundtrip.errors import GroundtripError
from groundtrip.evaluate.trials import Evaluation, evaluate_policies
from groundtrip.reconstruct.replay import reconstruct_carries
from groundtrip.reconstruct.scene import Scene
from groundtrip.rig.protocols import FINE_WIDTH
from groundtrip.sim.render.views import View
from groundtrip.sim.sensors.tracker import TrackerModel
from groundtrip.sim.twin import OBJECT_PRIORS, Range, Twin
from groundtrip.standin.belt import LIGHT
from groundtrip.standin.camera import NAME
from groundtrip.standin.recorder import record_dataset
from groundtrip.workflows.generation import generate_demos
from groundtrip.workflows.rigs import workshop_stand_in
from groundtrip.workflows.study.design import Cell, Study
from groundtrip.workflows.training import choose_real_share, train
from groundtrip.world.fit import FitSettings, fit, ungrounded

STYLE_TRIALS = 30
# Raise it with any change to the stand-in, the fit, generation or training, so that no old cell is reused.
REVISION = 3
# With nothing fitted, a careful person randomizes broadly around the data sheets' values.
GUESSES = {
    **OBJECT_PRIORS,
    **{f"servo.{name}": Range(0.5, 1.5, relative=True) for name in ("kp", "damping", "armature", "friction")},
    "servo.delay": Range(0.0, 0.1),
    "servo.offset": Range(-0.025, 0.025),
}
GUESSED_TRACKER = TrackerModel(latency=0.05, noise=0.0005, offset_spread=0.004, latency_spread=0.03)
GUESSED_VIDEOS = Videos(variation=3.0, width=FINE_WIDTH, steady=0.0)  # The camera moves by 12 mm and 1.5°.


@dataclass(frozen=True)
class StudyCache:
    """Only `record`, the tape measure and `trial` touch the stand-in."""

    root: Path
    study: Study
    seed: int
    recorded: int  # The most real demos that any cell uses. Each cell takes the first ones.

    def _path(self, kind: str, *inputs: Any) -> Path:
        is_restyled = kind in ("sim", "share", "cell") and self.study.restyler != "auto"
        key = storage.key_of(REVISION, self.study.pixels, *inputs, *[self.study.restyler] * is_restyled)[:12]
        return self.root / f"world-{self.seed}" / f"{kind}-{key}"

    def record(self) -> Path:
        path = self._path("real", self.recorded)
        if not path.exists():
            with storage.new_folder(path, "dataset") as (staged, manifest):
                rig = workshop_stand_in(self.seed)
                manifest |= record_dataset(rig, self.recorded, self.seed, staged, self.study.pixels)
        return path

    def real(self, cell: Cell) -> Recording:
        return read_lerobot(self.record()).only_episodes(range(cell.real))

    def ground(self, cell: Cell) -> Path:
        """A twin, with the scene reconstructed in it."""
        path = self._path("twin", cell.real, cell.grounded)
        if not path.exists():
            real = self.real(cell)
            twin = fit(real, settings=FitSettings(hold_out=0)) if cell.grounded else self._first_attempt(real)
            if self.study.pixels and not twin.views:
                raise GroundtripError(
                    f"The camera of world {self.seed} could not be found. Choose another --world-seed."
                )
            with storage.new_folder(path, "study") as (staged, manifest):
                twin.save(staged / "twin")
                manifest["scene"] = reconstruct_carries(real, twin)
        return path

    def _first_attempt(self, real: Recording) -> Twin:
        rig = workshop_stand_in(self.seed)
        layout, height = rig.tape_measure()
        views = (View(NAME, rig.measured_camera(), (0,), colors=rig.colors_by_eye()),) if self.study.pixels else ()
        return replace(ungrounded(real), belt=layout, table=height, views=views, ranges=GUESSES, sensor=GUESSED_TRACKER)

    def _world(self, cell: Cell) -> tuple[Twin, Scene]:
        path = self.ground(cell)
        with storage.opened(path, "study") as stored:
            return Twin.load(path / "twin"), Scene.from_json(stored["scene"])

    def generate(self, cell: Cell) -> Path:
        path = self._path("sim", cell.real, cell.sim, cell.grounded, cell.behavior, cell.width)
        if not path.exists():
            twin, scene = self._world(cell)
            settings = Generation(cell.sim, budget=20 * cell.sim, width=cell.width)
            videos = Videos(width=FINE_WIDTH, restyler=self.study.restyler) if cell.grounded else GUESSED_VIDEOS
            restyle = cell.grounded
            summary = generate_demos(
                self.real(cell), twin, scene.task(twin), scene, path, cell.behavior, settings, videos, restyle, None
            )
            storage.write_json(path.with_suffix(".json"), summary["restyling"])
        return path

    def share(self, cell: Cell) -> dict[str, Any]:
        """Chosen once for a sim dataset, with the usual recipe."""
        if cell.real_share is not None:
            return {"real_share": cell.real_share}
        cell = replace(cell, recipe=None)
        training = self.study.training(cell, 0)
        path = self._path("share", cell, training).with_suffix(".json")
        if not path.exists():
            twin, scene = self._world(cell)
            sim = read_lerobot(self.generate(cell))
            storage.write_json(path, choose_real_share(self.real(cell), [sim], training, twin, scene.task(twin)))
        return storage.read_json(path)

    def trial(self, cell: Cell, seed: int) -> dict[str, Any]:
        """Train the cell's policy, and try it on the stand-in. All cells of a world get the same scenarios."""
        real_share = self.share(cell)["real_share"]
        training = replace(self.study.training(cell, seed), real_share=real_share, choose_share=False)
        path = self._path("cell", cell.demo_part(), training, self.study.trials).with_suffix(".json")
        if path.exists():
            return storage.read_json(path)
        real = self.real(cell)
        sim = [read_lerobot(self.generate(cell))] if cell.sim else []
        twin = self._world(self.study.twin_of(cell))[0] if self.study.pixels else None
        policy = train(real if real_share else None, sim, training, twin=twin)
        make_rig = partial(workshop_stand_in, self.seed)
        task = make_rig().trials
        task = replace(task, shifts=(*task.shifts, LIGHT)) if self.study.pixels else task
        settings = Evaluation(self.study.trials, seed=self.seed)
        rollouts = evaluate_policies({"": policy}, make_rig, task, settings).rollouts[""]
        result: dict[str, Any] = {
            "real_share": policy.record["real_share"],
            "slices": [rollout.scenario.slice for rollout in rollouts],
            "failures": [rollout.outcome.failure for rollout in rollouts],
            "successes": [rollout.outcome.success for rollout in rollouts],
            "cameras": policy.record["cameras"],
        }
        if seed == 0:
            rig_map = make_rig().joint_map
            result["style"] = _style([rig_map.recorded(rollout.episode) for rollout in rollouts[:STYLE_TRIALS]], real)
        storage.write_json(path, result)
        return storage.read_json(path)

    def notes(self, cells: dict[str, Cell]) -> dict[str, Any]:
        """The operator's style, and each cell's yield, restyling and choice of share."""
        real = self.real(Cell(self.study.real_demos))
        geometry = ungrounded(real)
        simulated = {name: cell for name, cell in cells.items() if cell.sim}
        return {
            "operator": describe(geometry, geometry.episodes_of(real)),
            "generated": {name: _generation_notes(self.generate(cell)) for name, cell in simulated.items()},
            "shares": {name: self.share(cell) for name, cell in simulated.items()},
        }


def _style(recorded: list[Episode], real: Recording) -> dict[str, Any]:
    """How rollouts in the robot's units move, and how well a classifier tells them from the real demos."""
    geometry = ungrounded(real)
    episodes = [geometry.joint_map.to_sim_episode(episode) for episode in recorded]
    return {**describe(geometry, episodes), "auc": auc(episodes, geometry.episodes_of(real))}


def _generation_notes(dataset: Path) -> dict[str, Any]:
    with storage.opened(dataset, "dataset") as manifest:
        counts = {key: manifest["generate"][key] for key in ("attempts", "kept", "wanted")}
    restyling = dataset.with_suffix(".json")
    return {**counts, "restyling": storage.read_json(restyling).get(NAME) if restyling.exists() else None}
