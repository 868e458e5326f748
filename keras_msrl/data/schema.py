"""The schema: one encoding for each input, and the response. It is learned once for each fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from keras_msrl._utils.records import record
from keras_msrl._utils.tensors import Namespace, Tensor
from keras_msrl.data.batch import Batch
from keras_msrl.data.category_means import cross_fit_means, with_category_means
from keras_msrl.data.columns import Table, names_of
from keras_msrl.data.encoding import Encoding, Values
from keras_msrl.data.learn_encoding import column_names, learn_encoding, with_bounds
from keras_msrl.data.learn_response import learn_response, widen_response
from keras_msrl.data.novelty import Novelty, is_watched, learn_novelty, rows_for_novelty
from keras_msrl.data.responses import Layout, Response
from keras_msrl.data.rows import Inputs, Packing, Rows, as_inputs
from keras_msrl.data.weights import unless_equal

type Features = dict[str, Tensor]  # By the name of their input.


class Shapes(NamedTuple):
    """All that the networks and a compiled step depend on."""

    inputs: tuple
    context_width: int
    layout: Layout
    watched: tuple[int, int]  # The numeric columns of the watched inputs, and their categories.


@record
@dataclass
class Schema:
    encodings: list[Encoding]
    packing: Packing  # How the inputs came, and so how the representer takes them.
    response: Response
    novelty: Novelty | None = None  # None in format 1, and where no input is watched.

    @cached_property
    def featured(self) -> list[Encoding]:
        """The inputs that the representer sees: those that are not all context."""
        return [encoding for encoding in self.encodings if encoding.widths[0]]

    @cached_property
    def watched(self) -> list[Encoding]:
        return list(filter(is_watched, self.encodings))

    @cached_property
    def _names(self) -> list[str]:
        return [encoding.name for encoding in self.encodings]

    @cached_property
    def context_width(self) -> int:
        return sum(encoding.widths[1] for encoding in self.encodings)

    @cached_property
    def values_per_row(self) -> int:
        return sum(int(np.prod(encoding.feature_shape)) for encoding in self.featured)

    @property
    def shapes(self) -> Shapes:
        inputs = tuple((e.name, e.feature_shape, e.dtype, e.is_flat) for e in self.featured)
        numeric = sum(len(encoding.numeric) for encoding in self.watched)
        watched = numeric, sum(len(encoding.categorical) for encoding in self.watched)
        return Shapes((self.packing, *inputs), self.context_width, self.response.layout, watched)

    def select(self, x: Any) -> Inputs:
        """The training inputs of `x`, each with its columns in their training order."""
        inputs = as_inputs(x, is_several=self.packing != "single")
        given, wanted = inputs.tables, self._names
        if inputs.packing == "single" and self.packing == "dict":
            given = _by_column(inputs)
        elif inputs.packing == self.packing == "list" and len(given) == len(wanted):
            given = dict(zip(wanted, given.values(), strict=True))
        if missing := [name for name in wanted if name not in given]:
            raise ValueError(
                f"Inputs seen in training are missing: {missing}. Received: {list(given)}"
            )
        tables = {each.name: each.select(given[each.name]) for each in self.encodings}
        return Inputs(tables, self.packing, inputs.flat, inputs.index)

    def read(self, selected: Inputs) -> list[Values]:
        return [encoding.read(selected.tables[encoding.name]) for encoding in self.encodings]

    def apply(self, xp: Namespace, values: Sequence[Values]) -> tuple[Features, list[Tensor]]:
        """The representer's features, and the parts of the critics' context."""
        features, context = {}, []
        for encoding, own in zip(self.encodings, values, strict=True):
            encoded, conditioned = encoding.apply(xp, own)
            context += conditioned
            if encoded is not None:
                features[encoding.name] = encoded
        return features, context

    def table_features(self, x: Any) -> tuple[np.ndarray, np.ndarray]:
        """The features and the context of a model with one table, in float64."""
        inputs, context = self.apply(np, self.read(self.select(x).gathered()))
        (features,) = inputs.values()
        return features, np.hstack([features[:, :0], *context])

    def pack(self, features: Features) -> Tensor | list[Tensor] | Features:
        """In the structure that `fit` was given, with one axis where an input had one."""
        packed = {
            each.name: features[each.name][:, 0] if each.has_flat_features else features[each.name]
            for each in self.featured
        }
        parts = list(packed.values())
        return {"single": parts[0], "list": parts, "dict": packed}[self.packing]

    def unpack(self, x: Any) -> list[Tensor]:
        """Tensors of raw values, in the structure that `fit` was given, for each encoding."""
        if isinstance(x, Mapping):
            return [x[encoding.name] for encoding in self.encodings]
        return list(x) if isinstance(x, list | tuple) else [x]

    def encode(self, rows: Rows, *, is_training: bool = False) -> Batch:
        """Only held-out rows may have an unseen class."""
        x, features, context = self.select(rows.x), {}, []
        response = self.response.encode(rows.y, unseen_ok=not is_training)
        for encoding in self.encodings:
            table = x.tables[encoding.name]
            # A stream may go on beyond the rows that its bounds came from.
            own = encoding.unbounded if is_training else encoding
            encoded, conditioned = own.encode(table, x.index)
            context.append(conditioned)
            if encoding.widths[0]:
                features[encoding.name] = encoded
            if is_training and any(column.mean_count for column in encoding.columns):
                targets = self.response.linear_targets(response)
                cross_fit_means(encoding, encoded, table, x.index, targets, rows.weight, rows.units)
        joined = np.hstack(context) if self.context_width else None
        return Batch(features, joined, response, rows.weight)

    def with_novelty(self, rows: Rows) -> "Schema":
        """For which `rows` are the ordinary ones."""
        if not self.watched:
            return self
        rows = rows.sample(rows_for_novelty(sum(sum(each.widths) for each in self.watched)))
        values = self.of_watched(self.read(self.select(rows.x).gathered()))
        return replace(self, novelty=learn_novelty(self.watched, values, rows.units))

    def novelty_of(self, xp: Namespace, values: Sequence[Values]) -> Tensor:
        return self.checked_novelty()(xp, self.watched, self.of_watched(values))

    def checked_novelty(self) -> Novelty:
        if not self.watched:
            raise ValueError("Novelty needs a table among the inputs, and one that is scaled.")
        if self.novelty is None:
            raise ValueError("A model of format 1 knows no novelty until it is fitted again.")
        return self.novelty

    def of_watched(self, values: Sequence[Values]) -> list[Values]:
        return [own for e, own in zip(self.encodings, values, strict=True) if is_watched(e)]

    @cached_property
    def warned_of(self) -> set[tuple[str, str, str]]:
        """The input, column and kind of each oddity that its user has been told of."""
        return set()

    def widened(self, rows: Rows) -> "Schema":
        """For more training on `rows`, which may have new classes or a wider range."""
        response = widen_response(self.response, rows.y, unless_equal(rows.weight))
        x = self.select(rows.x)
        encodings = [
            with_bounds(e, x.tables[e.name], x.index)
            if is_watched(e) and e.bounds is not None
            else e
            for e in self.encodings
        ]
        return replace(self, encodings=encodings, response=response)


def learn_schema(
    rows: Rows,
    response: str | Sequence[str] = "auto",
    condition_on: Sequence[int | str] = (),
    *,
    with_means: bool = True,
) -> Schema:
    """`with_means` suits only rows that training will get again, in the same order."""
    learned = learn_response(rows.y, response, unless_equal(rows.weight))
    encodings = learn_encodings(rows, learned if with_means else None, condition_on)
    schema = Schema(encodings, rows.x.packing, learned)
    if not schema.featured:
        raise ValueError("`condition_on` needs a table with at least one other column.")
    return schema


def learn_encodings(
    rows: Rows, response: Response | None, condition_on: Sequence[int | str] = ()
) -> list[Encoding]:
    """Given a `response`, columns of many categories get its means."""
    x, context = rows.x, _context_positions(rows.x, condition_on)
    encodings = [
        learn_encoding(table, name, is_flat=name in x.flat, context=context[name], rows=x.index)
        for name, table in x.tables.items()
    ]
    if response is None or not any(encoding.categorical for encoding in encodings):
        return encodings
    targets = response.linear_targets(response.encode(rows.y))
    return [
        with_category_means(each, x.tables[each.name], x.index, targets, rows.weight)
        for each in encodings
    ]


def _context_positions(x: Inputs, wanted: Sequence[int | str]) -> dict[str, set[int]]:
    """By input. A number is a position in a single table, and text is a column's name."""
    found: dict[str, set[int]] = {name: set() for name in x.tables}
    unknown = set(wanted)
    for name, table in x.tables.items():
        if table.ndim > 2 or not wanted:
            continue
        for position, column in enumerate(column_names(table, name, is_flat=name in x.flat)):
            keys = {column, position} if x.packing == "single" else {column}
            if keys.intersection(wanted):
                found[name].add(position)
                unknown -= keys
    if unknown:
        listed = [key for key in wanted if key in unknown]
        raise ValueError(f"`condition_on` names columns of a table that `x` lacks: {listed}")
    return found


def split_by_column(x: Inputs) -> Inputs:
    """A data frame as one input for each column."""
    tables = _by_column(x)
    return Inputs(tables, "dict", frozenset(tables), x.index)


def _by_column(x: Inputs) -> dict[str, Table]:
    (table,) = x.tables.values()
    names = names_of(table) or []
    return {name: pd.DataFrame(table).iloc[:, [at]] for at, name in enumerate(names)}
