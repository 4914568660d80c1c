"""Our renderer beside tuned OSMesa: no shadows or multisampling, color only, one thread. Needs PyOpenGL and OSMesa."""

import os
import time

os.environ["LP_NUM_THREADS"] = "0"  # Before OSMesa loads.

import numpy as np
from common import data, main, show

import groundtrip as gt
from groundtrip.arrays import overlap
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.opengl import OpenGLRenderer
from groundtrip.sim.render.rasterizer import Lighting, render
from groundtrip.sim.render.scene_renderer import SceneRenderer
from groundtrip.sim.render.views import View

SIZE = (96, 96)


def rate(draw, poses):
    draw(*poses[0])
    began = time.process_time()
    for pose in poses * 5:
        draw(*pose)
    return 5 * len(poses) / (time.process_time() - began)


def compare(name, robot):
    task, rng = gt.stand_in().task, np.random.default_rng(0)
    spec = robot.scene(30, task.table)
    task.build(spec)
    studio = SceneRenderer(spec.compile(), robot, task, task.draw(rng, 0), task.table)
    view = View("", Camera.looking(np.array([0.45, -0.4, 0.35]), np.array([0.15, 0, 0.1]), 130, SIZE), ())
    surfaces, light, poses = studio.surfaces(view), Lighting(shadow=0.0), []
    for angles in rng.uniform(-0.8, 0.8, (60, 6)):
        poses.append([part.copy() for part in studio.posed(np.append(angles, studio.qpos[6:]))])
    opengl_renderer = OpenGLRenderer(studio.model, np.unique(studio.shapes.owners), studio.sizes, SIZE)

    def ours(*pose):
        return render(view.camera, studio.shapes, *pose, surfaces, light)

    speeds = (
        rate(ours, poses),
        rate(lambda *pose: opengl_renderer.colors(view.camera, *pose, surfaces.colors, light), poses),
    )
    beside = f"{speeds[0]:.0f} and {speeds[1]:.0f} frames a second, {len(studio.shapes.faces)} triangles"
    show(f"{name}: speed over OSMesa's", speeds[0] / speeds[1], least=3, beside=beside)
    theirs = [
        opengl_renderer.over(surfaces.backdrop, view.camera, *pose, surfaces.colors, light).geoms >= 0 for pose in poses
    ]
    show(f"{name}: overlap of the silhouettes", overlap([ours(*pose).geoms >= 0 for pose in poses], theirs), least=0.97)
    opengl_renderer.close()


def built_in():
    compare("built in", gt.load_robot())


def meshes():
    compare("meshes", gt.load_robot(model=data("../models/so101/so101.xml")))


if __name__ == "__main__":
    main(built_in, meshes)
