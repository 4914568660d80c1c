"""Carry plans out, and find the way back to them after a mishap."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from groundtrip.arrays import Array, arc_length, ease, stream
from groundtrip.behavior.plan import Behavior, Plan
from groundtrip.behavior.steering import Steering
from groundtrip.data.episode import OBJECTS
from groundtrip.rig.protocols import Observation
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.sensors import objects
from groundtrip.sim.twin import Twin

GLANCE_S = 0.1
MAX_RECOVERIES = 2
SLOWEST_S = 0.5
MOVED = 0.008
OFF_THE_FINGER = 0.025  # From the tool to the edge of what it has lost while pushing.


class Follower:
    """A policy that sends each trial its plan. In a disturbed trial it watches the first item, as an operator would."""

    def __init__(self, twin: Twin, behavior: Behavior, plans: Sequence[Plan]) -> None:
        self.needs: Mapping[str, Sequence[str]] = {}
        self._twin, self._behavior, self._plans = twin, behavior, list(plans)

    def reset(self, scenarios: Sequence[Scenario]) -> None:
        self._scenarios, self._frame = list(scenarios), 0
        self._recoveries = np.zeros(len(scenarios), int)
        self._due: dict[int, float] = {}
        self.reacted: dict[int, int] = {}  # The frame of the first reaction, by trial.
        self._last = np.full((len(scenarios), 2), np.inf)
        self._steering = {n: Steering(self._twin) for n, plan in enumerate(self._plans) if plan.pushing is not None}

    def lengths(self) -> Array:
        return np.array([len(plan.commands) for plan in self._plans])

    def act(self, observation: Observation) -> Array:
        watched = [n for n, scenario in enumerate(self._scenarios) if scenario.disturbance]
        for n in watched:
            self._watch(n, observation[OBJECTS][n])
        glance = max(2 if self._steering else 1, round(GLANCE_S * self._twin.fps))
        frames = self._frame + np.arange(glance if watched or self._steering else 100)
        commands = np.stack([plan.commands[np.minimum(frames, len(plan.commands) - 1)] for plan in self._plans])
        for n in self._steering:
            commands[n] = self._steered(n, commands[n], observation[OBJECTS][n])
        self._frame += len(frames)
        return commands

    def _steered(self, n: int, commands: Array, seen: Array) -> Array:
        plan, slot = self._plans[n], self._pushed(n)
        if slot < 0:
            return self._steering[n].faded(commands)
        last, item = plan.commands[plan.pushing == slot][-1], self._scenarios[n].items[slot]
        return self._steering[n].steered(commands, last, item, seen.reshape(-1, len(objects.FIELDS))[slot])

    def _pushed(self, n: int) -> int:
        pushing = self._plans[n].pushing
        return -1 if pushing is None or self._frame >= len(pushing) else int(pushing[self._frame])

    def _watch(self, n: int, seen: Array) -> None:
        plan, scenario, now = self._plans[n], self._scenarios[n], self._frame
        item, place = scenario.items[0], seen[objects.XY]
        resting = np.linalg.norm(place - self._last[n]) < 0.002 and seen[objects.RISE] < 0.002
        self._last[n] = place
        if not resting or now >= plan.release or item.velocity.any() or self._recoveries[n] == MAX_RECOVERIES:
            return
        if now > plan.grasp and (item.slides or item.loose):  # It cannot be dropped, or not taken up as before.
            return
        # Closing fingers push an item a little, and a lost one lies farther from its place than that.
        if np.linalg.norm(place - item.position[:2]) < MOVED * (2 if now > plan.grasp - 8 else 1):
            return
        slack = OFF_THE_FINGER if self._pushed(n) == 0 else MOVED
        if now > plan.grasp and np.linalg.norm(seen[objects.FROM_TOOL]) < slack + item.size[1] / 2:
            return
        if n not in self._due:  # Reactions vary, so that the demos also show the way back from a closed, empty hand.
            self._due[n] = now + stream(scenario.seed, "reaction").uniform(0, SLOWEST_S) * self._twin.fps
        if now < self._due[n]:
            return
        cos, sin = seen[objects.HEADING]
        moved = replace(item, position=np.append(place, item.position[2]), yaw=float(np.arctan2(sin, cos) / 2))
        scenario = replace(scenario, items=(moved, *scenario.items[1:]))
        fresh = self._behavior.plan(scenario, stream(scenario.seed, "recovery"), plan)
        self._recoveries[n] += 1
        self.reacted.setdefault(n, now)
        if isinstance(fresh, Plan):
            self._plans[n], self._scenarios[n] = _rejoined(plan, fresh, now, self._twin.fps), scenario


def _rejoined(old: Plan, new: Plan, now: int, fps: float) -> Plan:
    """`old` up to `now`, then over to `new`. A hand that is already at the item backs out the way it came in."""
    ahead = old.approach - now
    if ahead >= 0.3 * fps and ahead <= new.approach:
        bridge = new.commands[new.approach - ahead : new.approach + 1]
    else:
        way_in = new.commands[new.approach : new.grasp + 1]
        if now <= old.grasp:
            way_in = way_in[: max(now - old.approach, 0) + 1]
        travel = arc_length(way_in)
        bridge = way_in[np.searchsorted(travel, travel[-1] * (1 - ease(np.linspace(0, 1, round(0.6 * fps)))))]
    bridge = bridge + (old.commands[now - 1] - bridge[0]) * (1 - ease(np.linspace(0, 1, len(bridge))))[:, None]
    commands = np.concatenate([old.commands[:now], bridge[:-1], new.commands[new.approach :]])
    shift = now + len(bridge) - 1 - new.approach
    pushing = None if new.pushing is None else np.append(np.full(new.approach + shift, -1), new.pushing[new.approach :])
    return Plan(commands, new.approach + shift, new.grasp + shift, new.release + shift, new.source, pushing)
