"""Questions about a model's tree of bodies."""

import mujoco


def subtree(model: mujoco.MjModel, root: int) -> list[int]:
    """The body and all that hang from it. MuJoCo numbers every body after its parent."""
    bodies = [root]
    for body in range(root + 1, model.nbody):
        if model.body_parentid[body] in bodies:
            bodies.append(body)
    return bodies
