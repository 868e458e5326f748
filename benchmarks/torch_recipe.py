"""The training recipe of the paper's appendix D.3 in eager PyTorch: the speed baseline."""

import copy
import itertools
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import nn

from keras_msrl.metrics import rv_coefficient

REFERENCE_WEIGHT = 2.0
WARM_UP_STEPS = 20


def _network(inputs: int, hidden: Sequence[int], outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for fan_in, fan_out in itertools.pairwise([inputs, *hidden, outputs]):
        linear = nn.Linear(fan_in, fan_out)
        nn.init.xavier_normal_(linear.weight)
        layers += [linear, nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers[:-1])


def _tensor(values: np.ndarray, device: str = "cpu") -> torch.Tensor:
    return torch.tensor(np.asarray(values), dtype=torch.float32, device=device)


class _Run:
    """Algorithm 1 from one initialisation, with one permutation in place of the U-statistic."""

    def __init__(
        self,
        x: np.ndarray,
        y: np.ndarray,
        representer: nn.Module,
        *,
        dim: int,
        critic_hidden: Sequence[int],
        learning_rate: float = 1e-3,
        weight_decay: float = 1e-4,
        device: str = "cpu",
    ) -> None:
        if len(x) != len(y):
            raise ValueError(f"`x` has {len(x)} rows but `y` has {len(y)}.")
        self.x, self.y = _tensor(x, device), _tensor(y, device).reshape(len(y), -1)
        self.u = torch.rand(len(x), dim, device=device)
        self.representer = representer.to(device)
        self.information_critic = _network(self.y.shape[1] + dim, critic_hidden, 1).to(device)
        self.reference_critic = _network(dim, critic_hidden, 1).to(device)
        self.representer_weights = [w for w in representer.parameters() if w.requires_grad]
        critic_weights = [
            *self.information_critic.parameters(),
            *self.reference_critic.parameters(),
        ]
        # `fused` is the same Adam in one kernel, and the quickest that eager PyTorch offers.
        self.representer_optimizer, self.critic_optimizer = (
            torch.optim.Adam(weights, learning_rate, weight_decay=weight_decay, fused=True)
            for weights in (self.representer_weights, critic_weights)
        )

    def epoch(self, batch_size: int) -> Iterator[torch.Tensor]:
        return iter(torch.randperm(len(self.x), device=self.x.device).split(batch_size))

    def step(self, rows: torch.Tensor) -> None:
        y, r = self.y[rows], self.representer(self.x[rows])
        shuffled = y[torch.randperm(len(y), device=y.device)]

        fixed = r.detach()
        divergence = (
            self.reference_critic(fixed).mean() - self.reference_critic(self.u[rows]).exp().mean()
        )
        self.critic_optimizer.zero_grad()
        (-self._information(y, shuffled, fixed) - divergence).backward()
        self.critic_optimizer.step()

        # The reference draws' term has no gradient in the representer, so it is not computed.
        loss = REFERENCE_WEIGHT * self.reference_critic(r).mean()
        self.representer_optimizer.zero_grad()
        (loss - self._information(y, shuffled, r)).backward(inputs=self.representer_weights)
        self.representer_optimizer.step()

    def _information(
        self, y: torch.Tensor, shuffled: torch.Tensor, r: torch.Tensor
    ) -> torch.Tensor:
        matched = self.information_critic(torch.cat([y, r], dim=1))
        mismatched = self.information_critic(torch.cat([shuffled, r], dim=1))
        return matched.mean() - mismatched.exp().mean()


def steps_per_second(
    x: np.ndarray,
    y: np.ndarray,
    *,
    dim: int,
    batch_size: int,
    steps: int,
    hidden: Sequence[int],
    critic_hidden: Sequence[int],
    device: str = "cpu",
    representer: nn.Module | None = None,
) -> float:
    """Training speed after a warm-up, with the data already on the device and no validation.

    A `representer` with `dim` outputs replaces the network that `hidden` describes.
    """
    if representer is None:
        representer = _network(x.shape[1], hidden, dim)
    run = _Run(x, y, representer, dim=dim, critic_hidden=critic_hidden, device=device)
    batches = itertools.chain.from_iterable(map(run.epoch, itertools.repeat(batch_size)))

    def clock_after(count: int) -> float:
        for rows in itertools.islice(batches, count):
            run.step(rows)
        if run.x.is_cuda:
            torch.cuda.synchronize(device)
        return time.perf_counter()

    start = clock_after(WARM_UP_STEPS)
    return steps / (clock_after(steps) - start)


def fit_recipe(
    x: np.ndarray,
    y: np.ndarray,
    x_val: np.ndarray,
    y_val: np.ndarray,
    *,
    dim: int,
    model: str,
    restarts: int = 10,
    seed: int,
    hidden: Sequence[int] = (32, 16, 8),
    critic_hidden: Sequence[int] = (16, 8),
    weight_decay: float = 1e-4,
    max_epochs: int = 1000,
    patience: int = 200,
) -> Callable[[np.ndarray], np.ndarray]:
    """The representer with the best validation RV over all epochs of all restarts.

    The defaults, and the learning rate for each simulated `model`, are those of appendix D.3.
    """
    torch.manual_seed(seed)
    best_score, best = -np.inf, None
    for _ in range(restarts):
        run = _Run(
            x,
            y,
            _network(x.shape[1], hidden, dim),
            dim=dim,
            critic_hidden=critic_hidden,
            learning_rate=3e-4 if model == "III" else 1e-3,
            weight_decay=weight_decay,
        )
        run_score, run_epoch = -np.inf, 0
        for epoch in range(max_epochs):
            for rows in run.epoch(batch_size=512):
                run.step(rows)
            r_val = _represent(run.representer, x_val)
            if not np.isfinite(r_val).all():
                break  # The exponential overflowed, and this restart cannot recover.
            score = rv_coefficient(r_val, y_val)
            if score > best_score:
                best_score, best = score, copy.deepcopy(run.representer)
            if score > run_score:
                run_score, run_epoch = score, epoch
            elif epoch - run_epoch >= patience:
                break
    if best is None:
        raise RuntimeError(f"None of the {restarts} restarts finished an epoch with finite values.")
    return lambda new_x: _represent(best, new_x)


@torch.no_grad()
def _represent(representer: nn.Module, x: np.ndarray) -> np.ndarray:
    return representer(_tensor(x)).numpy()
