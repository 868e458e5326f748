"""Everything that metrics.json and the report state in numbers, and the verdict in words."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from keras_msrl import __version__
from keras_msrl.cli.backtest import Backtest
from keras_msrl.cli.report.baselines import constant_guesses, predict_baselines
from keras_msrl.cli.report.quality import Quality, measure_quality
from keras_msrl.cli.report.trial import Trial
from keras_msrl.data.references import reference_name
from keras_msrl.estimators.base import Estimator
from keras_msrl.estimators.diagnostics import Diagnosis, Sufficiency, UnsuitedDataError
from keras_msrl.estimators.importance import permutation_importance
from keras_msrl.prediction.significance import is_nothing_found

FEW_TEST_ROWS = 100
DIAGNOSED_ROWS = 2000
SIGNIFICANT = 0.05
_AGAINST_LINEAR = {
    "better": "That is better than",
    "worse": "That is worse than",
    "level": "These rows cannot tell that apart from",
}


@dataclass
class Source:
    """Where the rows came from."""

    table: str
    validation_table: str | None
    rows_without_target: int
    left_out: dict[str, str]


@dataclass
class Latest:
    """The test rows are the latest, and a model of the earlier rows predicted them."""

    column: str
    since: str
    earlier_rows: int
    between_dates: dict[str, Quality]  # The saved model's figures, out of fold.


@dataclass
class Findings:
    source: Source
    training_rows: int
    test_rows: int
    out_of_fold: bool  # Whether those are training rows, each seen by the member that left it out.
    effective_test_rows: (
        float  # As many independent, unweighted rows would give figures as precise.
    )
    columns: dict[str, str]
    dim: int
    reference: str | None
    found_information: bool
    validation_information: float
    validation_information_interval: list[float]
    sufficiency: Sufficiency | None  # This and `coordinates` are None where data is unsuited.
    coordinates: dict[str, dict[str, Any]] | None
    targets: dict[str, Quality]
    importance: dict[str, dict[str, float]]
    latest: Latest | None

    @property
    def is_confirmed(self) -> bool:
        """Whether both the validation rows and the test rows show information."""
        information = sum(quality.information for quality in self.targets.values())
        return self.found_information and not is_nothing_found(
            information, self.effective_test_rows
        )

    @property
    def is_insufficient(self) -> bool:
        return self.sufficiency is not None and self.sufficiency.pvalue < SIGNIFICANT

    @property
    def empty_coordinates(self) -> list[int]:
        described = (self.coordinates or {}).values()
        return [at for at, own in enumerate(described) if own["role"] == "nothing"]

    def headline(self) -> str:
        if not self.found_information:
            return (
                "Nothing was found. On held-out rows the columns say no more about the target "
                "than chance would. Do not use this model."
            )
        if not self.is_confirmed:
            return (
                "The result is doubtful. The validation rows showed some information about the "
                "target, but the test rows do not confirm it."
            )
        numbers, columns = _counted(self.dim, "number"), _counted(len(self.columns), "column")
        return f"Information about the target was found: {numbers} made from {columns}."

    def verdicts(self) -> list[str]:
        lines, noun = [], "held-out row" if self.out_of_fold else "test row"
        for name, quality in self.targets.items():
            rows = _counted(quality.rows, noun)
            if self.latest is not None:
                among = _figure(self.latest.between_dates[name])
                rows = f"the latest {quality.rows:,} rows (between known dates, {among})"
            lines.append(
                f"{name}: {_figure(quality)} on {rows}. "
                f"{_AGAINST_LINEAR[str(quality.against_linear)]} a linear model on all columns."
            )
        if self.sufficiency is not None and self.is_insufficient:
            lines.append(
                f"The columns say about {self.sufficiency.information:.2f} nats more than the "
                "model keeps. A larger --dim, or more --max-steps, may recover them."
            )
        if self.effective_test_rows < FEW_TEST_ROWS:
            lines.append("With so few test rows, these figures are rough.")
        return lines

    def to_json(self) -> str:
        content = {"version": __version__, **asdict(self)}
        return json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def assess(
    estimator: Estimator,
    source: Source,
    training_rows: int,
    trial: Trial,
    on_latest: tuple[Backtest, Trial] | None = None,
) -> Findings:
    """The `trial` is that of the saved model."""
    headline, latest = trial, None
    if on_latest is not None:
        backtest, headline = on_latest
        guesses = constant_guesses(trial.test.response, len(trial.test.rows))
        among = measure_quality(trial.law, trial.test, trial.predictor.dim, guesses)
        since = str(backtest.since).removesuffix(" 00:00:00")
        latest = Latest(backtest.column, since, len(backtest.earlier.x), among)
    test, (sufficiency, coordinates) = headline.test, _diagnose(trial)
    return Findings(
        source=source,
        training_rows=training_rows,
        test_rows=len(test.rows),
        out_of_fold=headline.is_out_of_fold,
        effective_test_rows=test.rows.independent_count,
        columns={
            column.name: column.kind for column in estimator.predictor_.schema.encodings[0].columns
        },
        dim=estimator.n_components_,
        reference=reference_name(estimator.reference),
        found_information=bool(estimator.found_information_),
        validation_information=float(estimator.mutual_information_),
        validation_information_interval=estimator.mutual_information_interval_.tolist(),
        sufficiency=sufficiency,
        coordinates=coordinates,
        targets=report_quality(headline),
        importance=permutation_importance(
            trial.predictor, trial.test.rows, trial.test.features
        ).to_dict("index"),
        latest=latest,
    )


def _diagnose(trial: Trial) -> tuple[Sufficiency | None, dict[str, dict[str, Any]] | None]:
    test = trial.test
    try:
        diagnosis = Diagnosis(trial.predictor, test.rows, test.features, most_rows=DIAGNOSED_ROWS)
    except UnsuitedDataError:
        return None, None
    return diagnosis.sufficiency(), diagnosis.coordinates().to_dict("index")


def report_quality(trial: Trial) -> dict[str, Quality]:
    return measure_quality(trial.law, trial.test, trial.predictor.dim, predict_baselines(trial))


def _figure(quality: Quality) -> str:
    own = quality.table().iloc[0]
    return f"accuracy {own['Accuracy']}" if quality.kind == "categorical" else f"RMSE {own['RMSE']}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
