"""From the options and the data to a schema, and from that to the model's layers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import keras
import numpy as np

from keras_msrl._utils.keras_private import all_layers
from keras_msrl.data.references import SAVED, Reference
from keras_msrl.data.schema import Schema, learn_schema
from keras_msrl.layers import recipe
from keras_msrl.layers.architecture import Architecture
from keras_msrl.layers.critics import InformationCritic
from keras_msrl.layers.final_map import FinalMap
from keras_msrl.layers.law_extras import LawExtras
from keras_msrl.layers.networks import PackedNetwork
from keras_msrl.layers.options import Options, as_columns
from keras_msrl.layers.push_forward import PushForwardCritic
from keras_msrl.layers.representer import Representer
from keras_msrl.model import own_representer
from keras_msrl.model.description import Description
from keras_msrl.training.schedule import Schedule
from keras_msrl.training.sources import Source


@dataclass
class OwnNetworks:
    """Those that the user passed, by their arguments' names."""

    representer: keras.Layer | None
    critic: keras.Layer | None
    reference_critic: keras.Layer | None

    @property
    def given(self) -> dict[str, keras.Layer]:
        return {name: network for name, network in vars(self).items() if network is not None}


def first_schema(source: Source, options: Options, representer: keras.Layer | None) -> Schema:
    """This builds a user's `representer`."""
    rows, context = source.survey().rows, as_columns(options.condition_on)
    if representer is not None:
        rows = replace(rows, x=own_representer.arranged(rows.x, representer, context))
    schema = learn_schema(rows, options.response, context, with_means=source.is_fixed)
    if representer is None:
        for shape in (tuple(each.row_shape) for each in schema.featured if len(each.row_shape) > 1):
            raise ValueError(
                f"Rows of shape {shape} need a network of your own: pass `representer`."
            )
        return own_representer.with_scaling(schema, options.scale_inputs, set())
    return own_representer.suited(schema, rows.x, representer, options)


def planned_architecture(
    options: Options, own: OwnNetworks, schema: Schema, rows: int
) -> Architecture:
    given = options.hidden, options.members, options.embeddings
    chosen = given if own.representer is None else ((), 1, False)
    return recipe.architecture(rows, schema.values_per_row, options.dim, options.reference, *chosen)


def new_layers(
    options: Options,
    own: OwnNetworks,
    wanted: Description,
    earlier: Description | None,
    policy: keras.DTypePolicy,
) -> dict[str, keras.Layer]:
    """By attribute of the model: what is `wanted` and that the layers for an `earlier` one lack."""
    schema, sizes = wanted
    layers, layout = {}, schema.response.layout
    if own.representer is not None:
        if not own.representer.built:  # As when weights are loaded into a new model.
            own_representer.build(own.representer, schema)
    elif earlier is None or (earlier.schema.shapes.inputs, earlier.architecture) != (
        schema.shapes.inputs,
        sizes,
    ):
        layers["representer"] = Representer(options.dim, sizes, dtype=policy, name="representer")
        layers["representer"].build({e.name: (None, *e.feature_shape) for e in schema.featured})
    if earlier is not None and own.critic is not None and earlier.schema.response.layout != layout:
        raise ValueError(
            "`y` has new classes or columns, but your `critic` was built for those of the first "
            "`fit`. Make a new model, with `representer=` this one's."
        )
    width = options.dim + schema.context_width
    layers["critic"] = InformationCritic(options, sizes, width, layout, own.critic)
    if not sizes.is_bent:
        layers["law_extras"] = LawExtras(schema.shapes)
    if earlier is None:
        if options.reference is not None:
            layers["push_forward"] = PushForwardCritic(options, own.reference_critic)
        layers["schedule"] = Schedule()
    if earlier is None or earlier.architecture.pieces != sizes.pieces:
        layers["final_map"] = FinalMap(
            options.dim, sizes.pieces, is_spherical=options.reference == "sphere"
        )
    return layers


def initialise(
    layers: Sequence[keras.Layer], seed: int, own: OwnNetworks, reference: Reference
) -> None:
    """Put the model's `layers` as they are before any training with this seed."""
    draw_weights(layers, seed, own)
    for layer in layers:
        match layer:
            case InformationCritic():
                layer.set_tuning(None)
            case Schedule():
                layer.seed.assign(seed % 2**31)
                layer.ramp.assign(0.0)
            # A saved file holds no sampler, so its bank stays.
            case PushForwardCritic() if reference != SAVED or not layer.bank.numpy().any():
                layer.fill_bank(reference, seed)


def draw_weights(networks: Sequence[keras.Layer], seed: int, own: OwnNetworks) -> None:
    """Of the built-in networks. One inside a user's network is the user's."""
    rng = np.random.default_rng(seed)
    kept = {id(layer) for network in own.given.values() for layer in all_layers(network)}
    for layer in (layer for network in networks for layer in all_layers(network)):
        if isinstance(layer, PackedNetwork) and id(layer) not in kept:
            layer.initialise(rng)
