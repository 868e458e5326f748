import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

from keras_msrl import plots

R = np.random.default_rng(0).uniform(size=(90, 3))


def drawn_texts(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return {text.get_text() for text in figure.findobj(Text)}


def test_points_are_the_coordinates_and_colours_are_the_response():
    figure = plots.plot_representation(R, R[:, 0] * 7)
    first, second = (ax.collections[0] for ax in figure.axes[:2])
    np.testing.assert_array_equal(first.get_offsets(), R[:, :2])
    np.testing.assert_array_equal(second.get_offsets(), R[:, 1:])
    np.testing.assert_array_equal(first.get_array(), R[:, 0] * 7)


def test_a_sample_of_many_rows_keeps_each_row_with_its_response():
    r = np.random.default_rng(1).uniform(size=(3 * plots.MAX_POINTS, 1))
    points = plots.plot_representation(r, 2 * r[:, 0]).axes[0].collections[0].get_offsets()
    assert len(points) == plots.MAX_POINTS
    np.testing.assert_array_equal(points[:, 1], 2 * points[:, 0])


def test_the_legend_gives_each_class_its_colour():
    y = np.array(["b", "a", "c"] * 30)
    figure = plots.plot_representation(R[:, :2], y)
    legend, colours = figure.legends[0], figure.axes[0].collections[0].get_facecolors()
    assert [text.get_text() for text in legend.get_texts()] == ["a", "b", "c"]
    for text, patch in zip(legend.get_texts(), legend.legend_handles, strict=True):
        assert np.allclose(colours[y == text.get_text(), :3], patch.get_facecolor()[:3])


@pytest.mark.parametrize("plot", [plots.plot_representation, plots.plot_response])
def test_labels_are_drawn_as_typed(plot):
    labels = ["$\\nonsense$", "_hidden", "<b>"]
    y = pd.Series(labels * 30, name="$5 or $\\6")
    assert {*labels, y.name} <= drawn_texts(plot(R[:, :2], y))


def test_rare_classes_share_one_colour():
    figure = plots.plot_representation(R[:, :2], np.arange(90) % 45, kind="categorical")
    assert len(figure.legends[0].get_texts()) == plots.MAX_CLASSES + 1


def test_the_reference_is_drawn_beside_each_coordinate():
    figure = plots.plot_reference(R**4, "uniform")
    assert len(figure.axes) == 3
    own, wanted = (patch.get_data().values for patch in figure.axes[0].patches)
    assert own[0] > 3 and np.allclose(wanted, 1, atol=0.05)


def test_history_pairs_training_with_validation():
    figure = plots.plot_history({"loss": [3, 2], "val_loss": [4, 5], "learning_rate": [1, 1]})
    (ax,) = figure.axes
    assert [list(line.get_ydata()) for line in ax.lines] == [[3, 2], [4, 5]]


def test_importance_is_sorted():
    figure = plots.plot_importance(["$\\a$", "b"], [0.1, 0.5], [0.01, 0.02])
    assert "$\\a$" in drawn_texts(figure)
    assert [text.get_text() for text in figure.axes[0].get_yticklabels()] == ["b", "$\\a$"]
    assert [bar.get_width() for bar in figure.axes[0].patches] == [0.5, 0.1]


def test_the_chosen_dimension_is_marked():
    assert "Chosen: 2" in drawn_texts(plots.plot_dimensions([1, 2, 5], [1, 2, 2], [0.1] * 3, 2))


def test_lengths_must_agree():
    with pytest.raises(ValueError, match="90 rows but `y` has 5"):
        plots.plot_representation(R, np.arange(5.0))


def test_plots_need_neither_pyplot_nor_tensorflow():
    code = (
        "import sys; from keras_msrl import plots; plots.plot_reference([0.1, 0.7]);"
        "assert not {'matplotlib.pyplot', 'tensorflow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
