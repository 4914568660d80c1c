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
    """Its function may have `reset()`, `needs` (channel names), `units` and `fps`. It is given one trial at a time."""

    alone = full_pictures = True

    def __init__(self, function: Function, name: str, rig: Rig, prompt: str = "") -> None:
        self._function, self._name, self._prompt, self._map = function, name, prompt, rig.joint_map
        self._arm = [j for j in range(len(rig.joint_map.names)) if j not in rig.grippers]
        wanted, self._units = getattr(function, "needs", None), getattr(function, "units", None)
        if missing := [channel for channel in wanted or () if channel not in rig.channels]:
            raise self._refusal(
                f"reads {missing[0]}, and the rig gives only {list(rig.channels)}", "Use a rig that has it"
            )
        if self._units not in (None, rig.joint_map.units):
            raise self._refusal(f"speaks {self._units} and the rig {rig.joint_map.units}", "Convert its commands")
        self.fps = getattr(function, "fps", None) or rig.fps
        self.needs: Mapping[str, Sequence[str]] = {key: rig.channels[key] for key in (STATE, *(wanted or rig.channels))}

    def reset(self, scenarios: Sequence[Scenario]) -> None:
        self._first = True
        self._call(getattr(self._function, "reset", lambda: None))

    def act(self, observation: Observation) -> Array:
        [state] = observation[STATE]
        seen: dict[str, Any] = {key: observation[key][0] for key in self.needs} | {STATE: self._map.to_robot(state)}
        seen = {key: value if value.dtype == np.uint8 else value.astype(np.float32) for key, value in seen.items()}
        answer = self._call(lambda: self._function({**seen, "prompt": self._prompt}))
        answer = answer.get("actions", answer.get("action")) if isinstance(answer, Mapping) else answer
        try:
            chunk = np.atleast_2d(np.asarray(answer, float))
        except (TypeError, ValueError, RuntimeError):
            chunk = np.empty((0, 0))
        if chunk.ndim != 2 or not len(chunk) or chunk.shape[1] != len(state):
            raise self._refusal(f"answered {answer!r:.80}", f"Return {len(state)} joint commands, or rows of them")
        chunk = self._map.to_sim(chunk)
        if self._first and not self._units and self._other_units(chunk[0], state):
            found = f"first commands {self._map.to_robot(chunk[0]).round(2)} to an arm at {seen[STATE].round(2)}"
            remedy = f"The rig takes absolute positions in {self._map.units}: convert them, or declare its `units`"
            raise self._refusal(found, remedy)
        self._first = False
        return chunk[None]

    def _other_units(self, command: Array, state: Array) -> bool:
        """Far from the arm, and either no pose at all, or as small as radians or steps are on a rig that takes more."""
        gap, sent = np.abs(command - state)[self._arm].max(), np.abs(self._map.to_robot(command))[self._arm].max()
        return bool(gap > 1.25 * np.pi or (gap > FAR and self._map.units != "radians" and sent < 2 * np.pi))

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

    def _refusal(self, found: str, remedy: str) -> GroundtripError:
        return GroundtripError(f"The policy {self._name} {found}. {remedy}.")


def load_function(text: str) -> Function:
    """From `file.py:name` or `package.module:name`. A class is called once, with no arguments."""
    source, _, name = text.rpartition(":")
    try:
        names = runpy.run_path(source) if Path(source).suffix == ".py" else vars(importlib.import_module(source))
        found = names[name]() if isinstance(names.get(name), type) else names.get(name)
    except Exception as error:  # The user's own code can fail in any way.
        raise GroundtripError(
            f"Loading the policy {text} failed with {error!r}. Correct its name or its file."
        ) from error
    if not callable(found):
        raise GroundtripError(f"{source} defines no function {name!r}. Write the policy as file.py:name.")
    return found
