"""The model's settings, checked and with their defaults filled in."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from keras_msrl._utils.checks import check_choice, check_count
from keras_msrl.data.references import Reference, reference_name
from keras_msrl.data.responses import KINDS
from keras_msrl.layers import recipe

MAX_DIM = 256
MAX_MEMBERS = 64


@dataclass
class Options:
    """The arguments of `MSRL` that are plain data. See that class for their meaning."""

    dim: int
    response: str | Sequence[str]
    reference: Reference  # A sampler becomes `references.SAVED`.
    reference_weight: float
    divergence: str
    critic: str
    pairs: str
    hidden: Sequence[int] | None
    critic_hidden: Sequence[int] | None
    condition_on: Sequence[int | str] | None
    scale_inputs: bool | Mapping[str, bool] | None = None
    members: int | None = None
    embeddings: bool | None = None

    def __post_init__(self) -> None:
        self.dim = check_count("dim", self.dim, most=MAX_DIM)
        self.reference = reference_name(self.reference)
        if self.reference == "sphere" and self.dim < 2:
            raise ValueError('reference="sphere" needs `dim` of at least 2. Received: 1')
        weight = self.reference_weight
        if not isinstance(weight, Real) or not 0 <= weight < math.inf:
            raise ValueError(f"`reference_weight` must be 0 or more. Received: {weight!r}")
        self.reference_weight = float(weight)
        if not isinstance(self.response, str):
            self.response = tuple(self.response)
        for kind in [self.response] if isinstance(self.response, str) else self.response:
            check_choice("response", kind, ("auto", *KINDS))
        self.hidden = None if self.hidden is None else _check_sizes("hidden", self.hidden)
        if self.members is not None:
            self.members = check_count("members", self.members, most=MAX_MEMBERS)
        if self.embeddings not in (None, True, False):
            raise ValueError(f"`embeddings` must be True or False. Received: {self.embeddings!r}")
        self.critic_hidden = _check_sizes("critic_hidden", self.critic_sizes)
        self.condition_on = as_columns(self.condition_on)
        self._choose_critic()

    @property
    def critic_sizes(self) -> Sequence[int]:
        default = recipe.critic_sizes(self.dim, self.reference)
        return default if self.critic_hidden is None else self.critic_hidden

    def _choose_critic(self) -> None:
        check_choice("divergence", self.divergence, ("kl", "js", "chi2"))
        check_choice("critic", self.critic, ("auto", "density", "separable", "joint"))
        check_choice("pairs", self.pairs, ("auto", "normalised", "all", "permuted"))
        is_kl = self.divergence == "kl"
        if self.critic == "auto":
            self.critic = "density" if is_kl and self.pairs == "auto" else "separable"
        if self.pairs == "auto":
            by_batch = "normalised" if is_kl else "all"
            self.pairs = "permuted" if self.critic == "joint" else by_batch
        if not is_kl and (self.critic == "density" or self.pairs == "normalised"):
            raise ValueError(
                'critic="density" and pairs="normalised" are bounds on KL only. '
                f"Received: divergence={self.divergence!r}"
            )


def as_columns(columns: Any) -> tuple[int | str, ...]:
    listed = () if columns is None else [columns] if isinstance(columns, str | int) else columns
    return tuple(int(key) if isinstance(key, Integral) else str(key) for key in listed)


def _check_sizes(name: str, sizes: Any) -> tuple[int, ...]:
    listed = [sizes] if isinstance(sizes, Integral) else sizes
    return tuple(check_count(name, size) for size in listed)
