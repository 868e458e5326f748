"""report.html: its sections, in order."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from keras_msrl import __version__, plots
from keras_msrl.cli.labelled import Labelled
from keras_msrl.cli.report.findings import Findings
from keras_msrl.cli.report.markup import Html, document, picture, table, tag
from keras_msrl.cli.report.trial import Trial
from keras_msrl.data.weights import draw_in_proportion
from keras_msrl.estimators.base import Estimator

MAX_PICTURED_TARGETS = 6


def render_page(findings: Findings, estimator: Estimator, trial: Trial, snippet: str) -> str:
    return document(
        f"{', '.join(findings.targets)} from {findings.source.table}",
        tag(
            "div",
            tag("p", tag("strong", findings.headline())),
            *(tag("p", line) for line in findings.verdicts()),
            css="verdict" if findings.is_confirmed else "verdict alarm",
        ),
        *_quality(findings),
        *_sufficiency(findings),
        *_representation(findings, trial.representation, trial.test.labelled),
        *_reference(findings, estimator, trial.test.labelled),
        *_importance(findings),
        *_training(estimator),
        *_reading(findings),
        tag("h2", "Using the model"),
        tag("p", "In this folder, with only NumPy and onnxruntime installed:"),
        tag("pre", tag("code", snippet)),
        tag("p", f"Written by keras-msrl {__version__}."),
    )


def _about_test_rows(findings: Findings) -> str:
    if (latest := findings.latest) is not None:
        return (
            f"The {findings.test_rows:,} test rows are the latest, with {latest.column} from "
            f"{latest.since}. A second model learned from the {latest.earlier_rows:,} earlier rows "
            "and predicted them. Expect errors like these on later rows, and larger ones further "
            "ahead. The saved model has learned from all rows. The later sections describe it, on "
            "rows that one of its members left out."
        )
    if findings.out_of_fold:
        return (
            f"The model averages several members, and each of the {findings.test_rows:,} test rows "
            "is predicted by the one member that never trained on it. The same rows chose when to "
            "stop. One member is usually a little worse than their average, which is what you get."
        )
    return f"The {findings.test_rows:,} test rows had no part in training or in stopping it."


def _quality(findings: Findings) -> Iterator[Html]:
    yield tag("h2", "Quality on test rows")
    yield tag("p", _about_test_rows(findings))
    yield tag(
        "p",
        "The first line is the model's own prediction from its representation, R. Lines with "
        "“+ linear” put one ridge or logistic regression on R, on as many principal components "
        "(PCA) or partial least squares components (PLS), and on all encoded columns. Every "
        "line has the same training rows and test rows.",
    )
    if "--weight" in findings.source.left_out.values():
        yield tag("p", "Every figure, and every baseline, takes the rows' weights into account.")
    for name, quality in findings.targets.items():
        yield tag("h3", name)
        yield table(quality.table(), css="scores")
        yield tag("p", quality.note())
        if name in list(findings.targets)[:MAX_PICTURED_TARGETS]:
            yield picture(plots.plot_calibration(**quality.calibration), f"Calibration of {name}")
            if quality.confusion is not None:
                yield picture(plots.plot_confusion(**quality.confusion), f"Confusion of {name}")


def _sufficiency(findings: Findings) -> Iterator[Html]:
    yield tag("h2", "What R keeps, and what it leaves out")
    low, high = findings.validation_information_interval
    yield tag(
        "p",
        f"R holds {findings.validation_information:.2f} nats about the target on held-out rows "
        f"(95% interval {low:.2f} to {high:.2f}).",
    )
    if (left := findings.sufficiency) is None or findings.coordinates is None:
        yield tag("p", "There are too few independent test rows, or too many targets, to say more.")
        return
    verdict = "That is more than" if findings.is_insufficient else "Nothing shows that it exceeds"
    yield tag(
        "p",
        f"The columns say {left.information:.2f} nats beyond R ({left.low:.2f} to "
        f"{left.high:.2f}). {verdict} the tolerance of {left.tolerance:g} nats "
        f"(p = {left.pvalue:.2g}).",
    )
    lines = [
        (name, f"{own['added_nats']:.3f}", own["role"], ", ".join(own["leading_columns"]))
        for name, own in findings.coordinates.items()
    ]
    yield table(pd.DataFrame(lines, columns=["Coordinate", "Adds, nats", "Moves", "Driven by"]))
    if findings.empty_coordinates:
        yield tag(
            "p",
            "A coordinate that moves nothing is marked as empty below. On these rows it is noise, "
            "or repeats the others, so read no meaning into it.",
        )


def _representation(findings: Findings, r: np.ndarray, test: Labelled) -> Iterator[Html]:
    kinds = {name: quality.kind for name, quality in findings.targets.items()}
    pictured = [
        (name, kind, (r[test.having(name)], test.y[name].dropna()))
        for name, kind in list(kinds.items())[:MAX_PICTURED_TARGETS]
    ]
    yield tag("h2", "The representation")
    note = "Each point is a test row. Rows that lie close together get similar predictions."
    if len(pictured) < len(kinds):
        note += f" The first {len(pictured)} targets are shown."
    if findings.dim > plots.MAX_COORDINATES:
        note += f" The first {plots.MAX_COORDINATES} coordinates are shown."
    yield tag("p", note)
    if findings.dim > 1:
        for name, kind, points in pictured:
            figure = plots.plot_representation(*points, kind=kind, empty=findings.empty_coordinates)
            yield picture(figure, f"R coloured by {name}")
        yield tag("h2", "The target against each coordinate")
    for name, kind, points in pictured:
        figure = plots.plot_response(*points, kind=kind, empty=findings.empty_coordinates)
        yield picture(figure, f"{name} against R")


def _reference(findings: Findings, estimator: Estimator, test: Labelled) -> Iterator[Html]:
    if findings.reference is not None:
        r = estimator.transform(test.x)
        yield tag("h2", "R against its reference")
        yield tag(
            "p",
            f"R is made to follow the {findings.reference} distribution. The bars are the whole "
            "model's R on the test rows, and should follow the line up to sampling noise.",
        )
        drawn = r if test.weight is None else r[draw_in_proportion(test.weight, len(r))]
        yield picture(plots.plot_reference(drawn, findings.reference), "R against its reference")


def _importance(findings: Findings) -> Iterator[Html]:
    yield tag("h2", "Which columns matter")
    note = (
        "The information lost on test rows when a column is shuffled, with its standard error. "
        "This shows what the model uses, not what causes the target."
    )
    if len(findings.importance) > plots.MAX_BARS:
        note += f" These are the first {plots.MAX_BARS}, and metrics.json has all."
    yield tag("p", note)
    rows = pd.DataFrame(findings.importance).T
    figure = plots.plot_importance(rows.index, rows["information_lost"], rows["standard_error"])
    yield picture(figure, "Column importance")


def _training(estimator: Estimator) -> Iterator[Html]:
    yield tag("h2", "Training")
    yield tag("p", "The model keeps the weights of its best epoch on held-out rows.")
    yield picture(plots.plot_history(estimator.history_), "Training curves")
    yield tag("h2", "Dimension")
    if (selection := estimator.dimension_selection_) is None:
        yield tag(
            "p",
            f"The dimension was fixed at {estimator.n_components_}. Pass ",
            tag("code", "--dim auto"),
            " to choose it by cross-validation, and to see information against dimension here.",
        )
        return
    yield tag("p", "The smallest dimension that keeps nearly all of the best information seen.")
    curve = selection.dims, selection.information, selection.standard_errors
    yield picture(plots.plot_dimensions(*curve, estimator.n_components_), "The dimension curve")


def _reading(findings: Findings) -> Iterator[Html]:
    source = findings.source
    yield tag("h2", "How the table was read")
    held_out = f"Training had {findings.training_rows:,} rows."
    if source.validation_table is not None:
        held_out += (
            f" Half of {source.validation_table} stopped it, and the other half is the test."
        )
    yield tag(
        "p", f"{held_out} Rows left out for lack of a target: {source.rows_without_target:,}."
    )
    roles = {name: f"target, {quality.kind}" for name, quality in findings.targets.items()}
    roles |= {name: f"left out ({why})" for name, why in source.left_out.items()}
    yield table(pd.DataFrame((roles | findings.columns).items(), columns=["Column", "Read as"]))
