"""What is computed after training: the calibration of R, and the tuning of the critics."""

from typing import Any

import keras
import numpy as np

from keras_msrl.calibration import Calibration, follow_reference, order_by_usefulness
from keras_msrl.columns import Table
from keras_msrl.references import LEVELS


class FinalMap(keras.layers.Layer):
    """The calibration as weights, so that it is saved and restored with the networks."""

    def __init__(self, dim: int) -> None:
        super().__init__(dtype="float32", name="calibration")
        self.centre = self.add_weight((dim,), "zeros", trainable=False)
        self.rotation = self.add_weight((dim, dim), "identity", trainable=False)
        self.knots = self.add_weight((dim, len(LEVELS) + 2), "zeros", trainable=False)
        self.built = True


def current_calibration(model: Any, read: Any = None) -> Calibration:
    """With NumPy arrays, or with whatever `read` makes of each variable."""
    variables = model.final_map.weights
    if model.push_forward is None:
        variables = variables[:2]
    else:
        variables.append(model.push_forward.quantiles)
    values: list[Any] = [read(v) if read else v.numpy().astype(np.float64) for v in variables]
    return Calibration(*values, is_spherical=model.options.reference == "sphere")  # type: ignore[misc]


def finalise(
    model: Any, training: tuple[np.ndarray, np.ndarray], held_out: tuple[np.ndarray, Table] | None
) -> None:
    """A function of the trained weights and the samples alone, so repeating it changes nothing."""
    features, response = training
    latent = model.infer(features)[:, : model.options.dim]
    if not np.isfinite(latent).all():
        raise FloatingPointError("The representer returns values that are not finite.")
    values = model.response.linear_targets(response)[:, : len(model.response.grids)]
    calibration = order_by_usefulness(latent, values, model.response.slices(response))
    if model.push_forward is not None:
        # These two are independent normals on the latent scale, so any rotation follows them as
        # well. Trees read R best when what it says about y lies along its axes.
        can_rotate = model.options.reference in ("uniform", "gaussian")
        turn = calibration.rotation if can_rotate else np.eye(model.options.dim)
        calibration = follow_reference(
            latent @ turn,
            model.push_forward.bank.numpy(),
            model.push_forward.quantiles.numpy(),
            is_spherical=model.options.reference == "sphere",
        )
        calibration.centre = np.linalg.solve(turn.T, calibration.centre)
        calibration.rotation = turn @ calibration.rotation
        model.final_map.knots.assign(calibration.knots)
    model.final_map.centre.assign(calibration.centre)
    model.final_map.rotation.assign(calibration.rotation)

    temperatures = np.ones(len(model.response.names))
    direct_shares = np.zeros(len(temperatures))
    if held_out is not None:
        inputs, observed = model.infer(held_out[0]), model.response.read(held_out[1])
        for index, column in enumerate(model.critic.column_models(model.response)):
            column.temperature = column.best_temperature(inputs, observed[index])
            temperatures[index] = column.temperature
            direct_shares[index] = column.best_direct_share(inputs, observed[index])
    model.critic.temperatures.assign(temperatures)
    model.critic.direct_shares.assign(direct_shares)
