"""A person who clicks points of the stand-in's arm. They see its pictures, so they know its true camera and joints."""

import numpy as np
from scipy.spatial.transform import Rotation

from groundtrip.arrays import stream
from groundtrip.corrections.file import Click
from groundtrip.standin.camera import NAME
from groundtrip.world.cameras.landmarks import landmarks_of
from groundtrip.world.cameras.standing.links import Links

OFF_BY = 3.0  # Pixels.
# How far through the first demo each frame lies, how many points are clicked there, and which they prefer.
FRAMES = (
    (0.0, 4, ("fixed_fingertip", "elbow_flex", "shoulder_lift", "wrist_flex", "shoulder_pan", "wrist_roll")),
    (0.33, 2, ("fixed_fingertip", "elbow_flex", "wrist_flex", "shoulder_lift")),
    (0.7, 2, ("fixed_fingertip", "wrist_flex", "elbow_flex", "shoulder_lift")),
)


def clicks_by_eye(rig, recording, seed):
    rng, episode, camera = stream(seed, "clicks"), recording.episodes[0], rig.camera.truth
    landmarks, links, clicks = landmarks_of(rig.robot), Links.of(rig.robot), []
    for share, count, names in FRAMES:
        frame = int(share * len(episode))
        readings = episode.state_at(np.array([frame - camera.latency * rig.fps]))
        [poses] = links.poses(rig.joint_map.to_sim(readings) - rig._hidden.zeros)
        points = np.array([poses[landmarks[name].link] @ np.append(landmarks[name].point, 1) for name in names])
        turns = rng.uniform(0, 2 * np.pi, len(names))
        pixels = camera.project(points)[:, :2] + OFF_BY * np.column_stack([np.cos(turns), np.sin(turns)])
        seen = np.flatnonzero(((pixels > 0) & (pixels < camera.size)).all(axis=1))[:count]
        clicks += [Click(NAME, episode.index, frame, names[k], tuple(pixels[k].tolist())) for k in seen]
    return clicks


def click_all(viewer, clicks, size):
    viewer.tab("Camera")
    viewer.tick("Click on its picture")
    viewer.page.wait_for_timeout(1500)  # The view swings round to the picture.
    for count, click in enumerate(clicks, 1):
        viewer.go_to(click.frame)
        viewer.choose("Point", click.point)
        viewer.click_picture(click.pixel, size)
        viewer.says(f"Points clicked: {count}.")


def camera_error(found, truth):
    """Centimeters and degrees."""
    turn = Rotation.from_matrix(found.rotation @ truth.rotation.T).magnitude()
    return 100 * np.linalg.norm(found.position - truth.position), np.degrees(turn)
