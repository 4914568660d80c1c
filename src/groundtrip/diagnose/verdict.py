"""From the checks to causes, most likely first, each with its remedy."""

from collections.abc import Sequence
from typing import Any

from groundtrip.diagnose.checks import Check

WORLD = ("timing", "dynamics", "perception")
# A world that does not transfer makes every later test doubtful, so it comes first.
TIERS = (WORLD, ("coverage",), ("randomization",), ("behavior",), ("unmodeled",))
LEAST_ROLLOUTS = 5
FIXES = {
    "timing": "Remove the delay if you can. Otherwise run `groundtrip improve`, which refits it and retrains.",
    "dynamics": "Check the part that the evidence names. Then run `groundtrip improve` to refit and retrain.",
    "perception": "Put the sensor or light back, or run `groundtrip improve`, which refits it and retrains.",
    "coverage": "Run `groundtrip improve`, which generates demos around the failures, or record the collection plan.",
    "randomization": "Run `groundtrip improve`, which generates over the twin's own spread: no more and no less.",
    "behavior": "Generate with --behavior human, as `groundtrip improve` does.",
    "unmodeled": "The twin is easier than the rig, and no fault explains it. Watch the failures; record the plan.",
    "none": "Nothing needs fixing.",
    "insufficient_evidence": "Record 30 whole rollouts, with commands as actions, and pass outcomes as --trials.",
}


def verdict(checks: Sequence[Check], rollouts: int, failures: int | None) -> dict[str, Any]:
    fired = sorted((check for check in checks if check.fires), key=lambda check: -check.strength)
    causes: list[str] = list(dict.fromkeys(check.cause for tier in TIERS for check in fired if check.cause in tier))
    tested = any(check.name == "servos" for check in checks) and rollouts >= LEAST_ROLLOUTS
    if set(causes) - {"unmodeled", "behavior"} or not tested:  # It is only what is left when all else passes.
        causes = [cause for cause in causes if cause != "unmodeled"]
    if rollouts < LEAST_ROLLOUTS or (not tested and not set(causes) & set(WORLD)):
        causes.insert(0, "insufficient_evidence")
    elif not causes:
        causes = ["insufficient_evidence" if failures and failures >= rollouts / 3 else "none"]
    behaved = next((not check.fires for check in checks if check.cause == "behavior"), None)
    doubtful = not tested or failures is None or any(check.cause == "unmodeled" for check in fired)
    fixes = {cause: FIXES[cause] for cause in causes}
    if causes == ["none"] and failures is None:
        fixes["none"] = "The recordings show no gap. Whether the policy succeeds is unknown: pass --trials."
    elif causes == ["insufficient_evidence"] and tested:
        fixes["insufficient_evidence"] = (
            "It fails, and no check says why. If it fails in the twin too, generate more and train longer."
        )
    return {
        "causes": causes,
        "world_transfers": False
        if {*WORLD, "unmodeled"} & set(causes)
        else None
        if doubtful or causes[0] == "insufficient_evidence"
        else True,
        "teaches_the_behavior": behaved,
        "fixes": fixes,
        "checks": [
            {**vars(check), "fires": check.fires} for check in sorted(checks, key=lambda check: -check.strength)
        ],
    }
