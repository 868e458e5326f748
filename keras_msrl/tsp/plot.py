"""A picture of a partition of the plane."""

from typing import Any

import numpy as np


def plot_cells(
    low: np.ndarray,
    high: np.ndarray,
    log_ratios: np.ndarray,
    names: list[str],
    values: list[np.ndarray],
    ax: Any,
) -> Any:
    """Draw boxes of rank codes, evenly spaced so that text and long tails show as well."""
    import matplotlib.pyplot as plt
    from matplotlib.collections import PolyCollection

    if ax is None:
        _, ax = plt.subplots(layout="constrained")
    (left, bottom), (right, top) = (low - 0.5).T, (high + 0.5).T
    corners = np.array([(left, bottom), (right, bottom), (right, top), (left, top)])
    reach = max(np.abs(log_ratios[np.isfinite(log_ratios)]).max(), 0.1)
    boxes = PolyCollection(
        list(corners.transpose(2, 0, 1)),
        array=np.clip(log_ratios, -reach, reach),
        cmap="RdBu_r",
        clim=(-reach, reach),
        edgecolors="0.3",
        linewidths=0.3,
    )
    ax.add_collection(boxes)
    for axis, name, levels in zip((ax.xaxis, ax.yaxis), names, values, strict=True):
        n_ticks = len(levels) if len(levels) <= 12 else 5
        ticks = np.linspace(0, len(levels) - 1, n_ticks).round().astype(int)
        labels = [f"{v:.3g}" if levels.dtype.kind == "f" else str(v) for v in levels[ticks]]
        axis.set_ticks(ticks, labels, parse_math=False)
        axis.set_label_text(f"{name}, by rank", parse_math=False)
    ax.set(xlim=(-0.5, len(values[0]) - 0.5), ylim=(-0.5, len(values[1]) - 0.5))
    ax.figure.colorbar(boxes, ax=ax, label="ln(rows / rows expected under independence)")
    return ax
