"""Pictures of a representation. Each function takes arrays and returns a matplotlib `Figure`.

None of them uses pyplot, so they need no display and leave no figure open. Large inputs are
sampled. Names and labels are drawn as typed, never as mathematics.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from keras_msrl.data.columns import as_table, names_of, sample_rows, to_labels, to_numbers
from keras_msrl.data.learn_response import choose_kind
from keras_msrl.data.references import draw_reference

__all__ = [
    "plot_calibration",
    "plot_confusion",
    "plot_dimensions",
    "plot_history",
    "plot_importance",
    "plot_reference",
    "plot_representation",
    "plot_response",
]

MAX_POINTS = 4000
MAX_COORDINATES = 12
MAX_CLASSES = 30
MAX_BARS = 25
MAX_LABEL_LENGTH = 32
PANELS_ACROSS = 4
BLUE, ORANGE, GREY = "#2563a8", "#d9730d", "#8a8f98"
_PALETTE = [
    *colormaps["tab10"](range(10)),
    *colormaps["tab20"](range(1, 20, 2)),
    *colormaps["tab20b"](range(0, 20, 2)),
]
_HISTORY_TITLES = {
    "loss": "Loss",
    "information": "Information (nats)",
    "reference_divergence": "Divergence from the reference",
}


class _Sample:
    """Rows of R, with one response column as numbers, or as positions in `labels`."""

    def __init__(self, r: ArrayLike, y: Any, kind: str) -> None:
        table, coordinates = as_table(y, "y"), _coordinates(r)
        if len(table) != len(coordinates):
            raise ValueError(f"`r` has {len(coordinates)} rows but `y` has {len(table)}.")
        if np.shape(table)[1:] != (1,):
            raise ValueError(f"`y` must be one column. Received shape: {np.shape(table)}")
        if kind not in ("auto", "continuous", "categorical"):
            raise ValueError(
                f'`kind` must be "auto", "continuous" or "categorical". Received: {kind!r}'
            )
        whole = pd.DataFrame(table).iloc[:, 0]
        values = pd.Series(sample_rows(whole, MAX_POINTS))
        self.r: np.ndarray = np.asarray(sample_rows(coordinates, MAX_POINTS))
        self.name = _shown((names_of(table) or ["y"])[0])
        self.labels: list[str] = []
        if (choose_kind(whole) if kind == "auto" else kind) == "continuous":
            self.values = to_numbers(values)
            return
        counts = values.value_counts(sort=False).sort_index()
        kept = counts[counts > 0].nlargest(MAX_CLASSES).sort_index().index
        self.labels = [_shown(text) for text in to_labels(pd.Series(kept))[1][:-1]]
        self.values = kept.get_indexer(values)
        if (self.values < 0).any():
            self.values[self.values < 0] = len(kept)
            self.labels.append("(others)")

    @property
    def palette(self) -> np.ndarray:
        return np.array([*_PALETTE, (0.8, 0.8, 0.8, 1.0)])[: len(self.labels)]

    def scatter(self, ax: Axes, across: np.ndarray, up: np.ndarray) -> Any:
        size = float(np.clip(12_000 / len(across), 6, 28))
        colour: dict[str, Any]
        if self.labels:
            colour = {"c": self.palette[self.values]}
        else:  # A few outliers must not use up the colour scale.
            low, high = np.nanquantile(self.values, [0.01, 0.99])
            colour = {"c": self.values} | ({"vmin": low, "vmax": high} if low < high else {})
        return ax.scatter(across, up, size, linewidths=0, alpha=0.85, rasterized=True, **colour)


def plot_representation(
    r: ArrayLike, y: Any, *, kind: str = "auto", empty: Sequence[int] = ()
) -> Figure:
    """R, two coordinates to a panel, coloured by one response column `y`.

    `kind` is "auto", "continuous" or "categorical". With one coordinate this is `plot_response`.
    The coordinates at the positions in `empty` are labelled so.
    """
    sample = _Sample(r, y, kind)
    dim = sample.r.shape[1]
    if dim == 1:
        return plot_response(r, y, kind=kind, empty=empty)
    pairs = [(min(first, dim - 2), min(first + 1, dim - 1)) for first in range(0, dim, 2)]
    figure, axes = _panels(len(pairs), (5.6, 4.4) if dim == 2 else (4.8, 4.2), across=2)
    for ax, (first, second) in zip(axes, pairs, strict=True):
        points = sample.scatter(ax, sample.r[:, first], sample.r[:, second])
        ax.set(xlabel=_axis_name(first, empty), ylabel=_axis_name(second, empty))
    if not sample.labels:
        figure.colorbar(points, ax=axes).set_label(sample.name, parse_math=False)
        return figure
    # Texts are set afterwards, since a legend skips a label that starts with an underscore.
    legend = figure.legend(
        [Patch(color=colour) for colour in sample.palette],
        ["label"] * len(sample.labels),
        loc="outside right upper",
        ncols=1 + len(sample.labels) // 16,
        frameon=False,
        handlelength=0.9,
        title="name",
    )
    texts = [legend.get_title(), *legend.get_texts()]
    for text, shown in zip(texts, [sample.name, *sample.labels], strict=True):
        text.set(text=shown, parse_math=False)
    return figure


def plot_response(r: ArrayLike, y: Any, *, kind: str = "auto", empty: Sequence[int] = ()) -> Figure:
    """One response column `y` against each coordinate of R."""
    sample = _Sample(r, y, kind)
    dim, count = sample.r.shape[1], len(sample.labels)
    figure, axes = _panels(dim, (4.4 if dim <= 2 else 2.6, max(3.2, 0.17 * count + 0.8)))
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(sample.r)) if count else 0
    for index, ax in enumerate(axes):
        sample.scatter(ax, sample.r[:, index], sample.values + jitter)
        ax.set_xlabel(_axis_name(index, empty))
        if count:
            ax.set_yticks(range(count), sample.labels, parse_math=False)
            ax.invert_yaxis()
        if index % PANELS_ACROSS:
            ax.tick_params(labelleft=False)
        else:
            ax.set_ylabel(sample.name, parse_math=False)
    return figure


def plot_reference(r: ArrayLike, reference: Any = "uniform") -> Figure:
    """Each coordinate's histogram, against that of a named reference or a sampler."""
    coordinates = _coordinates(r)
    draws = draw_reference(reference, 100_000, _matrix(r).shape[1])
    figure, axes = _panels(coordinates.shape[1], (4.4 if coordinates.shape[1] <= 2 else 2.6, 2.8))
    bins = int(np.clip(np.sqrt(len(coordinates)), 5, 30))
    for index, ax in enumerate(axes):
        own, wanted = coordinates[:, index], draws[:, index]
        edges = np.histogram_bin_edges(np.r_[own, np.quantile(wanted, [0.001, 0.999])], bins)
        ax.stairs(np.histogram(own, edges, density=True)[0], edges, fill=True, color=BLUE)
        ax.stairs(np.histogram(wanted, edges, density=True)[0], edges, color=ORANGE, linewidth=2)
        ax.set_xlabel(f"R{index + 1}")
    axes[0].set_ylabel("Density")
    figure.legend(
        list(axes[0].patches), ["R", "Reference"], loc="outside upper right", ncols=2, frameon=False
    )
    return figure


def plot_history(history: Mapping[str, Sequence[float]]) -> Figure:
    """Training curves from Keras's logs, with each "val_" log beside its partner."""
    names = list(dict.fromkeys(name.removeprefix("val_") for name in history))
    names = [name for name in names if name in _HISTORY_TITLES]
    if not names:
        raise ValueError(f"`history` holds none of {list(_HISTORY_TITLES)}.")
    figure, axes = _panels(len(names), (3.3, 2.9))
    for name, ax in zip(names, axes, strict=True):
        for key, label, colour in ((name, "Training", GREY), (f"val_{name}", "Validation", BLUE)):
            if key in history:
                epochs = 1 + np.arange(len(history[key]))
                ax.plot(epochs, history[key], ".-", color=colour, label=label)
        ax.set_title(_HISTORY_TITLES[name], fontsize="medium")
        ax.set_xlabel("Epoch")
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes[0].legend(frameon=False)
    return figure


def plot_dimensions(
    dims: ArrayLike, information: ArrayLike, standard_errors: ArrayLike, chosen: int
) -> Figure:
    """Held-out information against dimension, from the fields of `select_dimension`'s result."""
    figure, (ax,) = _panels(1, (5.6, 3.2))
    ax.errorbar(dims, information, standard_errors, fmt="o-", color=BLUE, capsize=3)
    ax.axvline(chosen, color=ORANGE, linestyle="--", label=f"Chosen: {chosen}")
    ax.axhline(0, color=GREY, linewidth=0.5)  # From zero, noise does not look like a trend.
    ax.set(xlabel="Dimension", ylabel="Held-out information (nats)", xticks=dims)
    ax.legend(frameon=False)
    return figure


def plot_importance(
    names: Sequence[str], information_lost: ArrayLike, standard_errors: ArrayLike
) -> Figure:
    """The most important columns, from the result of `permutation_importance`."""
    lost, errors = np.asarray(information_lost), np.asarray(standard_errors)
    order = np.argsort(-lost, kind="stable")[:MAX_BARS]
    figure, (ax,) = _panels(1, (6.8, 0.9 + 0.25 * len(order)))
    ax.barh(range(len(order)), lost[order], xerr=errors[order], color=BLUE, ecolor=GREY)
    shown = [_shown(name) for name in np.asarray(names, dtype=object)[order]]
    ax.set_yticks(range(len(order)), shown, parse_math=False)
    ax.set(xlabel="Information lost without the column (nats)", ylim=(len(order) - 0.4, -0.6))
    return figure


def plot_calibration(stated: ArrayLike, observed: ArrayLike) -> Figure:
    """How often events happened, or intervals held, against the chances stated for them."""
    figure, (ax,) = _panels(1, (4.2, 3.8))
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=1)
    ax.plot(stated, observed, "o-", color=BLUE)
    ax.set(xlabel="Stated chance", ylabel="Observed share", title="Calibration")
    return figure


def plot_confusion(labels: Sequence[Any], rows: ArrayLike) -> Figure:
    """`rows[i][j]` counts those of class `labels[i]` that were predicted as `labels[j]`."""
    counts, shown = np.asarray(rows, float)[:MAX_CLASSES, :MAX_CLASSES], labels[:MAX_CLASSES]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-12)
    figure, (ax,) = _panels(1, (3.2 + 0.25 * len(shown),) * 2)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for true, predicted in np.argwhere(counts >= 0.5):
        colour = "white" if shares[true, predicted] > 0.5 else "black"
        text = f"{counts[true, predicted]:.0f}"
        ax.text(predicted, true, text, color=colour, fontsize="small", ha="center", va="center")
    names = [_shown(label) for label in shown]
    ax.set_xticks(
        range(len(names)), names, parse_math=False, rotation=90 * (max(map(len, names)) > 2)
    )
    ax.set_yticks(range(len(names)), names, parse_math=False)
    ax.set(xlabel="Predicted class", ylabel="True class")
    return figure


def _panels(
    count: int, size: tuple[float, float], *, across: int = PANELS_ACROSS
) -> tuple[Figure, list[Axes]]:
    columns, rows = min(count, across), -(-count // across)
    figure = Figure((size[0] * columns, size[1] * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _matrix(r: ArrayLike) -> np.ndarray:
    values = np.asarray(r, dtype=np.float64)
    if values.ndim not in (1, 2) or not values.size:
        raise ValueError(f"`r` must have shape (n, dim). Received: {values.shape}")
    return values.reshape(len(values), -1)


def _coordinates(r: ArrayLike) -> np.ndarray:
    return _matrix(r)[:, :MAX_COORDINATES]


def _shown(label: object) -> str:
    """One line of bounded length, so that a label cannot squeeze the plot away."""
    text = "".join(each if each.isprintable() else " " for each in str(label))
    return text if len(text) <= MAX_LABEL_LENGTH else text[: MAX_LABEL_LENGTH - 1] + "…"


def _axis_name(index: int, empty: Sequence[int]) -> str:
    return f"R{index + 1}{' (empty)' * (index in empty)}"
