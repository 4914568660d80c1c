"""Each command's result, as lines for a person."""

from collections import Counter
from collections.abc import Mapping
from itertools import groupby
from pathlib import Path

from groundtrip.cli import verdicts
from groundtrip.cli.verdicts import Lines, Result

RECORDED = {"real": "real recordings", "stand-in": "stand-in recordings, not real ones"}


def counts(by_name: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count}" for name, count in by_name.items()) or "none"


def findings(result: Result) -> Lines:
    for finding in result["findings"]:
        yield f"  {finding['severity']}: {finding['message']}"


def inspect(result: Result) -> Lines:
    rate = f" at {result['fps']:g} fps" if result["fps"] else ""
    size = ", {episodes} episodes, {frames} frames".format(**result) if result["episodes"] else ""
    yield f"{result['dataset']}: {result['format']}{size}{rate}"
    if result["episodes"] > 1:
        yield "Episodes have {shortest} to {longest} frames.".format(**result["episode_frames"])
    if result["channels"]:
        yield f"Channels ({result['units']} units): {', '.join(result['channels'])}"
    if result["commands"] != result["channels"]:
        yield f"Commands: {', '.join(result['commands']) or 'none'}"
    if result["features"]:
        yield f"Other features: {', '.join(list(result['features'])[:40])}"
    for camera in result["cameras"]:
        pixels = result["picture_sizes"].get(camera)
        yield f"Camera {camera}: " + ("{}x{}".format(*pixels) if pixels else "not used")
    for task, count in list(result["tasks"].items())[:10]:
        yield f"Task of {count} episodes: {task}"
    by_message: dict[str, Result] = {}
    for finding in result["findings"]:  # The cause of a refusal may be a finding of its own.
        by_message.setdefault(finding["message"], finding)
    yield from findings({"findings": by_message.values()})
    if result["run_supported"]:
        yield f"run supports this task: {result['demos_with_carries']} episodes carry an object."
    else:
        yield "run does not support this dataset as it is."
    yield from (f"  tip: {tip}" for tip in result["advice"])
    if result["proposed_mapping"]:
        yield f"\n{result['proposed_mapping']}"


def inspect_videos(result: Result) -> Lines:
    for video in result["videos"]:
        size = "{}x{}".format(*video["size"])
        yield "{path}: {0}, {seconds:.0f} s at {fps:.0f} fps, {codec}".format(size, **video) + ", HDR" * video["is_hdr"]
        yield "  in its first {watched_s:.0f} s: moves {moves}, repetitions {repetitions}".format(**video)
        if video["scale_from"]:
            yield f"  scale from: {video['scale_from']}. {_measures(video['object_size_m'])}"
    yield from findings(result)
    yield "run can use this." if result["run_supported"] else "run cannot use this as it is."
    yield from (f"  tip: {tip}" for tip in result["advice"])


def watched(account: Result) -> Lines:
    rows = account["repetitions"]
    yield f"Demos in the videos: {len(rows)}. The twin repeats {account['repeated']}."
    yield f"  scale from: {', '.join(account['scale_from'])}. {_measures(account['object_size_m'])}"
    moved = {move["object"] for move in rows[0]["moves"]}
    for number, move in enumerate(rows[0]["moves"], 1):
        onto = f"object {move['onto']}" if move["onto"] in moved else "a support" if move["onto"] else "the table"
        yield "  demo 0, move {0}: object {object} onto {1}, {grasp_s:.1f} to {release_s:.1f} s".format(
            number, onto, **move
        )
    yield from kept_from_video(account["kept"])
    yield from ("  warning: in {video}, {reason}.".format(**row) for row in account["unused"] + account["doubts"])


def _measures(size: list[float]) -> str:
    return "The first object measures {:.0f} x {:.0f} x {:.0f} mm.".format(*(1000 * length for length in size))


def kept_from_video(kept: Result) -> Lines:
    yield (
        "Repeating the videos, the robot stays {path_error_mm:.0f} mm from the person's estimated paths, "
        "and takes {slowdown:.1f} times as long.".format(**kept)
    )
    yield "  {inferred_share:.0%} of those paths was hidden, and is inferred".format(**kept)
    if kept["distances"] != 1:
        yield "  distances are scaled to {distances:.0%}, to suit the robot".format(**kept)


def fit(result: Result) -> Lines:
    error, source = (
        result["rmse_deg"],
        RECORDED.get(result.get("scored_on") or result["saw"]["origin"], "simulated recordings"),
    )
    if result.get("stock") and not result["servos_fitted"]:
        yield "No robot was recorded, so the twin is the stock model."
    elif not result["servos_fitted"]:
        yield "No servo can be fitted: the twin has the stock servos, and only its geometry is grounded."
    elif torque := result.get("torque_rmse_nm"):
        yield "The robot was walking, so its actuators' law is fitted to the logged torques."
        yield f"Held-out error ({source}): twin {torque['twin']:.2f} N m, nominal PD {torque['nominal']:.2f} N m"
    elif error["twin"] is not None:
        scores = ", ".join(f"{name} {value:.2f}°" for name, value in error.items() if value is not None)
        yield f"Held-out error ({source}): {scores}" + (
            f", over windows of {window} s" if (window := result["window_s"]) else ""
        )
    if result.get("terms"):
        yield f"  terms kept: {', '.join(term['term'] for term in result['terms'] if term['kept']) or 'none'}"
    if result["parameters"]:
        yield f"  parameters: {counts(Counter(row['status'] for row in result['parameters']))}"
    for sensor, rows in groupby(result.get("sensors", ()), lambda row: row["sensor"]):
        yield f"  sensor {sensor}, its columns: " + counts(Counter(row["status"] for row in rows))
    for row in (row for row in result["cameras"] if row["grounded"]):
        match = "fixed" if row["kind"] == "fixed" else "on the wrist"
        match += f", from {row['clicks']} clicks" if "clicks" in row else ""
        match += f", motion overlap {row['motion_overlap']:.2f}" if "motion_overlap" in row else ""
        yield f"  {row['camera']}, {len(row['episodes'])} episodes: {match}, {1000 * row['latency_s']:.0f} ms late"
    for row in result.get("camera_refits", ()):
        yield (
            "  {camera} refitted: moved {moved_cm:.1f} cm and {turned_deg:.1f}°; "
            "held-out pixel error {error_before:.1f} before, {error_after:.1f} after".format(**row)
        ) + ("" if row["kept"] else ", so it is left as it was")
    for name, after in result.get("tracking_errors", {}).get("twin", {}).items():
        before = result["tracking_errors"]["before"][name]
        yield f"  held-out error, {name}: {before:.1f} before, {after:.1f} after"
    if "scan" in result:
        yield "  the scan is placed by {matches} spots that {camera} saw, to {miss_mm:.1f} mm".format(**result["scan"])
    if any("overlay" in row for row in result["cameras"]):
        yield "  check the cameras by the pictures in the twin's overlays folder"
    if result.get("reversed_joints"):
        yield f"  the videos show these joints reversed: {', '.join(result['reversed_joints'])}"
    if result["unknown_at_tool_mm"]:
        yield f"  joint zeros leave {result['unknown_at_tool_mm']:.0f} mm unknown at the tool"
    yield from findings(result)
    if "view" in result:
        yield f"  to see what failed, and correct it: {result['view']}"


def fit_alone(result: Result) -> Lines:
    yield from fit(result)
    yield from by_hand(result)


def by_hand(result: Result) -> Lines:
    if result.get("corrections"):
        yield "Set by hand:"
        yield from (f"  {line}" for line in result["corrections"])


def fit_object(result: Result) -> Lines:
    for name, errors in (result["errors"] or {}).items():
        yield f"Held-out error of the {name}: " + "{position_percent:.1f}% of its size, {rotation_deg:.1f}°".format(
            **errors
        )
    for row in result["parameters"]:
        yield "  {name:18} {value:9.3g} {unit:16} {status} {note}".format(**row).rstrip()


def excite(result: Result) -> Lines:
    then = "and the positions measured." if result["played"] else "to play with --on ROBOT.toml."
    yield f"Wrote {result['seconds']:.0f} s of commands, {then}"
    yield "Expected uncertainty, as a share of the prior's:" if result["parameters"] else "No parameter is weak."
    for row in result["parameters"][:10]:
        yield "  {name} of {joint}: {now:.0%} to {expected:.0%}".format(**row)


def export(result: Result) -> Lines:
    if result["rmse_deg"]["export"] is None:
        yield "Wrote the file. The fit held nothing out, so pass --dataset to score it."
    else:
        yield f"Error on {result['scored_on']}: " + "this file {export:.2f}°, the twin {twin:.2f}°".format(
            **result["rmse_deg"]
        )


def style(result: Result) -> Lines:
    def number(value: float | None) -> str:
        return "-" if value is None else f"{value:.3g}"

    yield f"Classifier AUC: {number(result['auc'])} (0.5: alike, 1: always told apart; '-': too few episodes)"
    yield f"  half of {result['reference'].upper()} against its other half: {number(result['reference_auc'])}"
    nearest = result["nearest_deg"]
    yield f"Distance to the nearest path of B: {number(nearest['a_to_b'])}° from A, {number(nearest['b_to_b'])}° from B"
    yield f"  {'medians':20} {'A: ' + result['origins']['a']:>12} {'B: ' + result['origins']['b']:>12}"
    for name, value in result["a"].items():
        yield f"  {name:20} {number(value):>12} {number(result['b'][name]):>12}"
    if "kept_from_video" in result:
        yield from kept_from_video(result["kept_from_video"])


def sensitivity(result: Result) -> Lines:
    from groundtrip.stats.intervals import rate_text

    yield f"Success in the nominal twin (simulation only): {rate_text(result['nominal'])}"
    width = max(16, *(len(row["name"]) for row in result["parameters"]))
    yield f"  {'parameter':{width}} {'we know it to':>14} {'the task needs':>16}  points lost at our uncertainty"
    for row in result["parameters"]:
        needs = f"{row['tolerance']:.3g}" if row["tolerance"] else f"over {row['largest_tried']:.4g}"
        yield "  {name:{width}} {uncertainty:10.3g} {unit:3} {0:>12} {unit:3}  {1:.0f}".format(
            needs, 100 * max(row["loss_at_uncertainty"], 0), width=width, **row
        )
    yield "The task's need is the error that costs 10 points of success."


def replay(result: Result) -> Lines:
    yield f"Error over {result['episodes']} episodes: {result['rmse_deg']:.2f}°"
    if result["half_width_deg"]:
        yield f"The 90% band, ±{result['half_width_deg']:.2f}° on average, covers {result['coverage']:.0%} of samples."
    else:
        yield "The twin's servos were not fitted, so that is the stock model's error, and there is no band."
    for name, score in result["sensors"].items():
        if score["frames"]:
            yield "  {0}: error {rmse:.3g}; its band, ±{half_width:.3g}, covers {coverage:.0%}".format(name, **score)
    if result["seen_by_fit"]:
        yield f"The fit saw {result['seen_by_fit']} of these episodes, so this is not a held-out score."
    if videos := result.get("videos"):
        yield f"Videos of the twin through {', '.join(videos['cameras'])} are in {videos['folder']}"
        if videos["ungrounded"]:
            yield f"  not grounded, and so not filmed: {', '.join(videos['ungrounded'])}"


def reconstruct(result: Result, folder: Path | None = None) -> Lines:
    if "videos" in result:
        yield from watched(result["videos"])
    yield "Reconstructed {reconstructed} of {episodes} demos; {replay_successes} replay in the twin.".format(**result)
    tasks = result.get("tasks", ())
    if len(tasks) > 1 or not result.get("pick_and_place", True):
        yield from (_inferred_task(task, folder) for task in tasks)
    carries = result["carries"]
    replays = ", ".join(
        f"{carries[key]['successes']} {key.replace('_', ' ')}" for key in ("refined", "unrefined", "stock_unrefined")
    )
    if result.get("pick_and_place", True):
        yield f"  of {carries['detected']} carries replayed one by one, these succeed: {replays}"
    yield from (f"  skipped episode {row['episode']}: {row['reason']}" for row in result["skipped"])
    if result["replay_failures"]:
        yield "  replays that fail: " + ", ".join("{episode} ({reason})".format(**r) for r in result["replay_failures"])


def _inferred_task(task: Result, folder: Path | None) -> str:
    said = f"  {task['text']!r:.70}, {len(task['episodes'])} episodes:"
    if task["doubt"]:
        return f"{said} cannot tell, since {task['doubt']}"
    found = (
        f"{said} {task['kind']} (from the {', '.join(task['evidence'])}). {task['replay_successes']} of them replay."
    )
    used = " This is the task that is learned." if task["chosen"] else ""
    return found + used + (f" See {folder / task['file']}" if folder and task["file"] else "")


def generate(result: Result) -> Lines:
    yield f"Kept {result['kept']} simulated demos of {result['attempts']} attempts ({result['yield']:.0%})."
    if result["kept"] < result["wanted"]:
        yield f"  the budget ran out before {result['wanted']}: raise --budget, or lower --spread"
    yield f"  failures: {counts(result['failures'])}"
    for camera, score in result["restyling"].items():
        verdict = f"kept ({score.get('chosen', 'filter')})" if score["kept"] else "dropped"
        yield f"  restyling of {camera} {verdict}: " + "pixel error {grounded:.1f} to {restyled:.1f}".format(**score)
    for source, stages in result["by_source"].items():
        if sum(stages.values()) >= 5 and 2 * stages.get("kept", 0) < sum(stages.values()):
            yield f"  weak source, episode {source}: {counts(stages)}"


def mix(result: Result) -> Lines:
    yield "Wrote {real_episodes} real and {sim_episodes} simulated episodes, repeats included.".format(**result)
    yield f"  {result['real_share']:.1%} of the frames are real; kept {', '.join(result['features'])}"
    yield from (f"  dropped from {side}: {', '.join(keys)}" for side, keys in result["dropped"].items() if keys)
    yield from findings(result)


def train(result: Result) -> Lines:
    yield "Trained on {real_episodes} recorded and {sim_episodes} simulated demos, {real_share:.0%} real.".format(
        **result
    )
    if held := result.get("held_out"):
        yield "  On the {episodes} held-out demos of {by}, its commands are off by {action_error_deg:.2f}°.".format(
            **held
        )
    yield f"  {result['note']}"


def run(result: Result, out: Path) -> Lines:
    for stage, lines in (
        ("diagnose", verdicts.diagnose),
        ("fit", fit),
        ("reconstruct", reconstruct),
        ("generate", generate),
        ("train", train),
        ("evaluate", verdicts.compare),
        ("evaluate_standin", verdicts.compare),
        ("offline", verdicts.offline),
    ):
        if stage in result:
            yield from lines(result[stage])
    yield from by_hand(result)
    yield f"Report: {out / 'report.html'}"


def study(result: Result, out: Path) -> Lines:
    from groundtrip.stats.intervals import rate_text

    yield "Success on the workshop stand-in (simulation, not a real arm), with 95% intervals:"
    extras = {key: result[key] for key in ("sim_only", "other_mixing", "few_real", "second_question") if key in result}
    for part, scores in {"": result["conditions"], **extras, **result["sweeps"]}.items():
        yield from [f"{part.replace('_', ' ').capitalize()}:"] if part else []
        for name, score in scores.items():
            shares = (f"{key} {one['successes'] / one['trials']:.0%}" for key, one in list(score["slices"].items())[:2])
            yield f"  {name:14} {rate_text(score):28} {', '.join(shares)}"
    for cell in result["left_out"]:
        yield f"Left out {cell['name']} of {cell['part']}. {cell['reason']}"
    for name, effect in result["effects"].items():
        points = (100 * effect["all"][key] for key in ("mean", "low", "high"))
        yield "{}: {:+.0f} points [{:+.0f}, {:+.0f}]".format(name.replace("_", " ").capitalize(), *points)
    yield f"Report: {out / 'report.html'}"
