"""Name a broken installation before it fails in some obscure way."""

from importlib import metadata

from groundtrip.errors import GroundtripError

INSTALL_LEROBOT = "Install it beside Groundtrip, on Python 3.12 or newer: pip install '.[lerobot]' in its folder."
INSTALL_VIEWER = "Install it beside Groundtrip: pip install '.[viewer]' in its folder."


def check_mujoco() -> None:
    """Before release 4, `mujoco` held the files that `mujoco-core` now does, so each overwrites the other."""
    for distribution in metadata.distributions(name="mujoco"):
        if int(distribution.version.partition(".")[0]) < 4:
            raise GroundtripError(
                f"mujoco {distribution.version} is installed beside mujoco-core, and the two overwrite each other's "
                "files. LeRobot's aloha, hilserl and libero extras bring it. Give Groundtrip an environment of its "
                "own; or, to keep it here, run: pip install --force-reinstall 'mujoco>=4.2'"
            )
