"""Pair each command with the joint that it moves, in that joint's units."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from groundtrip.data.episode import Finding, Recording
from groundtrip.data.limits import MOST_CHANNELS
from groundtrip.data.units import TICK, grippers, infer_units, joint_name
from groundtrip.errors import GroundtripError

RATES = (".vel", "_vel", ".velocity", "_velocity")
RADIANS = {"radians": (1.0, 0.0), "degrees": (np.pi / 180, 0.0), "ticks": (TICK, -2047.5 * TICK)}  # Scale and zero.


def declared_names(feature: Any, width: int) -> list[str]:
    """Empty unless it names each column once."""
    names = feature.get("names")
    names = next(iter(names.values()), None) if isinstance(names, dict) else names
    listed = [str(name) for name in names] if isinstance(names, list) else []
    return listed if len(set(listed)) == len(listed) == width else []


def paired(
    state: Sequence[str], action: Sequence[str], states: int, actions: int
) -> tuple[tuple[str, ...], list[int], list[int], list[Finding]]:
    """The joints' names, and their columns in the state and in the action. Either list of names may be empty."""
    if not 0 < max(states, actions) <= MOST_CHANNELS:
        raise GroundtripError(f"The recording has {max(states, actions)} channels. Keep 1 to {MOST_CHANNELS} joints.")
    columns = {joint_name(name): k for k, name in enumerate(action)}
    shared = [k for k, name in enumerate(state) if joint_name(name) in columns]
    if (
        shared
        and len(columns) == len(action)
        and (states != actions or len(shared) == states or any(n.endswith(RATES) for n in action))
    ):
        names = tuple(state[k] for k in shared)
        unpaired = [name for name in (*state, *action) if joint_name(name) not in map(joint_name, names)]
        message = (
            f"{', '.join(unpaired)}: not both commanded and measured, so left out. Record both if they are joints."
        )
        findings = [Finding("channels_unpaired", "warning", message)] if unpaired else []
        return names, shared, [columns[joint_name(name)] for name in names], findings
    if states != actions:
        raise GroundtripError(
            f"The dataset has {actions} action channels and {states} state channels, and their names do not pair them. "
            "Name them in meta/info.json: Groundtrip needs one position command for each measured joint."
        )
    message = (
        "The joints have no names, so they are taken in the model's order. Name them in meta/info.json if it differs."
    )
    findings = [] if state or action else [Finding("joints_unnamed", "warning", message)]
    names = tuple(state or action or (f"motor_{number + 1}" for number in range(states)))
    return names, list(range(states)), list(range(states)), findings


def reconciled(recording: Recording) -> Recording:
    """Without velocity channels, and with commands in the states' order and units, where the signals show others."""
    if (rates := [name for name in recording.names if name.endswith(RATES)]) and len(rates) < len(recording.names):
        message = f"{', '.join(rates)} is a velocity, and is left out. Groundtrip models position and torque commands."
        recording = recording.only_channels([name for name in recording.names if name not in rates])
        recording = _noted(recording, Finding("velocity_channel", "warning", message))
    return (
        _without_odd_episodes(_in_one_unit(_in_one_order(recording))) if recording.command == "position" else recording
    )


def _without_odd_episodes(recording: Recording) -> Recording:
    """Those in which a joint sticks that follows in others, and those on quite another scale."""
    arm = [j for j in range(len(recording.names)) if j not in grippers(recording.names)]
    told, went = (
        np.array([np.ptp(getattr(e, name), axis=0)[arm] for e in recording.episodes]) for name in ("action", "state")
    )
    asked = told > 0.3 * told.max(axis=0)
    stuck = asked & (went < 0.02 * told) & (asked & (went > 0.5 * told)).any(axis=0)
    sizes = np.array([np.abs(episode.state[:, arm]).max(initial=0) for episode in recording.episodes])
    typical, lost = np.sort(sizes)[len(sizes) // 2], {}
    for episode, own, size in zip(recording.episodes, stuck, sizes, strict=True):
        if own.any():
            lost[episode.index] = (
                f"{recording.names[arm[int(own.argmax())]]} does not follow its command; check that motor"
            )
        elif 0 < size < 2 * np.pi < typical / 5 or 0 < typical < 2 * np.pi < size / 5:
            lost[episode.index] = "its values are in other units than the rest; convert them"
    if not (kept := tuple(episode for episode in recording.episodes if episode.index not in lost)):
        return recording
    notes = (Finding("damaged_episode", "warning", f"Episode {n} is left out: {why}.") for n, why in lost.items())
    return replace(recording, episodes=kept, lost={**recording.lost, **lost}, findings=(*recording.findings, *notes))


def _noted(recording: Recording, finding: Finding) -> Recording:
    return replace(recording, findings=(*recording.findings, finding))


def _signals(recording: Recording) -> tuple[np.ndarray, np.ndarray]:
    stride = 1 + recording.frames // 50_000
    actions, states = (
        np.concatenate([getattr(e, name)[::stride] for e in recording.episodes]) for name in ("action", "state")
    )
    return actions, states


def _in_one_order(recording: Recording) -> Recording:
    actions, states = (rows - rows.mean(axis=0) for rows in _signals(recording))
    with np.errstate(all="ignore"):
        match = np.nan_to_num(
            states.T @ actions / np.outer(*(np.linalg.norm(rows, axis=0) for rows in (states, actions)))
        )
    joints, order = linear_sum_assignment(-match)
    moved = joints != order
    new, old = match[joints, order][moved], match.diagonal()[moved]
    if not moved.any() or not (
        (new > np.maximum(0.95, old + 0.04)).all() or (new.min() > 0.75 and (new - old).mean() > 0.3)
    ):
        return recording
    message = (
        f"{', '.join(np.array(recording.names)[moved])} follow other columns of the action than their own, and were "
        "paired with those. Correct the names or the order in the dataset."
    )
    episodes = tuple(replace(episode, action=episode.action[:, order]) for episode in recording.episodes)
    return _noted(replace(recording, episodes=episodes), Finding("actions_reordered", "warning", message))


def _in_one_unit(recording: Recording) -> Recording:
    """A joint that follows its command closely in shape, but at another scale, is commanded in other units."""
    actions, states = _signals(recording)
    jaws = np.isin(range(states.shape[1]), grippers(recording.names))
    with np.errstate(all="ignore"):
        ratios = states.std(axis=0) / actions.std(axis=0)
        alike = (
            ((actions - actions.mean(axis=0)) * (states - states.mean(axis=0))).mean(axis=0)
            / actions.var(axis=0)
            / ratios
        )
        factor = np.abs(np.log(ratios))
    apart = ((alike > 0.9) & (factor > np.where(jaws, 1.2, 0.1))) | ((alike > 0.5) & (factor > 2.5))
    if not apart.any():
        return recording
    swapped = replace(recording, units=None, episodes=tuple(replace(e, state=e.action) for e in recording.episodes))
    own, theirs = infer_units(recording), infer_units(swapped)
    if {own, theirs} <= set(RADIANS) and own != theirs:
        scale, zero = RADIANS[theirs][0] / RADIANS[own][0], (RADIANS[theirs][1] - RADIANS[own][1]) / RADIANS[own][0]
        changed = ~jaws | apart
        if (np.abs(np.log(ratios[apart] / scale)) < 0.5).all():
            episodes = (
                replace(e, action=np.where(changed, e.action * scale + zero, e.action)) for e in recording.episodes
            )
            message = f"The actions are in {theirs} and the states in {own}. The actions were converted."
            return _noted(replace(recording, episodes=tuple(episodes)), Finding("units_converted", "warning", message))
    # A sluggish servo also moves less than it is told, so a small factor counts only between different encoder grids.
    if (own != theirs and "unknown" not in (own, theirs)) or np.abs(np.log(ratios[apart])).max() > 1.2:
        factors = ", ".join(f"{recording.names[j]} {ratios[j]:.3g}" for j in np.flatnonzero(apart))
        message = (
            "Actions and states are in different units: joints move by these factors of their commands: "
            f"{factors}. Convert one to the other's."
        )
        return _noted(recording, Finding("units_differ", "error", message))
    return recording
