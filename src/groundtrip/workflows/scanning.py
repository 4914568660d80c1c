"""From photos, a video or a .ply to a stored scan of an object or a bench."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.spatial import ConvexHull

from groundtrip import progress, storage
from groundtrip.arrays import Array
from groundtrip.data.formats.phone import is_video
from groundtrip.errors import GroundtripError
from groundtrip.parallel import alone, cores
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.splats.cloud import Splats
from groundtrip.sim.render.splats.drawing import draw
from groundtrip.sim.render.splats.ply import read_ply, write_ply
from groundtrip.sim.twin import Twin
from groundtrip.world.scans.cutting import Shape, shape_of, shows_a_table, within
from groundtrip.world.scans.levelling import levelled_alone, levelled_by_cameras, zoomed_in
from groundtrip.world.scans.models import object_spec
from groundtrip.world.scans.poses import Photo, survey
from groundtrip.world.scans.registering import with_scan
from groundtrip.world.scans.stored import WHOLE

EVERY = 8  # One photo in so many is held out.


@dataclass(frozen=True)
class Scanning:
    """Settings of `scan`."""

    size: float | None = None  # An object's longest side along the table, in meters.
    mass: float | None = None  # Kilograms. By default it follows from the volume.
    bench: bool = False
    find_poses: bool = False  # Even where the folder has COLMAP's.
    steps: int = 4000
    gaussians: int = 40_000
    pixels: int = 480  # Along each photo's longer side.
    seed: int = 0

    def __post_init__(self) -> None:
        checks = {
            "Pass --size, the object's longest side along the table in meters, or --bench": self.size or self.bench,
            "--size is in meters, from 0.005 to 2: 0.12 for 12 cm": self.size is None or 0.005 <= self.size <= 2,
            "--mass is in kilograms, from 0.0005 to 100": self.mass is None or 0.0005 <= self.mass <= 100,
            "That --mass is denser than lead. Give kilograms": (self.mass or 0) < 12_000 * (self.size or 1) ** 3,
            "A bench has no --mass. Leave it out": not (self.bench and self.mass),
            "--steps lies between 20 and 100,000": 20 <= self.steps <= 100_000,
            "--gaussians lies between 20,000 and 3,000,000": 20_000 <= self.gaussians <= 3_000_000,
            "--pixels lies between 64 and 960": 64 <= self.pixels <= 960,
        }  # fmt: skip
        if broken := [message for message, holds in checks.items() if not holds]:
            raise GroundtripError(f"{broken[0]}.")


@dataclass(frozen=True, eq=False)
class _Check:
    """A held-out photo, and its render."""

    photo: Photo
    plain: Array
    metered: Array  # With the exposure of the photos that were taken near it.


def scan(
    source: Path | str,
    out: Path | str,
    settings: Scanning,
    *,
    twin: Twin | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
) -> dict[str, Any]:
    """With a `twin`, a bench is also placed in that, and `out/twin` holds the result.

    The Gaussians are fitted in one job of the `executor`, on that many `threads`.
    """
    source, out = Path(source), Path(out)
    storage.check_output(out, "scan", source)
    if twin and not (settings.bench and twin.views):
        raise GroundtripError("--twin places the scan of a --bench, and needs a grounded camera. Leave it out.")
    splats, checks, summary = _levelled(source, settings, threads or cores(), executor)
    shape = None if settings.bench else shape_of(splats)
    summary |= {"kind": "object" if shape else "bench", "gaussians": len(splats), **_scores(checks, shape)}
    from groundtrip.report.scan import scan_report

    with storage.new_folder(out, "scan") as (staged, manifest):
        if shape:
            unit = (settings.size or 1.0) / float(np.ptp(shape.vertices[:, 0]))
            splats = splats.transformed(shape.rotation, unit * shape.shift, unit)
            vertices = unit * shape.vertices
            shown = within(splats, vertices)
            summary |= _save_object(shown, vertices, settings.mass, staged)
        else:
            unit, shown, vertices = 1.0, splats, np.empty((0, 3))
            summary |= _save_twin(twin, splats, staged / "twin") if twin else {}
        write_ply(splats, staged / WHOLE)
        manifest |= {"summary": summary, "unit": unit, "source": str(source), "settings": settings}
        pairs = [(check.photo.name, check.photo.picture, check.metered) for check in checks]
        (staged / "report.html").write_text(scan_report(summary, pairs, shown, vertices), encoding="utf-8")
    return storage.plain(summary)


def _levelled(
    source: Path, settings: Scanning, threads: int, executor: Executor | None
) -> tuple[Splats, list[_Check], dict[str, Any]]:
    if not source.exists():
        raise GroundtripError(f"{source} does not exist. Pass a folder of photos, a video or a .ply file.")
    if source.suffix.lower() == ".ply" and source.is_file():
        splats = read_ply(source)
        is_opaque = splats.opacities >= np.median(splats.opacities)
        for frame in (levelled_alone, *[zoomed_in] * (not settings.bench)):
            splats = splats.transformed(*frame(splats.means[is_opaque].astype(float)))
        if not settings.bench and not shows_a_table(splats):
            raise GroundtripError(f"{source} shows no table around the object. Export it again, cropped less tightly.")
        return splats, [], {"photos": 0, "registered": 0, "poses": None}
    if not (source.is_dir() or is_video(source)):
        raise GroundtripError(f"{source} cannot be scanned. Pass a folder of photos, a video or a .ply file.")
    found = survey(source, settings.pixels, settings.find_poses, settings.seed, threads)
    found = found.transformed(*levelled_by_cameras(found.points, [photo.camera for photo in found.photos]))
    from groundtrip.world.scans.fitting import fit_splats

    fitted = replace(found, photos=[photo for number, photo in enumerate(found.photos) if number % EVERY])
    job = partial(fit_splats, fitted, settings.steps, settings.gaussians, settings.seed, threads)
    progress.advance("Fitting Gaussians", 0, settings.steps)
    splats, exposures = alone(job, executor)
    progress.advance("Fitting Gaussians", settings.steps, settings.steps)
    checks = []
    for photo in found.photos[::EVERY]:
        plain = draw(splats, photo.camera, threads=threads).color
        checks.append(_Check(photo, plain.clip(0, 255), (plain * exposures.expected(photo.camera)).clip(0, 255)))
    poses = "given" if found.poses_given else "found"
    return splats, checks, {"photos": found.offered, "registered": len(found.photos), "poses": poses}


def _scores(checks: list[_Check], shape: Shape | None) -> dict[str, Any]:
    """Means over the held-out photos. None where there are none."""

    def psnr(errors: list[Array]) -> float | None:
        ratios = [255**2 / np.mean(error**2) for error in errors if error.size]
        return float(10 * np.log10(ratios).mean()) if ratios else None

    errors = [check.metered - check.photo.picture for check in checks]
    own = [error[_silhouette(shape, check.photo.camera)] for error, check in zip(errors, checks, strict=True) if shape]
    return {
        "held_out": [check.photo.name for check in checks],
        "psnr_db": psnr(errors),
        "psnr_unmetered_db": psnr([check.plain - check.photo.picture for check in checks]),
        "object_psnr_db": psnr(own),
    }


def _silhouette(shape: Shape, camera: Camera) -> Array:

    pixels = camera.project((shape.vertices - shape.shift) @ shape.rotation)[:, :2].clip(-1e4, 1e4)
    hull = cv2.convexHull(pixels.astype(np.int32))
    return cv2.fillConvexPoly(np.zeros(camera.size[::-1], np.uint8), hull, (1,)).astype(bool)


def _save_object(splats: Splats, vertices: Array, mass: float | None, folder: Path) -> dict[str, Any]:
    spec = object_spec(vertices, splats, mass)
    body = spec.compile().body("object")
    (folder / "object.xml").write_text(spec.to_xml(), encoding="utf-8")
    write_ply(splats, folder / "object.ply")
    return {
        "size_m": np.ptp(vertices, axis=0),
        "volume_m3": ConvexHull(vertices).volume,
        "mass_kg": float(body.mass[0]),
        "mass_given": mass is not None,
        "inertia_kg_m2": body.inertia.copy(),
    }


def _save_twin(twin: Twin, splats: Splats, folder: Path) -> dict[str, Any]:
    """A long fit is kept, even if it cannot be placed."""
    try:
        placed = with_scan(twin, splats)
    except GroundtripError as error:
        return {"unplaced": str(error)}
    placed.save(folder)
    return {"placed": placed.record["scan"]}
