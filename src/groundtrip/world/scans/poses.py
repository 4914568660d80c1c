"""Where each photo was taken: found by pycolmap, or read from a COLMAP folder."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
from PIL import Image

from groundtrip import progress
from groundtrip.arrays import Array, thinned
from groundtrip.errors import GroundtripError
from groundtrip.sim.render.camera import Camera
from groundtrip.world.scans.photos import FEWEST, HOW_TO_SCAN, MOST_USED, photo_files, pictures_in, read_photo

MOST_FEATURES, FEWEST_FEATURES = 3000, 40
FAINT = 0.002  # SIFT's threshold, a third of the usual: desks are plain.
SEARCHED_SIDE = 1280
USUAL_FOCAL = 0.75  # Of a phone, over the longer side.
WORST_ERROR = 2.0  # Pixels, of a point.


@dataclass(frozen=True, eq=False)
class Photo:
    name: str
    camera: Camera  # A pinhole.
    picture: Array  # Without the lens's distortion.


@dataclass(frozen=True, eq=False)
class Survey:
    """Registered photos, and the points that they share."""

    photos: list[Photo]
    points: Array
    colors: Array
    offered: int  # Photos, registered or not.
    poses_given: bool

    def transformed(self, rotation: Array, shift: Array, scale: float) -> "Survey":
        def moved(camera: Camera) -> Camera:
            position = scale * rotation @ camera.position + shift
            return replace(camera, position=position, rotation=rotation @ camera.rotation)

        photos = [replace(photo, camera=moved(photo.camera)) for photo in self.photos]
        return replace(self, photos=photos, points=scale * self.points @ rotation.T + shift)


def survey(source: Path, side: int, find_poses: bool = False, seed: int = 0, threads: int = 1) -> Survey:
    """The pictures are kept `side` pixels across. Poses in a `sparse` folder are used, unless told to `find_poses`."""
    if not find_spec("pycolmap"):
        raise GroundtripError(
            "Scanning photos takes pycolmap. Install it: pip install '.[scan]' in Groundtrip's folder."
        )
    import pycolmap

    pycolmap.logging.minloglevel = 3
    models = [] if find_poses else sorted(source.glob("sparse/**/cameras.[bt][ix][nt]"))
    if not models:
        return _found(source, side, seed, threads)
    files = {path.name: path for path in photo_files(source)}
    try:
        model = pycolmap.Reconstruction(models[0].parent)
    except (ValueError, RuntimeError, IndexError, MemoryError) as error:
        raise GroundtripError(f"Cannot read the poses in {models[0].parent}. Pass --find-poses.") from error
    paths = {
        image.name: files[Path(image.name).name] for image in model.images.values() if Path(image.name).name in files
    }
    if len(paths) < FEWEST:
        raise GroundtripError(f"The poses in {models[0].parent} are of other photos. Pass --find-poses.")
    return _survey_of(model, {name: (path.name, path) for name, path in paths.items()}, side, len(files), True)


def _found(source: Path, side: int, seed: int, threads: int) -> Survey:
    import pycolmap

    with TemporaryDirectory() as scratch:
        folder, database = Path(scratch) / "images", Path(scratch) / "features.db"
        paths = _staged(pictures_in(source), folder)
        pycolmap.set_random_seed(seed)
        _extract(database, folder, list(paths), threads)
        progress.advance("Finding the poses", 1, 3)
        matching = pycolmap.FeatureMatchingOptions(num_threads=threads, use_gpu=False)
        pycolmap.match_exhaustive(database, matching_options=matching)
        progress.advance("Finding the poses", 2, 3)
        options = pycolmap.IncrementalPipelineOptions(num_threads=threads, random_seed=seed, max_num_models=3)
        options.init_num_trials = 40
        models = pycolmap.incremental_mapping(database, folder, Path(scratch) / "sparse", options).values()
        progress.advance("Finding the poses", 3, 3)
        model = max(models, key=lambda model: model.num_reg_images(), default=None)
        if model is None or model.num_reg_images() < max(FEWEST, len(paths) / 3):
            count = model.num_reg_images() if model else 0
            raise GroundtripError(f"Only {count} of the {len(paths)} pictures of {source} register. {HOW_TO_SCAN}")
        return _survey_of(model, paths, side, len(paths), False)


def _staged(pictures: Iterable[tuple[str, Array]], folder: Path) -> dict[str, tuple[str, Path]]:
    """Each one's own name and its file, by COLMAP's name. Those of one size share a folder, and so a lens."""
    paths, textured = {}, 0
    detector = cv2.SIFT.create(contrastThreshold=0.01)
    for number, (name, picture) in enumerate(pictures):
        path = folder / "{1}x{0}".format(*picture.shape) / f"{number:04}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(path, quality=97)
        paths[path.relative_to(folder).as_posix()] = name, path
        step = max(max(picture.shape) // 640, 1)
        textured += textured >= FEWEST or len(detector.detect(picture[::step, ::step, 1])) >= FEWEST_FEATURES
    if textured < FEWEST:
        raise GroundtripError(f"Only {textured} of the {len(paths)} pictures show detail to register. {HOW_TO_SCAN}")
    return paths


def _extract(database: Path, folder: Path, names: list[str], threads: int) -> None:
    import pycolmap

    progress.advance("Finding the poses", 0, 3)
    reading = pycolmap.ImageReaderOptions(camera_model="SIMPLE_RADIAL", default_focal_length_factor=USUAL_FOCAL)
    options = pycolmap.FeatureExtractionOptions(num_threads=threads, use_gpu=False, max_image_size=SEARCHED_SIDE)
    options.sift.max_num_features, options.sift.peak_threshold = MOST_FEATURES, FAINT
    pycolmap.extract_features(database, folder, names, pycolmap.CameraMode.PER_FOLDER, reading, options)


def _survey_of(model: Any, paths: dict[str, tuple[str, Path]], side: int, offered: int, given: bool) -> Survey:
    images = [image for image in model.images.values() if image.has_pose and image.name in paths]
    images = list(thinned(sorted(images, key=lambda image: paths[image.name][0]), MOST_USED))
    photos = [_photo(image, *paths[image.name], side) for image in images]
    points = [point for point in model.points3D.values() if point.error < WORST_ERROR and point.track.length() > 2]
    if len(points) < 50:
        raise GroundtripError(f"The photos share only {len(points)} points. {HOW_TO_SCAN}")
    return Survey(photos, np.array([p.xyz for p in points]), np.array([p.color for p in points]), offered, given)


def _photo(image: Any, name: str, path: Path, side: int) -> Photo:
    lens, picture = image.camera, read_photo(path, upright=False)  # COLMAP ignores the orientation tag.
    scale = min(side / max(lens.width, lens.height), 1.0)
    size = (round(scale * lens.width), round(scale * lens.height))
    rotation = image.cam_from_world().rotation.matrix().T
    camera = Camera(image.projection_center(), rotation, scale * lens.mean_focal_length(), size)
    pixels = lens.img_from_cam(camera.rays().reshape(-1, 3)).reshape(*size[::-1], 2)
    source = cv2.resize(picture, (2 * size[0], 2 * size[1]), interpolation=cv2.INTER_AREA)
    places = cv2.resize((2 * scale * pixels - 0.5).astype(np.float32), source.shape[1::-1])
    straight = cv2.remap(source, places[..., 0], places[..., 1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return Photo(name, camera, cv2.resize(straight, size, interpolation=cv2.INTER_AREA))
