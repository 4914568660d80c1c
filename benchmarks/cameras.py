"""Camera grounding, on real footage and on the stand-in. Fits and twins' videos come from the command line."""

import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import av
import numpy as np
from common import QUICK_FIT, command, data, kept, main, show
from scipy.ndimage import binary_dilation, label
from scipy.spatial.transform import Rotation

import groundtrip as gt
from groundtrip.arrays import overlap
from groundtrip.data.formats.lerobot.writer import EpisodeWithVideo, write_lerobot
from groundtrip.data.formats.video import encode, read_frames
from groundtrip.parallel import ordered, pool
from groundtrip.reconstruct.posing import PosedEpisode, demos_to_pose, view_of
from groundtrip.reconstruct.seen_things import pinch_point
from groundtrip.sim.render.scene_renderer import LABELS
from groundtrip.standin.recorder import record_dataset
from groundtrip.world.cameras.scoring import motion_overlap

TOP, WRIST = "observation.images.secondary_0", "observation.images.main"
SIDES = ("observation.images.left", "observation.images.right")
FITTED, UNSEEN = "5:15", "15:20"


def panda():
    return data("../models/panda/panda.xml")


@cache
def fitted(dataset, episodes):
    """The twin's folder, and the seconds that the fit took."""
    out = kept(f"twin-{dataset.name}-{episodes.replace(':', '-')}")
    model = ["--model", panda()] if "franka" in dataset.name else []
    return out, command("fit", dataset, "--episodes", episodes, *model, "--out", out)[1]


def overlaps(dataset, twin, episodes):
    """By grounded camera, each episode's motion overlap."""
    if not (cameras := gt.Twin.load(twin).cameras):
        return {}
    scores = {camera: [] for camera in cameras}
    with tempfile.TemporaryDirectory() as folder:
        command("replay", dataset, "--episodes", episodes, "--twin", twin, "--videos", Path(folder) / "videos")
        for episode in gt.read(dataset, episodes=episodes).episodes:
            for camera in cameras:
                with av.open(Path(folder) / f"videos/{camera}/episode_{episode.index:06d}.mp4") as video:
                    drawn = [frame.to_ndarray(format="rgb24") for frame in video.decode()]
                scores[camera].append(motion_overlap(drawn, read_frames(episode, camera, None)))
    return scores


def show_overlap(name, scores, least=None):
    show(f"{name}: motion overlap", np.mean(scores or 0), least=least, beside=str(np.round(scores or [], 2)))


def so100():
    twin, seconds = fitted(data("so100-video"), FITTED)
    scores = overlaps(data("so100-video"), twin, UNSEEN)
    show_overlap("so100-video, fixed", scores.get(TOP), 0.6)
    show_overlap("so100-video, wrist", scores.get(WRIST), 0.55)
    show("so100-video: the fit's time over 2 minutes a camera", seconds / 240, most=1, beside=f"{seconds:.0f} s")


def refilmed(recording, name, clip_of):
    """A dataset of the same episodes, numbered from 0, with the videos that `clip_of` gives for episode and camera."""

    def episodes():
        for episode in recording.episodes:
            clips = {camera: clip_of(episode, camera) for camera in recording.filmed}
            videos = {camera: encode(clip, round(recording.fps), "h264") for camera, clip in clips.items()}
            shortened = replace(episode.cut(0, min(map(len, clips.values()))), extras={})
            yield EpisodeWithVideo(shortened, videos, {camera: clip[:1] for camera, clip in clips.items()})

    write_lerobot(kept(name), episodes(), replace(recording, extra_names={}), {})
    return kept(name)


def camouflaged(episode, camera):
    """Green pixels take the table's hue and, on average, its brightness. They keep their shading."""
    clip = read_frames(episode, camera, None)
    red, green, blue = np.moveaxis(clip.astype(np.int16), -1, 0)
    is_arm = (green > red + 25) if camera == WRIST else (green > red + 2) & (green > blue + 4) & (green > 30)
    is_arm = binary_dilation(is_arm, np.ones((1, 3, 3)))
    table = np.median(clip[:, 60:180, 80:200][~is_arm[:, 60:180, 80:200]], axis=0)
    brightness = clip[is_arm].mean(axis=1, keepdims=True)
    clip[is_arm] = np.clip(brightness / np.median(brightness) * table, 0, 255)
    return clip


def arm_masks(twin, episode, camera):
    posed = PosedEpisode(twin, episode)
    pictures = posed.pictures(replace(view_of(twin, camera, episode.index), cables=()), range(0, len(episode), 10))
    return [posed.renderer.labels[picture.geoms] == LABELS.index("arm") for picture in pictures]


def recolored():
    dataset = refilmed(gt.read(data("so100-video"), episodes="5:20"), "so100-recolored", camouflaged)
    folder = fitted(dataset, "0:10")[0]
    twins = [gt.Twin.load(one) for one in (folder, fitted(data("so100-video"), FITTED)[0])]
    show("recolored: cameras grounded", len(twins[0].cameras), least=2)
    unseen, scores = gt.read(data("so100-video"), episodes=UNSEEN), overlaps(dataset, folder, "10:15")
    for camera in twins[0].cameras:
        masks = [[mask for e in twin.performed(unseen) for mask in arm_masks(twin, e, camera)] for twin in twins]
        show(f"recolored, {camera}: outline against the green arm's fit", overlap(*masks), least=0.85)
        show_overlap(f"recolored, {camera}", scores[camera])


def blue_centre(picture):
    red, green, blue = np.moveaxis(picture.astype(int), -1, 0)
    patches, count = label((blue > 70) & (blue > 2.2 * red) & (blue > 1.3 * green))
    pixels = np.argwhere(patches == 1 + np.argmax(np.bincount(patches.ravel())[1:])) if count else []
    return pixels.mean(axis=0)[::-1] + 0.5 if len(pixels) > 15 else None


def nearest_to_rays(cameras, pixels):
    rays = np.array([camera.rotation @ camera.unproject(pixel) for camera, pixel in zip(cameras, pixels, strict=True)])
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    across = np.eye(3) - rays[:, :, None] * rays[:, None]
    return np.linalg.solve(across.sum(axis=0), np.einsum("cij,cj->i", across, [camera.position for camera in cameras]))


def block_misses(twin, episode, demo):
    """Meters from between the fingertips to the carried blue block, wherever both cameras show it."""
    cameras = [view_of(twin, name, episode.index).camera for name in SIDES]
    for carry in demo.carries:
        frames = list(range(carry.grasp + 3, carry.release - 2))
        clips = [read_frames(episode, name, None, frames) for name in SIDES] if frames else [[], []]
        for frame, *pictures in zip(frames, *clips, strict=True):
            pixels = [blue_centre(picture) for picture in pictures]
            if all(pixel is not None for pixel in pixels):
                fingers = pinch_point(twin.robot.arms[0], episode.state[frame], carry.item.size[1])
                yield np.linalg.norm(nearest_to_rays(cameras, pixels) - fingers)


def tabletop():
    """Episodes 11 and 12 are the only two between which neither camera was moved."""
    dataset = data("franka-tabletop")
    folder, seconds = fitted(dataset, "11")
    scores, twin = overlaps(dataset, folder, "12"), gt.Twin.load(folder)
    for camera in SIDES:
        show_overlap(f"franka-tabletop, {camera}", scores.get(camera), 0.5)
    show_overlap("franka-tabletop, wrist", scores.get("observation.images.wrist"))
    show("franka-tabletop: the fit's time over 2 minutes a camera", seconds / 360, most=1, beside=f"{seconds:.0f} s")
    [episode] = twin.episodes_of(gt.read(dataset, episodes="12"))
    misses = 1000 * np.array(list(block_misses(twin, episode, demos_to_pose(twin, [episode])[12])))
    show("the block from the fingers, median mm", np.median(misses), most=15, beside=f"{len(misses)} frames")


def scenes():
    """Each is scored on its one episode."""
    dataset, scores, slowest = data("franka-scenes"), [], 0
    for episode in map(str, range(5)):
        folder, seconds = fitted(dataset, episode)
        found, slowest = overlaps(dataset, folder, episode), max(slowest, seconds)
        scores += [found[camera][0] if camera in found else np.nan for camera in SIDES]
        print(episode, {camera: round(score, 2) for camera, [score] in found.items()})
    show("franka-scenes: fixed cameras that reach 0.4", (np.array(scores) >= 0.4).sum(), least=7)
    show("franka-scenes: the least overlap of a grounded one", np.nanmin(scores), least=0.2)
    show("franka-scenes: the slowest fit over 2 minutes a camera", slowest / 360, most=1, beside=f"{slowest:.0f} s")


def _with_wrong_videos(case):
    """Each episode gets the next one's videos. Only the first `count` are fitted."""
    name, episodes, count = case
    recording = gt.read(data(name), episodes=episodes)
    pairs = zip(recording.episodes[:count], recording.episodes[1:] + recording.episodes[:1], strict=False)
    swapped = [replace(own.cut(0, min(len(own), len(other))), videos=other.videos) for own, other in pairs]
    robot = gt.load_robot(recording.names, panda()) if "franka" in name else None
    twin = gt.fit(replace(recording, episodes=tuple(swapped)), robot, QUICK_FIT)
    return twin.record["cameras"]


def mismatched():
    cases = [("so100-video", "5:10", 5), ("so100-video", "15:17", 1), ("so100-video", "0:3", 3)]
    cases += [("franka-tabletop", "0:3", 3), ("franka-tabletop", "11:13", 2), ("franka-tabletop", "5:7", 1)]
    cases += [("franka-scenes", "1:3", 1), ("franka-scenes", "3:5", 1)]
    with pool(None) as executor:
        rows = [row for rows in ordered(_with_wrong_videos, cases, executor) for row in rows]
    best = {kind: max(row.get("explained") or -1 for row in rows if row["kind"] == kind) for kind in ("fixed", "wrist")}
    grounded, beside = sum(row["grounded"] for row in rows), f"of {len(rows)}; most explained: {best}"
    show("cameras grounded from other episodes' videos", grounded, most=0, beside=beside)


def _on_the_stand_in(seed):
    rig = gt.stand_in(seed)
    with tempfile.TemporaryDirectory() as folder:
        record_dataset(rig, 5, seed, Path(folder), with_camera=True)
        recording = gt.read(folder)
        twin = gt.fit(recording, settings=QUICK_FIT)
    if not twin.views:
        return np.inf, np.inf, np.inf
    readings = np.concatenate([episode.state for episode in recording.episodes])
    zeros = (twin.joint_map.to_sim(readings) - rig.joint_map.to_sim(readings) + rig._hidden.zeros).mean(axis=0)[:5]
    found, truth = twin.views[0].camera, rig.camera.truth
    turn = Rotation.from_matrix(found.rotation @ truth.rotation.T).magnitude()
    return 100 * np.linalg.norm(found.position - truth.position), *np.degrees([turn, np.abs(zeros).max()])


def standin(seeds=range(611, 621)):
    with pool(None) as executor:
        errors = np.array(list(ordered(_on_the_stand_in, seeds, executor)))
    beside = f"cm {errors[:, 0].round(2)}; degrees {errors[:, 1].round(2)}"
    show("stand-ins within 1 cm and 1°", (errors[:, :2] <= 1).all(axis=1).sum(), least=9, beside=beside)
    show("stand-ins: the worst joint zero, degrees", errors[:, 2].max(), beside=str(errors[:, 2].round(1)))


if __name__ == "__main__":
    main(so100, recolored, tabletop, scenes, mismatched, standin)
