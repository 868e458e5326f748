"""R from a single member, as held-out rows get it.

The calibration suits the members' mean. It magnifies the thin directions in which a member differs
from that mean, so each member's latent values are first brought to the mean's.
"""

from dataclasses import dataclass

import numpy as np

from keras_msrl.data.columns import sample_rows
from keras_msrl.prediction.calibration import Calibration, triangular_map
from keras_msrl.prediction.predictor import Predictor
from keras_msrl.prediction.table_network import TableNetwork

MAX_ROWS = 1024


@dataclass
class MemberMaps:
    calibration: Calibration
    maps: np.ndarray  # (members, dim + 1, dim), from the latent values and a 1.

    @classmethod
    def of(cls, predictor: Predictor, features: np.ndarray) -> "MemberMaps":
        network, calibration = predictor.network, predictor.calibration
        assert isinstance(network, TableNetwork)
        if network.members == 1:
            return cls(calibration, np.eye(predictor.dim + 1, predictor.dim)[None])
        features = features[sample_rows(np.arange(len(features)), MAX_ROWS)]
        outputs = (network.member(at).in_chunks(features) for at in range(network.members))
        each = [predictor.from_outputs(np, own, []) for own in outputs]
        whole = np.mean(each, axis=0)
        aligned, back = calibration.aligned(np, whole), np.linalg.pinv(calibration.rotation)
        aligned, maps = aligned - aligned.mean(axis=0), []
        for own in each:
            centred = own - own.mean(axis=0)
            slopes = np.linalg.lstsq(centred, aligned)[0]
            slopes = slopes @ triangular_map(centred @ slopes, aligned) @ back
            maps.append(np.vstack([slopes, whole.mean(axis=0) - own.mean(axis=0) @ slopes]))
        return cls(calibration, np.array(maps))

    def __call__(self, inputs: np.ndarray, folds: np.ndarray | int | None) -> np.ndarray:
        """R from the critics' `inputs`, which the members in `folds` gave, or else all together."""
        latent = inputs[:, : self.maps.shape[-1]]
        if folds is not None:
            maps = self.maps[folds]
            latent = (latent[:, None] @ maps[..., :-1, :])[:, 0] + maps[..., -1, :]
        return self.calibration.apply(np, latent)
