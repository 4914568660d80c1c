"""Results of trials, as lines for a person."""

from collections.abc import Iterator, Mapping
from typing import Any

Result = Mapping[str, Any]
Lines = Iterator[str]
WHERE = {
    "real": "in real trials",
    "stand-in": "on the stand-in (simulation, not a real arm)",
    "twin": "in the twin (simulation, not a real arm)",
}


def _scores(policies: Result) -> Lines:
    from groundtrip.stats.intervals import rate_text

    width = max(map(len, policies))
    for name, score in policies.items():
        partial = score.get("partial_score")
        yield f"  {name:{width}}  {rate_text(score)}" + (f"   partial score {partial['mean']:.2f}" if partial else "")
        yield from (
            f"    {part}: {rate_text(counts)}" for part, counts in score["slices"].items() if len(score["slices"]) > 1
        )


def compare(result: Result) -> Lines:
    from groundtrip.stats.intervals import pair_text

    yield f"Success {WHERE[result['evidence']]}, with 95% intervals:"
    yield from _scores(result["policies"])
    yield from (f"  {pair['a']} against {pair['b']}: {pair_text(pair)}" for pair in result["pairs"])
    for name, figures in result.get("assisted", {}).items():
        interval = f"{figures['estimate']:.0%} [{100 * figures['low']:.0f}, {100 * figures['high']:.0f}]"
        yield f"  {name}, with {figures['simulated']} simulated trials: {interval}"
    for side, policies in result.get("simulated", {}).items():
        yield f"Success {WHERE[side]}:"
        yield from _scores({name: {**score, "slices": {}} for name, score in policies.items()})
    yield from ["Does the simulation rank them alike? MMRV is 0 and r is 1 if it does."] if result["agreement"] else []
    for task, figures in result["agreement"].items():
        r = (
            "undefined"
            if figures["pearson"] is None
            else "{:.3f} [{:.2f}, {:.2f}]".format(figures["pearson"], *figures["pearson_interval"])
        )
        yield (
            f"  {task}, {figures['policies']} policies: "
            + "MMRV {:.3f} [{:.2f}, {:.2f}], r ".format(figures["mmrv"], *figures["mmrv_interval"])
            + r
        )
    if result.get("redone"):
        yield f"{result['redone']} trials were broken off by the hardware, and tried again."
    if timing := result.get("timing"):
        yield "The loop ran at {loop_hz:.1f} of {fps:g} Hz; its slowest frame took {slowest_frame_ms:.0f} ms.".format(
            **timing
        )
    yield from (f"  {finding['severity']}: {finding['message']}" for finding in result.get("findings", ()))


def offline(result: Result) -> Lines:
    from groundtrip.evaluate.reach import NEAR_MM

    source = {"real": "a real arm's", "stand-in": "the stand-in's"}.get(result["evidence"], "simulated")
    yield f"Error of the commands on {len(result['episodes'])} of {source} episodes, where holding still scores 1:"
    width = max(map(len, result["offline"]))
    for name, score in result["offline"].items():
        low, high = min(score["by_episode"].values()), max(score["by_episode"].values())
        yield f"  {name:{width}}  {score['action_error']:.2f}   by episode {low:.2f} to {high:.2f}"
    reached = {name: score for name, score in result["offline"].items() if score["reach_by_episode"]}
    if reached:
        yield "Where the twin's arm closes its fingers, amid each episode's own pixels, from the operator's grasp:"
    for name, score in reached.items():
        each = [
            f"{one['error_mm']:.0f}" if one["closed"] else "never closed" for one in score["reach_by_episode"].values()
        ]
        near = f"{score['reach_successes']} of {len(each)} within {NEAR_MM:g} mm"
        yield f"  {name:{width}}  {near}   by episode, in mm: {', '.join(each[:20])}"
    yield result["verdict"]["advice"] if "verdict" in result else "A low error does not show that a policy succeeds."


def dry_run(result: Result) -> Lines:
    warned = ", with the warnings above" if result["preflight"]["findings"] else ""
    yield f"The preflight passed{warned}, and nothing was sent."
    yield "  The arm is at " + ", ".join(f"{name} {value:.1f}" for name, value in result["preflight"]["state"].items())
    for name, first in result["first_commands"].items():
        command = ", ".join(f"{value:.1f}" for value in first["command"])
        yield f"  From the start pose, {name} would send {command}, after {first['inference_ms']:.0f} ms"


def serve(result: Result) -> Lines:
    yield "Serving at {address}, in {units} units. Send {needs}. Ctrl-C stops.".format(**result)
    yield "Each answer has {action_horizon} commands, to be sent at {fps:g} a second.".format(**result)


def diagnose(result: Result) -> Lines:
    answers = {True: "yes", False: "no", None: "cannot tell"}
    source = {"real": "of a real arm", "stand-in": "on the stand-in, not a real arm"}.get(
        result["evidence"], "in a twin"
    )
    yield f"From {result['rollouts']} rollouts {source}:"
    yield f"  Does this world transfer? {answers[result['world_transfers']].capitalize()}."
    yield f"  Does it teach the behavior we want? {answers[result['teaches_the_behavior']].capitalize()}."
    for cause, fix in result["fixes"].items():
        yield f"{cause}: {fix}"
        yield from (f"  {check['text']}" for check in result["checks"] if check["fires"] and check["cause"] == cause)
    yield from (f"It may exploit the simulator. {flag}" for flag in result["exploits"])
    if steps := result["attribution"]:
        yield "{inside_share:.0%} of steps stay where the real demos go: {exits} exits, {returns} returns.".format(
            **steps
        )
    if plan := result["collection_plan"]:
        yield f"Record {plan['demos']} demos, and hold out {plan['hold_out']}:"
        yield from ("  {name}: {demos} demos, {where}".format(**group) for group in plan["groups"])
    yield from (f"  note: {note}" for note in result["notes"])
