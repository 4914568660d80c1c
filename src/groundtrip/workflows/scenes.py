"""Store a reconstructed scene with a preview to check it by."""

from pathlib import Path
from typing import Any

from groundtrip import storage
from groundtrip.data.episode import Recording
from groundtrip.reconstruct.replay import demo_job, replay_rig
from groundtrip.reconstruct.scene import Scene
from groundtrip.report.animation import animate
from groundtrip.rig.playback import Playback
from groundtrip.sim.twin import Twin
from groundtrip.tasks.carry.pick_place import MAX_SLOTS


def save_scene(scene: Scene, recording: Recording, twin: Twin, folder: Path | str) -> dict[str, Any]:
    """The preview films the first replay that succeeded and the first that failed. Returns the scene's summary."""
    from groundtrip.report.pages import scene_preview

    episodes, clips = {episode.index: episode for episode in twin.performed(recording)}, {}
    for verified in (True, False):
        if demo := next((d for d in scene.demos if d.verified == verified and len(d.carries) <= MAX_SLOTS), None):
            scenario, commands = demo_job(twin, episodes[demo.episode], demo)
            clips[demo.episode] = animate(replay_rig(twin, [scenario]), Playback([commands]), scenario, len(commands))
    with storage.new_folder(Path(folder), "scene") as (staged, manifest):
        manifest["scene"] = scene
        (staged / "preview.html").write_text(scene_preview(scene, clips), encoding="utf-8")
    return scene.summary()
