"""A task whose fitted objects are wrong in one parameter."""

from dataclasses import dataclass, replace

import mujoco
import numpy as np

from groundtrip.sim.task import Task, unwrapped
from groundtrip.sim.twin import Twin
from groundtrip.tasks.entities import ROOT, Entity
from groundtrip.tasks.loose_models import loose_entity
from groundtrip.tasks.staged import StagedTask
from groundtrip.world.objects.estimation import FARTHEST, NINETY
from groundtrip.world.objects.fitted import FittedObject


@dataclass(frozen=True, eq=False)
class ObjectParameter:
    """Its errors are in percent, unless it may be zero or negative."""

    entity: Entity
    fitted: FittedObject
    name: str
    deviation: float  # What is left of its prior's.

    @property
    def unit(self) -> str:
        prior = self.fitted.estimate.priors[self.name]
        return prior.unit if prior.linear else "%"

    @property
    def uncertainty(self) -> float:
        return self._error(NINETY * self.deviation)

    @property
    def largest(self) -> float:
        return self._error(FARTHEST)

    def _error(self, deviations: float) -> float:
        prior = self.fitted.estimate.priors[self.name]
        return deviations * prior.deviation if prior.linear else 100 * float(np.expm1(deviations * prior.deviation))

    def task_with(self, error: float, sign: int, task: Task, twin: Twin) -> Task:
        staged, values = unwrapped(task), self.fitted.estimate.values
        assert isinstance(staged, StagedTask)
        value = values[self.name]
        wrong = {**values, self.name: value * (1 + error / 100) ** sign if self.unit == "%" else value + sign * error}
        before, after = (mujoco.MjSpec.from_string(self.fitted.physics.mjcf(own)) for own in (values, wrong))
        is_rigid = self.entity.matter == "rigid"
        changed = replace(
            self.entity, xml=_changed_alike(self.entity.xml, before, after) if is_rigid else _remade(self.entity, after)
        )
        entities = tuple(changed if entity is self.entity else entity for entity in staged.entities)
        return StagedTask(replace(staged.description, entities=entities), twin)


def object_parameters(task: Task) -> list[ObjectParameter]:
    staged = unwrapped(task)
    entities = staged.entities if isinstance(staged, StagedTask) else ()
    fits = [(entity, FittedObject.of_fit(entity.fit)) for entity in entities if entity.fit]
    return [
        ObjectParameter(entity, fitted, name, float(deviation))
        for entity, fitted in fits
        for name, deviation in zip(fitted.estimate.priors, fitted.estimate.deviations, strict=True)
        if _is_in_model(fitted, name)
    ]


def _is_in_model(fitted: FittedObject, name: str) -> bool:
    """Some parameters, such as a pusher's radius, describe only how the tracks were recorded."""
    values = fitted.estimate.values
    return fitted.physics.mjcf({**values, name: values[name] + 0.01}) != fitted.physics.mjcf(values)


def _remade(entity: Entity, source: mujoco.MjSpec) -> str:
    mass = float(entity.model.body(ROOT).mass[0])
    return loose_entity(source, entity.matter, entity.model.geom_rgba[entity.model.geom_group == 0][0], mass)[0]


def _changed_alike(xml: str, before: mujoco.MjSpec, after: mujoco.MjSpec) -> str:
    """The entity keeps what its task file gave it, such as its color and its mass."""
    spec = mujoco.MjSpec.from_string(xml)
    for old, new in zip(before.geoms, after.geoms, strict=True):
        geom = spec.geom(old.name)
        geom.friction, geom.pos = new.friction, geom.pos + new.pos - old.pos
    for new in (joint for joint in after.joints if joint.name):
        spec.joint(new.name).frictionloss, spec.joint(new.name).damping = new.frictionloss, new.damping
    for old, new in zip(before.bodies[1:], after.bodies[1:], strict=True):
        spec.body(old.name).mass *= new.mass / old.mass
    spec.compile()
    return str(spec.to_xml())
