"""How the built-in SO arms look: their printed parts and servos, lofted from measurements in millimeters.

The parts are only drawn. The boxes in so100.xml and so101.xml are what collides. Each part is about convex, and is
described in its link's frame as it lies on an SO-100. The SO-101 has nearly the same parts in slightly other places.
"""

from functools import cache

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from groundtrip.arrays import Array
from groundtrip.sim.render.lofts import Solid, loft
from groundtrip.sim.robots.outlines import HULL_GROUP

PLASTIC, SERVO = (0.93, 0.76, 0.2, 1.0), (0.15, 0.15, 0.17, 1.0)
SO101_HAND_ROLL = 0.04868  # Radians, as in so101.xml.

Parts = dict[str, Solid]
Profile = tuple[tuple[float, float], ...]  # A width at several places along a link.


def add_parts(spec: mujoco.MjSpec) -> None:
    """Draw a built-in arm as its parts, in place of its boxes."""
    for box in spec.geoms:
        box.group = HULL_GROUP
    for link, parts in _links(spec.modelname).items():
        for name, part in parts.items():
            mesh = spec.add_mesh(name=f"{link}.{name}", uservert=part.vertices.ravel() / 1000)
            mesh.userface = part.faces.ravel()
            geom = spec.body(link).add_geom(name=mesh.name, type=mujoco.mjtGeom.mjGEOM_MESH, meshname=mesh.name)
            geom.contype = geom.conaffinity = 0
            geom.rgba = SERVO if name == "servo" else PLASTIC


@cache
def _links(arm: str) -> dict[str, Parts]:
    if arm == "so100":
        wide = ((48, 35), (90, 25))
        bearing = loft("y", [(-35, -12, 12, -12, 12, 12), (-26, -9, 9, -9, 9, 9)], 3)
        return {
            "base": _base(board_height=42),
            "shoulder": _shoulder(),
            "upper_arm": _upper_arm(wide),
            "lower_arm": _lower_arm(left=((0, 25.5),), right=wide),
            "wrist": {**_wrist(), "bearing": bearing},
            "hand": _hand(fingertip=106.4),
            "jaw": _jaw(),
        }
    forearm = ((41, 30), (50, 26))
    hand_roll = Rotation.from_euler("x", SO101_HAND_ROLL).as_matrix()
    mirror = np.diag([1.0, -1.0, 1.0])
    return {
        "base": _placed(_base(board_height=29), (-6.4, 0, -2.4)),
        "shoulder": _placed(_shoulder(), (-0.2, 0, -48.3)),
        "upper_arm": _placed(_upper_arm(((63, 31.5), (92, 24.5))), (0, 18.3, 0)),
        "lower_arm": _placed(_lower_arm(forearm, forearm), (0, 18.3, 0)),
        "wrist": _placed(_wrist(), (1, 18.1, 0), mirror),
        "hand": _placed(_hand(fingertip=105.4), (-1, 0, 0), hand_roll),
        "jaw": _placed(_jaw(), (0, -18.8, 0)),
    }


def _placed(parts: Parts, shift: tuple[float, float, float], matrix: Array | None = None) -> Parts:
    matrix = np.eye(3) if matrix is None else matrix
    return {name: part.transformed(matrix).shifted(*shift) for name, part in parts.items()}


def _block(axis: str, start: float, end: float, *section: float) -> Solid:
    return loft(axis, [(start, *section), (end, *section)])


def _base(board_height: float) -> Parts:
    foot_edges = [(-15.5, 10, 43), (0, 10, 43), (22, 10, 55.5), (30, 10, 55.5), (48, 10, 45), (71, 22, 31)]
    foot = loft("x", [(*edges, 0, 16.5, 2) for edges in foot_edges])
    collar_widths = [(-21, 22.5), (18, 22.5), (57, 15.5), (59.4, 13)]
    return {
        "left_foot": foot,
        "right_foot": foot.mirrored(),
        "column": loft("z", [(0, -15.5, 21, -22, 22, 3), (58, -15.5, 21, -22, 22, 3), (72, -15.5, 27, -18, 18, 5)]),
        "collar": loft("x", [(x, -half, half, 38, 58, 1) for x, half in collar_widths]),
        "board": _block("x", -25, -21, -25.5, 25.5, board_height, board_height + 41.5, 3),
        "servo": _block("z", 29, 63, 10, 55.4, -12.4, 12.4, 2),
    }


def _shoulder() -> Parts:
    ear_widths = [(-12, 4), (-8.5, 8.5), (0, 12), (24, 11)]
    spine = [(2, 20, 35, -13, 16, 2), (13, 23, 47.8, -19.5, 19.5, 3), (59, 23, 47.8, -19.5, 19.5, 3)]
    return {
        "lower_ear": loft("x", [(x, -half, half, 2, 12, 1) for x, half in ear_widths]),
        "upper_ear": loft("x", [(x, -half, half, 48.3, 58.3, 1) for x, half in ear_widths]),
        "spine": loft("z", spine),
        "sleeve": _block("z", 58.3, 86.3, 14.5, 50.8, -26.3, 26.3, 5),
        "servo": _block("y", -17.5, 17.5, 18.2, 43, 67.3, 112.7, 2),
    }


def _fork(left: Profile, right: Profile, end: float) -> Parts:
    """Two prongs, the web that joins them, and a strut on each side of the window for the cable. It lies along x."""

    def outer(profile: Profile, x: float) -> float:
        return float(np.interp(x, *np.transpose(profile)))

    prong = [(-12, 18.5, 4), (-8.5, 18.5, 8.5), (0, 18.5, 12), (24, 17, 12), (49, 5, 12)]  # x, inner edge, half height.
    strut = [(76, 4), (82, 8.5), (end, 8.5)]
    parts = {"web": loft("x", [(x, -outer(right, x), outer(left, x), -12, 12, 3) for x in (49, 63, 76)])}
    for side, profile in (("left", left), ("right", right)):
        pieces = {
            "prong": loft("x", [(x, inner, outer(profile, x), -half, half, 3) for x, inner, half in prong]),
            "strut": loft("x", [(x, inner, outer(profile, x), -12, 12, 3) for x, inner in strut]),
        }
        parts |= {f"{side}_{name}": piece if side == "left" else piece.mirrored() for name, piece in pieces.items()}
    return parts


def _upper_arm(profile: Profile) -> Parts:
    upright = np.eye(3)[::-1]
    return {
        **_placed(_fork(profile, profile, end=94), (0, 0, 0), upright),
        "socket": _block("z", 94, 130.2, -12, 12.5, -25, 25, 3),
        "servo": _block("y", -17.5, 17.5, -7.2, 38.2, 100.2, 125, 2),
    }


def _lower_arm(left: Profile, right: Profile) -> Parts:
    return {
        **_fork(left, right, end=90.7),
        "sleeve": _block("x", 90.7, 118.7, -26.3, 26.3, -15, 21.9, 5),
        "servo": _block("y", -17.5, 17.5, 99.7, 145.1, -7.2, 17.6, 2),
    }


def _wrist() -> Parts:
    ear_heights = [(-12, 4), (-8.5, 8.5), (0, 12), (26, 11)]
    ear = loft("x", [(x, 18.3, 27, -half, half, 2) for x, half in ear_heights])
    housing = [(-35, 24, 62, 15.5), (-15, 23, 61, 15.5), (0, 23, 56, 15.5), (14, 22, 48, 15), (23, 20, 39, 13.5)]
    return {
        "left_ear": ear,
        "right_ear": ear.mirrored(),
        "housing": loft(
            "y", [(y, back, front, -half, half, 2) for y, back, front, half in [*housing, (28, 20, 30, 10)]]
        ),
        "servo": _block("x", 26, 58.5, -35.4, 10.2, -12.4, 12.4, 2),
    }


def _hand(fingertip: float) -> Parts:
    cradle = [(-35.2, 44, 15.5), (-24, 41, 16.5), (-16, 38.5, 24), (-5, 38.5, 24), (4, 14, 24)]
    # From the tip: the half width, the outer face and the gripping face, which rises in steps.
    finger = [
        (-68.4, 15.5, -35.2, -15), (-61.4, 12.6, -35.2, -15), (-59.4, 11.9, -34.4, -15), (-59.3, 11.9, -34.4, -13.3),
        (-50, 9.6, -31, -13.3), (-39.5, 8.6, -27.2, -13.3), (-39.4, 8.6, -27.2, -11.7), (-20.1, 7.3, -20.2, -11.7),
        (-20, 7.3, -20.2, -9.9), (-10.1, 5.8, -16.6, -9.9), (-10, 5.8, -16.6, -7.9), (-4.4, 4.1, -14.5, -7.9),
        (-1.4, 2.4, -13.3, -7.9), (0, 0.9, -12, -7.9),
    ]  # fmt: skip
    sections = [(fingertip + x, -half, half, outer, inner, 0.55 * half, 0.6) for x, half, outer, inner in finger]
    return {
        "horn": loft("x", [(x, -12, 12, -12, 12, 12) for x in (0, 6)], 3),
        "plate": _block("x", 6, 12, -24, 24, -16, 30, 6),
        "cradle": loft("z", [(z, 6, front, -half, half, 2.5) for z, front, half in cradle]),
        "servo": _block("y", -17.5, 17.5, 12, 36.8, -15, 30.4, 2),
        "finger_root": loft("x", sections[:5], 3),
        "finger": loft("x", sections[4:], 3),
    }


def _jaw() -> Parts:
    cheek_edges = [(-10, 19, 24, -3.5, 3.5), (-7, 19, 24, -7, 7), (0, 19, 24, -10, 10), (20, 16, 20, -10, 8)]
    cheek = loft("x", [(*edges, 0.6) for edges in cheek_edges])
    # The half width, the gripping face and the outer face.
    finger = [
        (21, 11.5, -8.3, 7.7), (26, 9.7, -8.3, 7.2), (40, 8.2, -8.3, 5.7), (59, 7.1, -8.3, 3.7), (61.9, 6.9, -8.3, 2.3),
        (62, 6.9, -10.3, 2.3), (71.9, 5.6, -10.3, -2.6), (72, 5.6, -12.3, -2.6), (78, 3.9, -12.3, -5.6),
        (81, 2, -12.3, -7.2), (82, 0.8, -12.3, -8.4),
    ]  # fmt: skip
    return {
        "left_cheek": cheek,
        "right_cheek": cheek.mirrored(),
        "bridge": _block("z", -10, 8, 15, 22, -19.5, 19.5, 2),
        "finger": loft("x", [(x, -half, half, inner, outer, 0.6, 0.5 * half) for x, half, inner, outer in finger], 3),
    }
