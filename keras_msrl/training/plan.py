"""The sizes of one `fit`, and their defaults."""

from dataclasses import dataclass

from keras_msrl._utils.checks import check_count
from keras_msrl.layers.recipe import DEEP_ROWS, SMALL_ROWS

BLOCK_STEPS = 64
USUAL_STEPS = 20_000
LARGE_ROWS = 250_000  # From here on, those steps are too few to fit what the rows show.


@dataclass
class Plan:
    batch_size: int
    steps: int  # In an epoch.
    epochs: int
    shuffle: bool
    max_steps: int | None = None  # Ends the last epoch early.

    @classmethod
    def make(
        cls,
        rows: int,
        members: int,
        *,
        batch_size: int | None,
        steps: int | None,
        epochs: int | None,
        max_steps: int | None,
        shuffle: bool,
    ) -> "Plan":
        size = default_batch_size(rows, members) if batch_size is None else batch_size
        size = min(check_count("batch_size", size, least=2), rows)
        steps = check_count("steps_per_epoch", -(-rows // size) if steps is None else steps)
        total = (
            default_steps(rows, members)
            if max_steps is None
            else check_count("max_steps", max_steps)
        )
        enough = -(-total // steps)
        epochs = enough if epochs is None else check_count("epochs", epochs, least=0)
        return cls(size, steps, min(epochs, enough) if max_steps else epochs, shuffle, max_steps)

    @property
    def total_steps(self) -> int:
        whole = self.epochs * self.steps
        return min(whole, self.max_steps or whole)


def default_batch_size(rows: int, members: int) -> int:
    """Few distinct sizes, so that fits can share a compiled loop."""
    if members > 1 and rows < DEEP_ROWS:
        return 128 if rows >= 256 else 32
    return 256 if rows >= 256 else 128 if rows >= 128 else 32


def default_steps(rows: int, members: int) -> int:
    if rows < 100:  # There is little to learn, and such fits come by the dozen.
        return 256
    if rows > LARGE_ROWS:  # Each member meets every row at least once.
        return max(int(USUAL_STEPS * (rows / LARGE_ROWS) ** 0.5), -(-rows // 256))
    if rows >= DEEP_ROWS:
        return min(3 * rows // 4, USUAL_STEPS)
    if members > 1 and rows >= 256:  # Their mean removes the noise that a longer run would anneal.
        return 2400 if rows < SMALL_ROWS else int(1600 * max(1, rows / 5000) ** 2)
    return int(2000 * max(rows / 4000, (rows / 4000) ** 0.25))
