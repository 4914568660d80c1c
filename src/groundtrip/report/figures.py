"""Pictures for the pages, each as a data URI."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from scipy.ndimage import minimum_filter

from groundtrip.arrays import Array
from groundtrip.report.animation import Animation

REAL, TWIN, STOCK = "#1b1b1f", "#e0662b", "#7f9cc4"


def data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def png(figure: Figure) -> str:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=130)
    return data_uri(buffer.getvalue(), "png")


def curves(example: Mapping[str, Any], joints: Sequence[str], recorded: str) -> str:
    """One held-out episode: each joint's angle, and under it each model's error."""
    columns = min(3, len(joints))
    rows = -(-len(joints) // columns)
    figure = Figure((9, 2.7 * rows + 0.3), layout="constrained")
    grid = figure.subplots(2 * rows, columns, sharex=True, squeeze=False, height_ratios=[2, 1] * rows)
    seconds, real = example["seconds"], np.array(example["real"])
    for j, joint in enumerate(joints):
        angle, error = grid[2 * (j // columns) :, j % columns][:2]
        angle.set_title(joint, fontsize=10, parse_math=False)
        angle.plot(seconds, real[:, j], color=REAL, linewidth=2.6, label=recorded)
        for name, color in (("stock", STOCK), ("twin", TWIN)):
            angle.plot(seconds, np.array(example[name])[:, j], color=color, linewidth=1.1, label=name)
            error.plot(seconds, np.array(example[name])[:, j] - real[:, j], color=color, linewidth=1.1)
    for row, axes in enumerate(grid[:, 0]):
        axes.set_ylabel("error, °" if row % 2 else "angle, °")
    for axes in grid[-1]:
        axes.set_xlabel("seconds")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    return png(figure)


def grasp_map(real: Array, generated: Array, recorded: str) -> str:
    """Seen from above. Both arrays are (N, 2, 2): each object's start and goal."""
    figure = Figure((7.5, 5), layout="constrained")
    axes = figure.subplots()
    for points, name, size, colors in (
        (generated, "generated", 9, (TWIN, STOCK)),
        (real, recorded, 30, (REAL, "#1f4f96")),
    ):
        for end, marker in enumerate("os" if len(points) else ""):
            style: dict[str, Any] = (
                {"alpha": 0.55, "linewidths": 0} if points is generated else {"edgecolors": "white", "linewidths": 0.5}
            )
            label = f"{name} {('starts', 'goals')[end]}"
            x, y = 100 * points[:, end].T
            axes.scatter(x, y, s=size, c=colors[end], marker=marker, label=label, **style)
    axes.set(xlabel="ahead of the base, cm", ylabel="to its left, cm")
    axes.set_aspect("equal", "datalim")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return png(figure)


def frames(shots: Mapping[str, Any]) -> str:
    """A row for each moment: real, raw and grounded, then the real frame under the twin's outlines."""
    overlay = shots["real"].copy()
    for label, color in ((1, (255, 40, 200)), (2, (0, 255, 255))):
        inside = shots["labels"] == label
        overlay[inside & ~minimum_filter(inside, (1, 3, 3))] = color
    sheet = Image.fromarray(
        np.vstack(list(np.concatenate([shots["real"], shots["raw"], shots["grounded"], overlay], axis=2)))
    )
    sheet.thumbnail((1600, 1600))
    sheet.save(buffer := io.BytesIO(), "JPEG", quality=88)
    return data_uri(buffer.getvalue(), "jpeg")


def animation(clip: Animation) -> str:
    return moving((np.asarray(Image.fromarray(picture).reduce(2)) for picture in clip.pictures), clip.fps)


def moving(pictures: Iterable[Array], fps: float) -> str:
    first, *others = map(Image.fromarray, pictures)
    options: dict[str, Any] = {"duration": round(1000 / fps), "loop": 0, "quality": 70, "method": 1}
    first.save(buffer := io.BytesIO(), "WEBP", save_all=True, append_images=others, **options)
    return data_uri(buffer.getvalue(), "webp")
