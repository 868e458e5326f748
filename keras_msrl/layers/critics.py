"""The information critic D."""

from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from keras_msrl._utils.structures import map_arrays
from keras_msrl._utils.tensors import Tensor
from keras_msrl.data.batch import Binned, Targets
from keras_msrl.data.columns import Table
from keras_msrl.data.grid import Grid
from keras_msrl.data.responses import Layout, Response
from keras_msrl.data.weights import Weights
from keras_msrl.layers import objective
from keras_msrl.layers.architecture import Architecture
from keras_msrl.layers.fast_paths import FAST
from keras_msrl.layers.networks import ClassCritics, LinearReadout, Perceptron
from keras_msrl.layers.options import Options
from keras_msrl.layers.pair_critics import JointCritic, PairCritic, SeparableCritic
from keras_msrl.prediction import formulas
from keras_msrl.prediction.column_model import MARGINAL_SHARE, ColumnModel, Tuning, column_models
from keras_msrl.prediction.formulas import MIXTURE_WIDTH
from keras_msrl.prediction.tuning import Members, tuned

CLASS_READOUT_GAIN = 3.0  # Logits must grow further than regression slopes do.
# An overconfident critic understates what R holds, so held-out bounds try it at these widths.
HELD_OUT_TEMPERATURES = np.array([1, 1.2, 1.5, 2, 3], np.float32)[:, None, None]


class Bounds(NamedTuple):
    information: Tensor  # In nats of KL, for the logs.
    for_critic: Tensor  # What D ascends.
    for_representer: Tensor  # What R ascends.


class _Terms(NamedTuple):
    """What the critics of single columns give. Rows are on the last axis."""

    log_ratios: Tensor  # (..., columns, n)
    linear: Tensor  # The read-out's bound for each column.
    described: Tensor  # The response as a critic of pairs sees it.


class InformationCritic(keras.layers.Layer):
    """D: a density critic for each response column, a critic of pairs, and a linear read-out.

    A density critic is D(y, r) = log q(y | r) - log p(y). The mean of exp(D) over y is exactly 1,
    so (2.8) needs no pairs. Pairs are used on request, and for dependence between columns.
    """

    def __init__(
        self,
        options: Options,
        sizes: Architecture,
        width: int,
        layout: Layout,
        network: keras.Layer | None,
    ) -> None:
        super().__init__(dtype="float32", name="information_critic")
        self._options, (self._grids, self._classes) = options, layout
        self.is_free = options.reference is None or sizes.pieces > 0  # Of the reference's shape.
        hidden = options.critic_sizes
        self.densities: Perceptron | None = None
        self.pair_critic: PairCritic | None = None
        if self._grids:
            self.densities = Perceptron((width, *hidden, self._grids * MIXTURE_WIDTH))
        self.class_critics = [ClassCritics(width, count) for count in self._classes]
        columns = self._grids + len(self._classes)
        widths = (self._grids + sum(self._classes), width)
        self.readout = LinearReadout(width, widths[0])
        self.temperatures = self.add_weight((columns,), "ones", trainable=False)
        self.direct_shares = self.add_weight((columns,), "zeros", trainable=False)
        self.readout_shares: keras.Variable | None = None
        if sizes.members > 1 and self.is_free:
            self.readout_shares = self.add_weight((columns,), "zeros", trainable=False)
        self.law_settings: keras.Variable | None = None  # The later fields of a `Tuning`.
        if not sizes.is_bent:
            first = np.array(Tuning()[3:], np.float32)[:, None]
            self.law_settings = self.add_weight(
                (len(first), columns), keras.initializers.Constant(first), trainable=False
            )
        if options.critic == "joint":
            network = network or Perceptron((sum(widths), *hidden, 1), gains=(2.0, 0.5))
            self.pair_critic = JointCritic(options, network, widths)
        elif options.critic == "separable" or columns > 1:
            self.pair_critic = SeparableCritic(options, widths)
        self.built = True

    def bounds(
        self, inputs: Tensor, targets: Targets, *, paired: int | None = None, training: bool = False
    ) -> Bounds:
        """From `inputs` of shape (width, n). Only the first rows are `paired`, if that is given."""
        shares = None if targets.present is None else ops.transpose(targets.present)
        log_ratios, linear, described = self._columns(inputs, targets, shares)
        by_column = ops.mean(objective.mean(log_ratios, shares, axis=-1))
        information = chosen = for_critic = by_column
        if self.pair_critic is not None:
            pairs = ops.transpose(described), ops.transpose(inputs), targets.present
            information, chosen = self.pair_critic.bounds(
                *map_arrays(lambda values: values[:paired], pairs), training=training
            )
            for_critic = chosen + by_column
            if self._options.critic == "density":
                chosen = for_critic
        linear = ops.mean(linear)
        return Bounds(information, for_critic + linear, objective.blend(chosen, linear))

    def held_out(
        self, inputs: Tensor, targets: Targets, weight: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The information in nats of KL, and its blend with the linear read-out's."""
        shares = None if targets.present is None else ops.transpose(targets.present)
        if weight is not None:
            shares = weight * (
                ops.ones((self.temperatures.shape[0], 1)) if shares is None else shares
            )
        log_ratios, linear, described = self._columns(
            inputs, targets, shares, HELD_OUT_TEMPERATURES
        )
        floored = ops.log((1 - MARGINAL_SHARE) * ops.exp(log_ratios) + MARGINAL_SHARE)
        information = by_column = ops.max(
            ops.mean(objective.mean(floored, shares, axis=-1), axis=1)
        )
        if self.pair_critic is not None:
            pairs = ops.transpose(described), ops.transpose(inputs), targets.present
            information = self.pair_critic.held_out(*pairs, weight)
            if targets.present is not None:  # Few rows may share their gaps, and so be pairs.
                information = ops.maximum(information, by_column)
        return information, objective.blend(information, ops.mean(linear))

    def column_models(self, response: Response) -> list[ColumnModel]:
        pairs = zip(self._untuned(response), self.tuning(), strict=True)
        return [model.with_tuning(tuning, readout) for (model, readout), tuning in pairs]

    def tune(
        self,
        response: Response,
        inputs: np.ndarray,
        y: Table,
        weight: Weights,
        members: Members | None = None,
    ) -> None:
        """On held-out rows' `inputs` (n, width), which may be those of single `members`."""
        columns = zip(self._untuned(response), response.read(y), strict=True)
        self.set_tuning([tuned(*own, inputs, seen, weight, members) for own, seen in columns])

    def tuning(self) -> list[Tuning]:
        table = np.tile(np.array(Tuning())[:, None], self.temperatures.shape[0])
        for fields, variable in self._tuned:
            table[fields] = variable.numpy()
        return [Tuning(*own) for own in table.T.tolist()]

    def set_tuning(self, tunings: list[Tuning] | None) -> None:
        """None is as before any tuning."""
        table = np.transpose(tunings or [Tuning()] * self.temperatures.shape[0])
        for fields, variable in self._tuned:
            variable.assign(table[fields])

    def readout_matrix(self) -> np.ndarray:
        """From the inputs and a 1 to the standardised values, and then the classes' scores."""
        matrix = np.hstack(self.readout.arrays())
        matrix[self._grids :] *= CLASS_READOUT_GAIN
        return matrix

    @property
    def _tuned(self) -> list[tuple[int | slice, keras.Variable]]:
        """The fields of `Tuning` that this critic has, and where it keeps them."""
        own = self.temperatures, self.direct_shares, self.readout_shares, self.law_settings
        places: list[int | slice] = [0, 1, 2, slice(3, None)]
        return [pair for pair in zip(places, own, strict=True) if pair[1] is not None]

    def _untuned(self, response: Response) -> list[tuple[ColumnModel, np.ndarray | None]]:
        """Each column's model, and its part of the read-out if tuning may use that."""
        densities = self.densities.arrays() if self.densities else []
        models = column_models(response, densities, [own.arrays() for own in self.class_critics])
        if self.readout_shares is None:
            return [(model, None) for model in models]
        parts = np.split(self.readout_matrix(), np.cumsum([1] * self._grids + [*self._classes]))
        of_grids, of_classes = iter(parts), iter(parts[self._grids :])
        return [(m, next(of_grids if isinstance(m.summary, Grid) else of_classes)) for m in models]

    def set_shares(self, response: Response) -> None:
        for critic, classes in zip(self.class_critics, response.classes, strict=True):
            critic.log_shares.assign(np.log(classes.shares)[:, None])

    def inherit(self, earlier: "InformationCritic", before: Response, now: Response) -> None:
        """Take over what was learned with fewer classes. The critic of pairs starts afresh."""
        if self.densities is not None and earlier.densities is not None:
            self.densities.packed.assign(earlier.densities.packed)
        outputs, start = [np.arange(self._grids)], self._grids
        for at, (old, new) in enumerate(zip(before.classes, now.classes, strict=True)):
            positions = new.positions_of(old.labels)
            self.class_critics[at].inherit(earlier.class_critics[at], positions)
            outputs.append(start + positions)
            start += len(new.labels)
        self.readout.inherit(earlier.readout, np.concatenate(outputs))
        self.set_tuning(earlier.tuning())

    def _columns(
        self, inputs: Tensor, targets: Targets, shares: Tensor | None, heat: Tensor | None = None
    ) -> _Terms:
        """`shares`, of shape (columns, n), weigh the rows. `heat` widens every density."""
        predictions, start, terms = self.readout.of_columns(inputs), self._grids, []
        if targets.continuous is not None:
            own = None if shares is None else shares[:start]
            terms.append(
                self._continuous(inputs, predictions[:start], targets.continuous, own, heat)
            )
        for index, (critic, size) in enumerate(zip(self.class_critics, self._classes, strict=True)):
            codes = ops.transpose(targets.classes)[index]
            one_hot = ops.cast(
                ops.equal(codes, np.arange(size, dtype=np.int32)[:, None]), "float32"
            )
            weighting, scores = (critic.log_shares.value, one_hot), critic.of_columns(inputs)
            logits = CLASS_READOUT_GAIN * predictions[start : start + size]
            own = None if shares is None else shares[self._grids + index][None]
            linear = objective.mean(objective.class_log_ratio(logits, *weighting), own, axis=1)
            ratios = objective.class_log_ratio(
                scores if heat is None else scores / heat, *weighting
            )
            terms.append(_Terms(ratios, linear, one_hot))
            start += size
        log_ratios, linear, described = zip(*terms, strict=True)
        return _Terms(
            ops.concatenate(log_ratios, axis=-2),
            ops.concatenate(linear),
            ops.concatenate(described),
        )

    def _continuous(
        self,
        inputs: Tensor,
        predictions: Tensor,
        binned: Binned,
        shares: Tensor | None,
        heat: Tensor | None,
    ) -> _Terms:
        assert self.densities is not None
        count, y = self._grids, Binned(*map(ops.transpose, binned))
        outputs = ops.reshape(self.densities.of_columns(inputs), (MIXTURE_WIDTH, -1))
        odds, locations, rates = formulas.mixture(FAST, outputs)
        rates = rates if heat is None else rates / heat
        edges = ops.reshape(y.lower, (1, -1)), ops.reshape(y.upper, (1, -1))
        mass = objective.bin_log_probability(odds, locations, rates, *edges)
        means = ops.reshape(FAST.matmul(formulas.MEAN_SELECTOR, outputs), (count, -1))
        # Latent values that follow a reference are normal scores, so a linear map can only
        # predict those, and most of the weight goes to the critic's own estimate of the mean.
        # A single coordinate is left to calibration, and needs the linear map not to fold.
        is_free = self.is_free
        share = 0.75 if is_free or self._options.dim == 1 else 0.25
        linear = share * objective.gaussian_bound(
            predictions, y.value if is_free else y.score, shares
        ) + (1 - share) * objective.gaussian_bound(means, y.value, shares)
        log_ratios = ops.reshape(mass, (*mass.shape[:-1], count, -1)) - y.log_share
        return _Terms(log_ratios, linear, y.score)
