"""Pages that open offline, each in one file."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from groundtrip.arrays import Array
from groundtrip.data.episode import OBJECTS, Recording
from groundtrip.reconstruct.scene import Scene
from groundtrip.report import charts, figures
from groundtrip.report.animation import Animation
from groundtrip.report.verdict import verdict_of
from groundtrip.sim.sensors import objects
from groundtrip.sim.twin import Twin
from groundtrip.stats.intervals import pair_text, rate_text

if TYPE_CHECKING:
    from groundtrip.diagnose.attribution import Steps


def page(template: str, **values: Any) -> str:
    loader = PackageLoader("groundtrip.report")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    pages.filters |= {"rate": rate_text, "verdict": pair_text}
    return pages.get_template(template).render(**values)


def run_report(
    summary: Mapping[str, Any],
    twin: Twin,
    scene: Scene | None,
    sim: Recording,
    clip: Animation,
    footage: Sequence[Mapping[str, Any]],
    wording: str | None,
    has_preview: bool,
) -> str:
    origin = summary["fit"].get("scored_on") or summary["inspect"]["origin"]
    firsts = np.array([e.extras[OBJECTS][0] for e in sim.episodes]).reshape(-1, len(objects.FIELDS))
    firsts = firsts[firsts[:, 0] > 0]
    example = twin.record.get("example")
    return page(
        "run.html",
        run=summary,
        sources=_sources([sim.provenance()]),
        origin=origin,
        wording=wording,
        has_preview=has_preview,
        curves=example and figures.curves(example, twin.robot.joints, origin),
        grasps=figures.grasp_map(
            _ends(scene), np.stack([firsts[:, objects.XY], firsts[:, objects.GOAL]], axis=1), origin
        ),
        animation=figures.animation(clip),
        outcome=clip.outcome,
        cameras=[(row, _overlay(twin, row)) for row in twin.record.get("cameras", ())],
        clips=[
            (row, figures.moving(row["clip"], row["fps"])) for row in {row["camera"]: row for row in footage}.values()
        ],
        verdict=verdict_of(summary),
        footage=[(row, figures.frames(row)) for row in footage],
    )


def _overlay(twin: Twin, row: Mapping[str, Any]) -> str | None:
    """Of a camera that failed. The others have their footage in the report."""
    picture = twin.overlays.get(row.get("overlay", "").removeprefix("overlays/"))
    return figures.data_uri(picture, "png") if picture and not row["grounded"] else None


def scene_preview(scene: Scene, clips: Mapping[int, Animation], takes: Sequence[bytes] = ()) -> str:
    return page(
        "scene.html",
        scene=scene,
        summary=scene.summary(),
        takes=[figures.data_uri(take, "jpeg") for take in takes],
        grasps=figures.grasp_map(_ends(scene), np.empty((0, 2, 2)), "recorded"),
        clips=[(episode, figures.animation(clip), clip.outcome) for episode, clip in clips.items()],
    )


def comparison_report(result: Mapping[str, Any]) -> str:
    slices = {name: score["slices"] for name, score in result["policies"].items() if len(score["slices"]) > 1}
    overall = charts.intervals({result["evidence"]: result["policies"], **result.get("simulated", {})})
    return page("compare.html", result=result, overall=overall, by_slice=slices and charts.intervals(slices))


def diagnosis_report(found: Mapping[str, Any], steps: Sequence["Steps"], demos: Mapping[str, Array]) -> str:
    from groundtrip.report.timeline import embedding, timeline

    pictures = (
        {
            "timeline": timeline(steps, found["episodes"], found["outcomes"], found["fps"]),
            "embedding": embedding(demos, steps),
        }
        if steps
        else {}
    )
    return page("diagnosis.html", found=found, **pictures)


def study_report(summary: Mapping[str, Any]) -> str:
    slices = {
        part: {name: s["slices"][part] for name, s in summary["conditions"].items()} for part in ("nominal", "shifted")
    }
    sweeps = {name: charts.intervals({name: scores}) for name, scores in summary["sweeps"].items()}
    return page("study.html", study=summary, by_slice=charts.intervals(slices), sweeps=sweeps)


def _sources(datasets: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """The recorded datasets behind these, each once."""
    found = [leaf for one in datasets for leaf in (_sources(one["made_from"]) if one.get("made_from") else [one])]
    return list({one["sha256"]: one for one in found}.values())


def _ends(scene: Scene | None) -> Array:
    items = [carry.item for demo in (scene.demos if scene else ()) for carry in demo.carries]
    return np.reshape([(item.position[:2], item.goal[:2]) for item in items], (-1, 2, 2))
