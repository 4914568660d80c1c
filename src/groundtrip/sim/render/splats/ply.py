"""The standard .ply of 3D Gaussian splatting. Harmonics past the first order are not kept."""

import re
from pathlib import Path

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from groundtrip.arrays import Array
from groundtrip.data.limits import OverLimit
from groundtrip.errors import GroundtripError
from groundtrip.sim.render.splats.cloud import SH0, SH1_AXES, Splats

MOST_GAUSSIANS = 3_000_000
LONGEST_HEADER = 2**14
_TYPES = {
    "float": "f4",
    "float32": "f4",
    "uint8": "u1",
    "double": "f8",
    "uchar": "u1",
    "char": "i1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
}
_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">"}
_EXPORT = "Export it again as a Gaussian splat, in the standard uncompressed PLY format."


def _numbered(stem: str, count: int) -> list[str]:
    return [f"{stem}_{number}" for number in range(count)]


_NEEDED = [*"xyz", *_numbered("scale", 3), *_numbered("rot", 4), "opacity", *_numbered("f_dc", 3)]


def read_ply(path: Path) -> Splats:
    layout, count, offset = _header(path)
    if path.stat().st_size < offset + count * layout.itemsize:
        raise GroundtripError(f"{path} is cut short: it does not hold its {count:,} Gaussians. Copy it again.")
    stored = np.memmap(path, layout, "r", offset, count)

    def columns(names: list[str]) -> Array:
        return np.array(structured_to_unstructured(stored[names], np.float32))

    rows = np.pad(columns(_NEEDED), ((0, 0), (0, 9)))
    each = sum(name.startswith("f_rest_") for name in layout.names or ()) // 3  # They are stored a color at a time.
    with np.errstate(all="ignore"):
        if each >= 3:
            first_order = columns([f"f_rest_{each * color + k}" for color in range(3) for k in range(3)])
            rows[:, 14:] = (first_order.reshape(-1, 3, 3) @ SH1_AXES).reshape(-1, 9)
        rows[:, 10], rows[:, 11:14] = rows[:, 10].clip(-20, 20), 0.5 + SH0 * rows[:, 11:14]
        is_sound = (np.abs(rows) < 1e6).all(axis=1) & (rows[:, 3:6] < 15).all(axis=1)
        is_sound &= np.abs(rows[:, 6:10]).max(axis=1) > 1e-6
    if is_sound.mean() < 0.95:
        raise GroundtripError(
            f"{path} is damaged: {1 - is_sound.mean():.0%} of its Gaussians are impossible. {_EXPORT}"
        )
    return Splats.from_rows(rows[is_sound])


def _header(path: Path) -> tuple[np.dtype, int, int]:
    """A vertex's layout, their number, and where they begin."""
    with path.open("rb") as file:
        found = re.match(rb"ply\s(.*?)end_header\r?\n", file.read(LONGEST_HEADER), re.S)
    if not found:
        raise GroundtripError(f"{path} is damaged, or no PLY file. {_EXPORT}")
    header = found[1].decode("latin-1")
    vertex = re.match(r"vertex (\d{1,18})\s(.*?)(?:^element |\Z)", header.partition("\nelement ")[2], re.S | re.M)
    properties = dict(pair[::-1] for pair in re.findall(r"^property (\w+) (\S+)", vertex[2] if vertex else "", re.M))
    order = next((order for name, order in _ORDERS.items() if f"format {name}" in header), None)
    if re.search(r"^element face [1-9]", header, re.M):
        raise GroundtripError(f"{path} is a mesh. Save it as STL or OBJ, which a task file's model takes with no scan.")
    if not (vertex and order and set(_NEEDED) <= set(properties)):
        raise GroundtripError(f"{path} holds plain points, text or compressed splats. {_EXPORT}")
    if (count := int(vertex[1])) > MOST_GAUSSIANS:
        raise OverLimit(f"{path} has {count:,} Gaussians, past the limit of {MOST_GAUSSIANS:,}. Crop it in your app.")
    try:
        layout = np.dtype([(name, order + _TYPES[kind]) for name, kind in properties.items()])
    except KeyError as error:
        raise GroundtripError(f"{path} has a property of an unknown type. {_EXPORT}") from error
    if count < 100:
        raise GroundtripError(f"{path} holds only {count} Gaussians. {_EXPORT}")
    return layout, count, found.end()


def write_ply(splats: Splats, path: Path) -> None:
    """With all three orders of harmonics, since some readers insist on those."""
    names = [*"xyz", "nx", "ny", "nz", *_numbered("f_dc", 3), *_numbered("f_rest", 45), "opacity", *_NEEDED[3:10]]
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(splats)}"]
    lines += [*(f"property float {name}" for name in names), "end_header", ""]
    with path.open("wb") as file:
        file.write("\n".join(lines).encode())
        for rows in np.array_split(np.arange(len(splats)), len(splats) // 100_000 + 1):
            part = splats[rows]
            rest = np.pad(part.sheen @ np.linalg.inv(SH1_AXES), ((0, 0), (0, 0), (0, 12))).reshape(len(part), 45)
            columns = [part.means, 0 * part.means, (part.colors - 0.5) / SH0, rest, part.logits[:, None]]
            file.write(np.hstack([*columns, part.log_scales, part.quaternions], dtype="<f4").tobytes())
