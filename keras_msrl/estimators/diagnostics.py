"""What R leaves out, and what each of its coordinates does, on rows that the model never saw."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import pandas as pd
from scipy.special import ndtr

from keras_msrl._utils.blas import one_blas_thread
from keras_msrl.data.columns import sample_rows
from keras_msrl.data.responses import Classes, is_present
from keras_msrl.data.rows import Rows
from keras_msrl.data.weights import thinned
from keras_msrl.information.conditional import Conditioned, sample_sides
from keras_msrl.information.contrast import read_thoroughly
from keras_msrl.information.estimate import Information
from keras_msrl.information.evidence import Evidence
from keras_msrl.information.inputs import varying
from keras_msrl.information.regression import Regression
from keras_msrl.information.selection import added_nats, search
from keras_msrl.prediction.member_maps import MemberMaps
from keras_msrl.prediction.predictor import Predictor
from keras_msrl.prediction.shuffling import Shuffler
from keras_msrl.prediction.table_network import TableNetwork
from keras_msrl.tsp.columns import Column, Scale
from keras_msrl.tsp.features import tamed
from keras_msrl.tsp.reading import Reading

TOLERANCE = 0.05  # In nats.
MIN_ROWS, MAX_ROWS = 50, 10_000
MAX_FEATURES = 200  # Beyond that, only those that show some evidence are measured.
MAX_RESPONSES = 16
MAX_COORDINATES = 32
ALPHA = 0.01
MINOR_ROLE = 0.3  # As a share of the major one.
LEADING_COLUMNS, MINOR_COLUMN = 3, 0.1
SHUFFLED_ROWS = 500


@dataclass(frozen=True)
class Sufficiency:
    """The nats that X says about y beyond R, with a 95% interval.

    `pvalue` is small if they exceed `tolerance`.
    """

    information: float
    low: float
    high: float
    tolerance: float
    pvalue: float


class UnsuitedDataError(ValueError):
    """There are too few rows, or too many responses."""


class Diagnosis:
    """Training rows come with their folds, and with the `features` that they trained with."""

    @one_blas_thread
    def __init__(
        self,
        predictor: Predictor,
        rows: Rows,
        features: np.ndarray | None = None,
        *,
        seed: int = 0,
        most_rows: int = MAX_ROWS,
    ) -> None:
        assert rows.units is not None and isinstance(predictor.network, TableNetwork)
        # Rows of one unit would tell each other their y, which would pass for information.
        kept = thinned(rows.weight, len(rows))
        kept = sample_rows(kept[~pd.Series(rows.units[kept]).duplicated().to_numpy()], most_rows)
        self._predictor, self._seed, self._rows = predictor, seed, rows.take(kept)
        schema, self._network = predictor.schema, predictor.network
        own, self._context = schema.table_features(self._rows.x)
        self._features = own if features is None else features[kept]
        self._observed = schema.response.read(self._rows.y)
        if (count := max(is_present(column).sum() for column in self._observed)) < MIN_ROWS:
            raise UnsuitedDataError(
                f"This needs at least {MIN_ROWS} independent rows with a target, but has {count}."
            )
        if len(self._observed) > MAX_RESPONSES:
            raise UnsuitedDataError(
                f"This takes at most {MAX_RESPONSES} responses, and has {len(self._observed)}."
            )
        outputs = self._network.out_of_fold(self._features, self._rows.folds)
        self._latent = predictor.from_outputs(np, outputs, [])
        self._calibrated = MemberMaps.of(predictor, self._features)

    @one_blas_thread
    def sufficiency(self, tolerance: float = TOLERANCE) -> Sufficiency:
        if not 0 <= tolerance < np.inf:
            raise ValueError(f"`tolerance` must be 0 or more nats. Received: {tolerance!r}")
        readings, log_pvalues = [], []
        for _, y, (x, given) in self._views(
            self._features, np.hstack([self._latent, self._context])
        ):
            if len(x := varying(x)) > MAX_FEATURES and varying(y):
                logs = Evidence.about(y, given).of_each(x)
                strongest = np.argsort(logs)[:MAX_FEATURES]
                x = [x[at] for at in strongest if logs[at] < np.log(ALPHA / len(x))]
            conditioned = Conditioned(x, y, given)
            readings.append(conditioned.read(partial(read_thoroughly, seed=self._seed)))
            log_pvalues.append(conditioned.log_pvalue)
        total = reduce(Reading.plus, readings)
        beyond = (total.information - tolerance) / max(total.standard_error, 1e-12)
        # An estimate is a difference of two, so the test must also find some dependence directly.
        pvalue = max(ndtr(-beyond), min(1.0, len(readings) * np.exp(min(log_pvalues))))
        found = Information.of(total, len(self._rows), min(self._features.shape[1], MAX_FEATURES))
        return Sufficiency(found.information, found.low, found.high, tolerance, float(pvalue))

    @one_blas_thread
    def coordinates(self) -> pd.DataFrame:
        r = self._calibrated(self._latent, self._rows.folds)
        nats, roles = np.zeros(r.shape[1]), [[] for _ in r.T]  # type: ignore[var-annotated]
        for names, y, (coordinates, context) in self._views(r, self._context):
            chosen = list(search(coordinates, y, context, ALPHA, MAX_COORDINATES))
            added = added_nats([coordinates[at] for at in chosen], y, context, self._seed)
            nats[chosen] += added
            # One that adds nothing at first may be the partner of a later one.
            chosen = chosen[: len(np.trim_zeros(added, "b"))]
            for at in chosen:
                others = varying(context) + [coordinates[other] for other in chosen if other != at]
                roles[at] += _roles(coordinates[at], others, dict(zip(names, y, strict=True)))
        several = len(self._observed) > 1
        texts = [
            ", ".join(f"{role} of {name}" if several else role for role, name in own) or "nothing"
            for own in roles
        ]
        columns = {"added_nats": nats, "role": texts, "leading_columns": self._leading_columns()}
        return pd.DataFrame(
            columns, pd.Index([f"R{at + 1}" for at in range(len(nats))], name="coordinate")
        )

    def _views(
        self, *matrices: np.ndarray
    ) -> Iterator[tuple[list[str], list[Column], list[list[Column]]]]:
        """Names, responses and the matrices' columns. Responses with gaps are taken one by one."""
        response, every = self._predictor.schema.response, range(len(self._observed))
        present = np.array([is_present(column) for column in self._observed])
        scales: list[Scale] = [
            "labels" if isinstance(own, Classes) else "numbers" for own in response.summaries
        ]
        for group in [list(every)] if present.all() else [[at] for at in every]:
            if (rows := present[group[0]]).sum() < MIN_ROWS:
                continue
            y = [Column.of(self._observed[at][rows], scales[at]) for at in group]
            sides = (
                [Column.of(c, "numbers") for c in own[rows].T.astype(float)] for own in matrices
            )
            y, *others = sample_sides(self._seed, y, *sides)
            yield [response.names[at] for at in group], y, others

    def _leading_columns(self) -> list[list[str]]:
        """For each coordinate, the columns whose shuffling moves it most."""
        rows, predictor = sample_rows(np.arange(len(self._rows)), SHUFFLED_ROWS), self._predictor
        folds = None if self._rows.folds is None else self._rows.folds[rows]
        with_shuffled = Shuffler(self._network, self._features[rows], folds)
        order = np.random.default_rng(self._seed).permutation(len(rows))
        owners = np.array(predictor.schema.encodings[0].owners[0])
        r, moves = self._calibrated(self._latent[rows], folds), {}
        for name in dict.fromkeys(owners.tolist()):
            outputs = with_shuffled(np.flatnonzero(owners == name), order)
            moved = self._calibrated(predictor.from_outputs(np, outputs, []), folds)
            moves[name] = np.mean((moved - r) ** 2, axis=0)
        frame = pd.DataFrame(moves, index=range(r.shape[1]))
        return [
            own[own > MINOR_COLUMN * own.max()].nlargest(LEADING_COLUMNS).index.tolist()
            for _, own in frame.iterrows()
        ]


def _roles(coordinate: Column, others: list[Column], y: dict[str, Column]) -> list[tuple[str, str]]:
    """What a coordinate moves beyond the others, and in which response."""
    targets = varying(list(y.values()))
    without, with_it = Regression(others, targets), Regression([coordinate, *others], targets)
    found = {
        name: Evidence([without.freed(c)], without).of_each([coordinate])[0]
        for name, c in y.items()
        if c in targets
    }
    roles = []
    for name, log_pvalue in found.items():
        if log_pvalue > max(np.log(ALPHA), min(found.values())):
            continue
        if y[name].scale == "labels":
            roles.append(("class", name))
            continue
        values = tamed(y[name])[:, None]
        left = with_it.residuals(values)
        spreads = with_it.log_spreads(left)
        least = _cost(left, spreads)
        gains = {
            "mean": _cost(without.residuals(values), spreads) - least,
            "spread": _cost(left, without.log_spreads(left)) - least,
        }
        best = max(gains.values())
        moved = [role for role, gain in gains.items() if gain >= min(best, MINOR_ROLE * best)]
        roles.append((" and ".join(sorted(moved, key=lambda role: -gains[role])), name))
    return roles


def _cost(residuals: np.ndarray, log_spreads: np.ndarray) -> float:
    """The log loss of Laplace errors, up to a constant."""
    return float(
        np.log(np.mean(np.abs(residuals) / np.exp(log_spreads)) + 1e-300) + log_spreads.mean()
    )
