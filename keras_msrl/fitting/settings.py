"""What an estimator asks of a fit, apart from the rows and the dimension."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from keras_msrl.data.dataset import Kinds
from keras_msrl.data.references import Reference

if TYPE_CHECKING:
    from keras_msrl.backends.runtime import Strategy


@dataclass
class Settings:
    reference: Reference = None
    response: Kinds = "auto"
    condition_on: Sequence[int | str] = ()
    hidden: Sequence[int] | None = None
    steps: int | None = None
    monitor: str = "information"
    n_restarts: int = 1
    members: int | None = None
    strategy: "Strategy" = None
