"""MuJoCo: robots, servos, twins, tasks and batched stepping."""

from groundtrip.installation import check_mujoco

check_mujoco()
