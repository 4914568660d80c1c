"""The version of each stored format, and how a manifest of an earlier version is brought up to date.

A field with a default needs no new version. Add an upgrade when a key moves or changes its meaning.
"""

from collections.abc import Callable
from typing import Any

Manifest = dict[str, Any]


def _twin_1_to_2(manifest: Manifest) -> Manifest:
    """The robot gets a table of its own. `measured` stays absent, so the twin fills it from its record."""
    return {**manifest, "robot": {"joints": manifest["joints"], "command": manifest["command"]}}


def _run_1_to_2(manifest: Manifest) -> Manifest:
    """The first stage's key held the text of the robot's model, which a later release may write differently."""
    return {**manifest, "rekey": True}


def _policy_1_to_2(manifest: Manifest) -> Manifest:
    """Nothing moves. The number keeps an earlier release from running a policy without its correction."""
    return manifest


# For each format, the upgrades from version 1 onward.
_UPGRADES: dict[str, tuple[Callable[[Manifest], Manifest], ...]] = {
    "twin": (_twin_1_to_2,),
    "policy": (_policy_1_to_2,),
    "run": (_run_1_to_2,),
}


def current_version(kind: str) -> int:
    return 1 + len(_UPGRADES.get(kind, ()))


def upgraded(manifest: Manifest) -> Manifest:
    kind = manifest["format"]
    for upgrade in _UPGRADES.get(kind, ())[manifest["format_version"] - 1 :]:
        manifest = upgrade(manifest)
    return {**manifest, "format_version": current_version(kind)}
