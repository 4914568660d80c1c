"""Make a maker's mesh light enough to draw."""

import fast_simplification
import numpy as np

from groundtrip.arrays import Array

FEW_FACES = 300  # A mesh with no more is left as it is.
_FEWEST_FACES = 60  # Below this a thin plate loses its corners.
_EAGERNESS = 3
_LAST_THRESHOLD = 1e-9 * 102**_EAGERNESS  # The squared error that the library allows in its last round.


def simplified(vertices: Array, faces: Array, detail: float) -> tuple[Array, Array]:
    """The mesh without features smaller than `detail` meters, and with few faces where it is flat.

    Edges are collapsed by their quadric error. The slivers of a CAD export would stop that, so they go first.
    """
    if len(faces) <= FEW_FACES:
        return vertices, faces
    merged, kept = _merged_on_grid(vertices, faces, detail)
    if len(kept) < _FEWEST_FACES:
        return simplified(vertices, faces, detail / 2) if detail > 1e-5 else (vertices, faces)
    scale = np.sqrt(_LAST_THRESHOLD) / (2 * detail)
    fewer, kept = fast_simplification.simplify(
        scale * merged, kept, target_count=_FEWEST_FACES, agg=_EAGERNESS, preserve_border=True
    )
    return fewer / scale, kept


def _merged_on_grid(vertices: Array, faces: Array, cell: float) -> tuple[Array, Array]:
    cells = np.round(vertices / cell).astype(np.int64)
    _, cluster, counts = np.unique(_row_keys(cells - cells.min(axis=0)), return_inverse=True, return_counts=True)
    merged = np.column_stack([np.bincount(cluster, column) for column in vertices.T]) / counts[:, None]
    kept = cluster[faces]
    kept = kept[(kept != np.roll(kept, 1, axis=1)).all(axis=1)]
    turned = np.take_along_axis(kept, (np.argmin(kept, axis=1)[:, None] + np.arange(3)) % 3, axis=1)
    return merged, turned[np.unique(_row_keys(turned), return_index=True)[1]]


def _row_keys(rows: Array) -> Array:
    """One number for each row of three, which sorts far faster than the rows do."""
    return (rows[:, 0] << 42) | (rows[:, 1] << 21) | rows[:, 2]
