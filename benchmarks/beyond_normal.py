"""Draws the 40 tasks of Czyz et al., "Beyond Normal": python benchmarks/beyond_normal.py FOLDER

Run it in an environment of its own, with
benchmark-mi==0.1.3 jax==0.4.23 jaxlib==0.4.23 'scipy<1.12' 'chex<0.1.86' 'optax<0.1.9'
'jaxtyping<0.2.26'.
"""

import sys
from pathlib import Path

import bmi
import numpy as np

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, task in bmi.benchmark.BENCHMARK_TASKS.items():
        for seed in range(3):
            x, y = task.sample(10_000, seed=seed)
            np.savez(folder / f"{name}.{seed}.npz", x=x, y=y, information=task.mutual_information)
