"""The paper's tables and figures, and the other quality checks, printed as Markdown.

Each fit is saved as it ends, so a stopped run resumes. A change to the package starts it again.
"""

import argparse
import os
from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
import pandas as pd

from benchmarks import measurements as measure
from benchmarks import published
from benchmarks.runner import IMAGES, Job, mean_of, result, row, run_all
from keras_msrl import datasets

# A part yields the jobs that it needs, and prints its table once they are done.
type Part = Iterator[list[Job]]
MODES = (None, "uniform")
BASELINES = published.METHODS[1:]
CELLS = {
    f"{model}-{setting}-{p}": table[model, setting]
    for p, table in ((10, published.TABLE_1), (30, published.TABLE_S1))
    for model, setting in table
}
REAL = {
    (name, dim): cell
    for name, table in (("superconductivity", published.TABLE_2), ("pol", published.TABLE_3))
    for dim, cell in table.items()
}


def _against(value: float, limit: float, digits: int = 3) -> str:
    return f"{value:.{digits}f}" + ("" if value <= limit else " (missed)")


def simulations() -> Part:
    """Tables 1 and S.1."""
    jobs = {
        (cell, mode): [(measure.msrl, cell, measure.paper_dim(cell), mode, f) for f in range(6)]
        for mode, cell in product(MODES, CELLS)
    }
    yield [job for each in jobs.values() for job in each]
    names = ("Paper APE", "Target", "None: APE", "RV", "dCor", "Uniform: RMSE", "KS", "AUC")
    row("Cell", *names, header=True)
    for cell, theirs in CELLS.items():
        free, uniform = (mean_of(jobs[cell, mode]) for mode in MODES)
        target = max(0.265, (datasets.NOISE + min(score.ape for score in theirs.values())) / 2)
        row(
            cell,
            f"{theirs['MSRL'].ape:.2f}",
            f"{target:.3f}",
            _against(free.ape, target),
            f"{free.rv:.2f}",
            f"{free.dcor:.2f}",
            _against(uniform.rmse, max(0.265, theirs["MSRL"].ape)),
            _against(uniform.ks, 0.05),
            _against(uniform.auc, 0.6, 2),
        )


def tables() -> Part:
    """Tables 2 and 3, over five folds."""
    jobs = {
        (name, dim, mode): [(measure.msrl, name, dim, mode, f) for f in range(5)]
        for (name, dim), mode in product(REAL, MODES)
        if dim == 5 or mode is None
    }
    yield [job for each in jobs.values() for job in each]
    names = ("Paper APE", "APE", "RMSE", "RV", "dCor", "90% covers")
    row("Table", "d", "Reference", *names, "KS", "AUC", header=True)
    for (name, dim, mode), own in jobs.items():
        ours = mean_of(own)
        values = [REAL[name, dim]["MSRL"].ape, ours.ape, ours.rmse, ours.rv]
        fit = [f"{ours.ks:.3f}", f"{ours.auc:.3f}"] if mode else ["", ""]
        row(
            name,
            dim,
            mode,
            *(f"{v:.2f}" for v in (*values, ours.dcor, ours.coverage)),
            *fit,
        )


def competitors() -> Part:
    """The paper's baselines. SIR and SAVE run on every fold, the kernel methods on the first."""
    problems = {(cell, measure.paper_dim(cell)): theirs for cell, theirs in CELLS.items()}
    problems |= {key: theirs for key, theirs in REAL.items() if key[1] == 5}
    jobs = {
        (problem, name): [
            (measure.baseline, *problem, name, fold)
            for fold in range(1 if name.startswith("G") else 5 + (problem[0] in CELLS))
        ]
        for problem, name in product(problems, BASELINES)
    }
    yield [job for each in jobs.values() for job in each]
    row("APE: ours (paper's)", *BASELINES, header=True)
    for problem, theirs in problems.items():
        ours = {name: mean_of(jobs[problem, name]).ape for name in BASELINES}
        row(problem[0], *(f"{ape:.2f} ({theirs[name].ape:.2f})" for name, ape in ours.items()))


def dimension() -> Part:
    """Table 4, and models of dimension 1, 3 and 4."""
    jobs = {"(7.1)": [(measure.chosen_dimension, "(7.1)", seed) for seed in range(20)]}
    jobs |= {
        name: [(measure.chosen_dimension, name, 0)] for name in ("II", "3 responses", "4 responses")
    }
    yield [job for each in jobs.values() for job in each]
    row("Model", "Chosen at 0.1", "Chosen at 0.2", header=True)
    for name, own in jobs.items():
        runs = pd.DataFrame(map(result, own))
        counts = (runs[tolerance].value_counts().items() for tolerance in ("0.1", "0.2"))
        chosen = (", ".join(f"{dim} in {n} of {len(runs)}" for dim, n in each) for each in counts)
        row(name, *chosen)


def sufficiency() -> Part:
    jobs = {
        method: [(measure.mean_and_spread, method, seed) for seed in range(3)]
        for method in ("uniform", "None", "squared error")
    }
    yield [job for each in jobs.values() for job in each]
    row("Model (7.1)", "R² of Φ(X1)", "R² of Φ(X2)", "90% covers", header=True)
    for method, own in jobs.items():
        runs = (
            pd.DataFrame(map(result, own)).reindex(columns=["x1", "x2", "coverage"]).dropna(axis=1)
        )
        row(method, *(f"{values.min():.3f} to {values.max():.3f}" for _, values in runs.items()))


def references() -> Part:
    models = [*zip(datasets.MODELS, ("i", "ii", "iii", "iv"), strict=True), ("(2.10)", "")]
    jobs = {
        name: [(measure.follows_reference, *model, name) for model in models]
        for name in ("uniform", "gaussian", "sphere", "sine")
    }
    yield [job for each in jobs.values() for job in each]
    row("KS / AUC", *("-".join(filter(None, model)) for model in models), header=True)
    for name, own in jobs.items():
        row(
            name,
            *(
                f"{_against(r['ks'], 0.04)} / {_against(r['auc'], 0.6, 2)}"
                for r in map(result, own)
            ),
        )


def seeds() -> Part:
    """Ten seeds on one split of each of ten cells."""
    cells = [*list(CELLS)[2::4], "IV-ii-10", "III-iv-30"]
    jobs = [
        [(measure.msrl, cell, measure.paper_dim(cell), "uniform", 0, seed) for seed in range(1, 11)]
        for cell in cells
    ]
    yield [job for each in jobs for job in each]
    errors = np.array([[result(job)["rmse"] for job in each] for each in jobs])
    ratios = errors / np.median(errors, axis=1, keepdims=True)
    row("Fits", "Not finite", "Above 1.5x the cell's median", "Worst ratio", header=True)
    row(errors.size, np.sum(~np.isfinite(errors)), np.sum(ratios > 1.5), f"{ratios.max():.2f}")


def checks() -> Part:
    """Letters, small samples and a shuffled response."""
    letters = [(measure.msrl, "letters", 5, mode, 0) for mode in MODES]
    small = {m: [(measure.small_sample, m, seed) for seed in range(10)] for m in datasets.MODELS}
    shuffled = [(measure.shuffled_response, seed) for seed in range(5)]
    yield [*letters, *shuffled, *(job for each in small.values() for job in each)]
    row("Check", "Result", header=True)
    for mode, scores in zip(MODES, map(result, letters), strict=True):
        row(f"Letters, reference {mode}", ", ".join(f"{k} {v:.3f}" for k, v in scores.items()))
    for model, own in small.items():
        row(f"300 rows of {model}: RMSE", "{msrl:.3f}, ridge {ridge:.3f}".format(**mean_of(own)))
    runs = pd.DataFrame(map(result, shuffled))
    row("Shuffled y", f"at most {runs.information.max():.3f} nats, told in {runs.told.sum()} of 5")


def ablation() -> Part:
    jobs = {variant: (measure.ablation, variant) for variant in measure.VARIANTS}
    yield list(jobs.values())
    row("Variant", "III-iii-30: APE", "(7.1): R² of Φ(X2)", "(7.1): nats", header=True)
    for variant, job in jobs.items():
        row(variant, *(f"{result(job)[name]:.3f}" for name in ("ape", "x2", "information")))


def pushing() -> Part:
    """What Q adds where a map follows it, and where none can."""
    cases = [*product(["uniform", "sphere"], ["defaults", "no push"]), ("uniform", "no map")]
    jobs = {case: (measure.push, *case) for case in sorted(cases, key=lambda case: case[0])}
    yield list(jobs.values())
    row("Reference", "Variant", "RMSE", "KS", "AUC", header=True)
    for case, job in jobs.items():
        row(*case, *(f"{value:.3f}" for value in result(job).values()))


def figures() -> Part:
    """Figures 1 and 2, for model (2.10)."""
    from keras_msrl import MSRLTransformer, plots

    yield []
    x, y = datasets.make_signed_log(n=14_000)
    for name, reference in (("uniform", "uniform"), ("sine", measure.sine_of_normal)):
        fitted = MSRLTransformer(reference=reference, random_state=0).fit(x[:4000], y[:4000])
        r, signs = fitted.transform(x[4000:]), np.where(y[4000:] > 0, "y > 0", "y < 0")
        plots.plot_representation(r[:1000], signs[:1000]).savefig(
            IMAGES / f"signs_{name}.png", dpi=70
        )
        plots.plot_reference(r, reference).savefig(IMAGES / f"reference_{name}.png", dpi=70)


PARTS: dict[str, Callable[[], Part]] = {
    part.__name__: part
    for part in (
        *(simulations, tables, competitors, dimension, sufficiency),
        *(references, seeds, checks, ablation, pushing, figures),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--data", required=True, help="the folder of the public tables")
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    os.environ["MSRL_DATA"] = arguments.data
    parts = {name: PARTS[name]() for name in arguments.parts or PARTS}
    run_all([job for part in parts.values() for job in next(part)], arguments.workers)
    for name, part in parts.items():
        print(f"\n{name}\n")
        next(part, None)


if __name__ == "__main__":
    main()
