"""Anyone's policy: a function from one observation, in the robot's own units, to a command or a chunk of them."""

import importlib
import runpy
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import STATE
from groundtrip.errors import GroundtripError
from groundtrip.rig.protocols import Observation, Rig
from groundtrip.rig.scenario import Scenario

FAR = np.radians(40)
Function = Callable[[dict[str, Any]], Any]


class FunctionPolicy:
    """It is given one trial at a time.

    Its function may have `reset()`, `needs` (channel names), `units`, `fps`, and `picture_sizes` (the width and height
    that it learned from, by camera).
    """

    alone = full_pictures = True

    def __init__(self, function: Function, name: str, rig: Rig, prompt: str = "") -> None:
        self._function = function
        self._name = name
        self._prompt = prompt
        self._map = rig.joint_map
        self._arm = [j for j in range(len(rig.joint_map.names)) if j not in rig.grippers]
        self._units = getattr(function, "units", None)
        wanted = getattr(function, "needs", None) or rig.channels
        missing = [channel for channel in wanted if channel not in rig.channels]
        if missing:
            raise self._refusal(
                f"reads {missing[0]}, and the rig gives only {list(rig.channels)}", "Use a rig that has it"
            )
        if self._units not in (None, rig.joint_map.units):
            raise self._refusal(f"speaks {self._units} and the rig {rig.joint_map.units}", "Convert its commands")
        self.fps = getattr(function, "fps", None) or rig.fps
        self.picture_sizes: Mapping[str, tuple[int, int]] = getattr(function, "picture_sizes", {})
        self.needs: Mapping[str, Sequence[str]] = {key: rig.channels[key] for key in (STATE, *wanted)}

    def reset(self, scenarios: Sequence[Scenario]) -> None:
        self._first = True
        self._text = next((scenario.text for scenario in scenarios), None) or self._prompt
        self._call(getattr(self._function, "reset", lambda: None))

    def act(self, observation: Observation) -> Array:
        [state] = observation[STATE]
        readings = self._map.to_robot(state)
        channels = {key: observation[key][0] for key in self.needs} | {STATE: readings}
        inputs = {
            key: value if value.dtype == np.uint8 else value.astype(np.float32) for key, value in channels.items()
        }
        answer = self._call(lambda: self._function({**inputs, "prompt": self._text}))
        commands = self._commands_in(answer)
        chunk = self._map.to_sim(commands)
        if self._first and not self._units and self._other_units(chunk[0], state):
            raise self._refusal(
                f"first commands {commands[0].round(2)} to an arm at {readings.round(2)}",
                f"The rig takes absolute positions in {self._map.units}: convert them, or declare its `units`",
            )
        self._first = False
        return chunk[None]

    def _commands_in(self, answer: Any) -> Array:
        """(H, J) in the robot's units."""
        answer = answer.get("actions", answer.get("action")) if isinstance(answer, Mapping) else answer
        joints = len(self._map.names)
        try:
            commands = np.atleast_2d(np.asarray(answer, float))
        except (TypeError, ValueError, RuntimeError):
            commands = np.empty((0, 0))
        if commands.ndim != 2 or not len(commands) or commands.shape[1] != joints:
            raise self._refusal(f"answered {answer!r:.80}", f"Return {joints} joint commands, or rows of them")
        return commands

    def _other_units(self, command: Array, state: Array) -> bool:
        """Far from the arm, and either no pose at all, or as small as radians or steps are on a rig that takes more."""
        gap = np.abs(command - state)[self._arm].max()
        largest = np.abs(self._map.to_robot(command))[self._arm].max()
        return bool(gap > 1.25 * np.pi or (gap > FAR and self._map.units != "radians" and largest < 2 * np.pi))

    def _call(self, work: Callable[[], Any]) -> Any:
        try:
            return work()
        except GroundtripError:
            raise
        except KeyError as error:
            raise self._refusal(
                f"reads {error}, and is given only {list(self.needs)}", "Use a rig that has it"
            ) from error
        except Exception as error:  # The user's own code can fail in any way.
            raise self._refusal(f"failed with {error!r:.300}", "Correct it") from error

    def _refusal(self, fault: str, remedy: str) -> GroundtripError:
        return GroundtripError(f"The policy {self._name} {fault}. {remedy}.")


def load_function(text: str) -> Function:
    """From `file.py:name` or `package.module:name`. A class is called once, with no arguments."""
    source, _, name = text.rpartition(":")
    try:
        names = runpy.run_path(source) if Path(source).suffix == ".py" else vars(importlib.import_module(source))
        function = names[name]() if isinstance(names.get(name), type) else names.get(name)
    except Exception as error:  # The user's own code can fail in any way.
        raise GroundtripError(
            f"Loading the policy {text} failed with {error!r}. Correct its name or its file."
        ) from error
    if not callable(function):
        raise GroundtripError(f"{source} defines no function {name!r}. Write the policy as file.py:name.")
    return function
