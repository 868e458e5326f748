"""One way's estimate of the information, and the choice among several."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

PENALTY = 2.2  # In standard deviations.


@dataclass(frozen=True)
class Reading:
    """All in nats.

    `error` is the standard error that any estimate from these rows has, and `noise` the standard
    deviation that this way adds. `unseen` is about how much more it would read with endless rows.
    """

    information: float = 0.0
    error: float = 0.0
    noise: float = 0.0
    unseen: float = 0.0
    way: str = "partition"
    excess: float = 0.0  # About how much less, where a term that reads low was subtracted.

    @property
    def standard_error(self) -> float:
        return float(np.hypot(self.error, self.noise))

    @property
    def interval(self) -> tuple[float, float]:
        """At 95%."""
        margin = 1.96 * self.standard_error
        low = max(self.information - margin - self.excess, 0.0)
        return low, self.information + margin + self.unseen

    def plus(self, other: "Reading", sign: int = 1) -> "Reading":
        return Reading(
            self.information + sign * other.information,
            float(np.hypot(self.error, other.error)),
            float(np.hypot(self.noise, other.noise)),
            self.unseen + other.unseen,
            self.way,
            self.excess + other.excess,
        )


def best_of(readings: Iterable[Reading]) -> Reading:
    """Each way reads low where it does not suit, so the highest is best, unless luck made it so.

    A way therefore displaces a steadier one only by more than the noise of the two explains.
    """
    found = [reading for reading in readings if reading.information > 0]
    best, *others = sorted(found, key=lambda reading: reading.noise) or [Reading()]
    for other in others:
        luck, unsteadier = (
            np.hypot(other.noise, best.noise),
            (other.noise**2 - best.noise**2) ** 0.5,
        )
        if other.information - best.information > PENALTY * (luck + unsteadier) / 2:
            best = other
    passed_over = max((reading.information for reading in found), default=0.0) - best.information
    return replace(best, unseen=max(best.unseen, passed_over))
