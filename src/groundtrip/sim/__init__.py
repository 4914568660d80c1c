"""MuJoCo: robots, servos, twins, tasks and batched stepping."""
