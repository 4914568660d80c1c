"""Small robots of the kinds that people bring, and a bench to try them on."""

import mujoco
import numpy as np

from groundtrip.data.units import JointMap
from groundtrip.sim.physics.simulator import Simulator
from groundtrip.sim.robots.robot import make_graspable
from groundtrip.sim.twin import Twin, stock_servos

FPS = 20
UP = np.array([0.0, 0.0, 1.0])

# Six torque motors, and two fingers that one weak servo slides through a tendon. The fingers close as it pulls.
PARALLEL = """<mujoco><compiler angle="radian"/>
<default><joint armature="0.05" damping="0.5" range="-2.8 2.8"/><geom type="capsule" size="0.03"/>
<motor ctrlrange="-60 60"/></default>
<worldbody><body name="base"><geom type="cylinder" size="0.06 0.05"/>
<body pos="0 0 0.1"><joint name="joint1" axis="0 0 1"/><geom fromto="0 0 0 0 0 0.1"/>
<body pos="0 0 0.1"><joint name="joint2" axis="0 1 0" range="-1.5 1.9"/><geom fromto="0 0 0 0 0 0.3"/>
<body pos="0 0 0.3"><joint name="joint3" axis="0 1 0" range="0 2.8"/><geom name="forearm" fromto="0 0 0 0 0 0.2"/>
<body pos="0 0 0.2"><joint name="joint4" axis="0 0 1"/><geom fromto="0 0 0 0 0 0.1"/>
<body pos="0 0 0.1"><joint name="joint5" axis="0 1 0" range="-1 2.4"/><geom fromto="0 0 0 0 0 0.03"/>
<body name="hand" pos="0 0 0.06"><joint name="joint6" axis="0 0 1"/><site name="wrist"/>
<geom type="box" size="0.02 0.06 0.015"/>
<body name="thumb" pos="0 0.044 0.015"><joint name="finger_a" type="slide" axis="0 -1 0" range="0 0.042"/>
<geom type="box" size="0.008 0.004 0.025" pos="0 0 0.025"/></body>
<body name="index" pos="0 -0.044 0.015"><joint name="finger_b" type="slide" axis="0 1 0" range="0 0.042"/>
<geom type="box" size="0.008 0.004 0.025" pos="0 0 0.025"/></body>
</body></body></body></body></body></body></body></worldbody>
<contact><exclude body1="thumb" body2="index"/></contact>
<tendon><fixed name="both"><joint joint="finger_a" coef="0.5"/><joint joint="finger_b" coef="0.5"/></fixed></tendon>
<equality><joint joint1="finger_a" joint2="finger_b"/></equality>
<actuator><motor joint="joint1"/><motor joint="joint2"/><motor joint="joint3"/><motor joint="joint4"/>
<motor joint="joint5"/><motor joint="joint6"/>
<position name="pull" tendon="both" kp="100" kv="10" forcerange="-60 60" ctrlrange="0 0.042"/></actuator>
<sensor><force name="wrist_force" site="wrist"/><actuatorfrc name="grip" actuator="pull"/></sensor></mujoco>"""

_LEG = """<body name="{0}" pos="{1} {2} 0"><joint name="{0}_hip"/><geom fromto="0 0 0 0 0 -0.12"/>
<body name="{0}_shin" pos="0 0 -0.12"><joint name="{0}_knee"/><geom fromto="0 0 0 0 0 -0.1"/>
<geom type="sphere" size="0.015" pos="0 0 -0.12"/></body></body>"""
_CORNERS = {"fl": (0.15, 0.08), "fr": (0.15, -0.08), "rl": (-0.15, 0.08), "rr": (-0.15, -0.08)}
WALKER = f"""<mujoco><compiler angle="radian"/>
<default><joint axis="0 1 0" armature="0.01" damping="0.3"/><geom type="capsule" size="0.01"/>
<motor ctrlrange="-12 12"/></default>
<worldbody><body name="trunk" pos="0 0 0.5"><freejoint/><geom type="box" size="0.16 0.06 0.03" mass="3"/>
<site name="imu"/>{"".join(_LEG.format(leg, *corner) for leg, corner in _CORNERS.items())}</body></worldbody>
<actuator>{"".join(f'<motor joint="{leg}_{joint}"/>' for leg in _CORNERS for joint in ("hip", "knee"))}</actuator>
<sensor><accelerometer name="imu" site="imu"/></sensor>
<keyframe><key name="home" qpos="0 0 0.3 1 0 0 0 {"0.5 -1 " * 4}"/></keyframe></mujoco>"""


def stock_twin(robot, table=0.0):
    count, servos = len(robot.joints), stock_servos(robot)
    in_radians = JointMap(robot.joints, "radians", np.ones(count), *np.zeros((4, count)))
    return Twin(robot, in_radians, FPS, servos, servos[None], table)


def glide(simulator, start, end, seconds):
    """Command a straight move between two poses, and wait half a second."""
    for share in np.minimum(np.arange(round((seconds + 0.5) * simulator.twin.fps)) / (seconds * simulator.twin.fps), 1):
        simulator.step((start + share * (end - start))[None])


def lift(twin, mass, side=0.025):
    """Squeeze a cube below the ready pose with all force, and raise it by 6 cm. Returns its rise and the pinch."""
    robot, table = twin.robot, twin.table
    arm = robot.arms[0]
    ready, rotation = arm.poses(robot.home)
    centre = np.append(ready[:2], table + side / 2)
    spec = robot.scene(twin.fps, table)
    cube = spec.worldbody.add_body(name="cube", pos=centre)
    heading = np.arctan2(rotation[1, 2], rotation[0, 2])
    cube.quat = [np.cos(heading / 2), 0, 0, np.sin(heading / 2)]
    cube.add_freejoint()
    make_graspable(cube.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=[side / 2] * 3, mass=mass))
    model = spec.compile()

    held = arm.grip_point(side + 0.004)
    down, miss = arm.solve(robot.home, centre + 0.002 * UP, rotation, held, arm.limits)
    assert miss < 0.001
    up = arm.solve(down, centre + 0.06 * UP, rotation, held, arm.limits)[0]
    down[arm.gripper] = arm.angle(side + 0.02)
    shut = down.copy()
    shut[arm.gripper] = up[arm.gripper] = arm.closed

    simulator = Simulator(twin, model, [twin.nominal])
    simulator.start(down[None])
    glide(simulator, down, shut, 0.5)
    data = simulator.batch.get_data(0)
    mujoco.mj_forward(simulator.batch.get_model(0), data)
    jaw, wrench, pinch = model.site(arm.prefix + "jaw_tip").bodyid[0], np.zeros(6), 0.0
    for number, contact in enumerate(data.contact):
        if set(model.geom_bodyid[contact.geom]) == {jaw, model.body("cube").id}:
            mujoco.mj_contactForce(model, data, number, wrench)
            pinch += wrench[0]
    glide(simulator, shut, up, 1.0)
    return simulator.batch.bind("qpos")[0, -5] - centre[2], pinch
