"""Two local workers against one, through the command line, and the peak memory."""

import numpy as np
from common import tune, verdict

CASES = {
    "grid, 50%": (1.7, "--train-fraction=0.5"),
    "csa, 30%": (1.6, "--train-fraction=0.3", "--search=csa"),
    "ds, 30%": (1.6, "--train-fraction=0.3", "--search=ds"),
    "simplex, 30%": (1.6, "--train-fraction=0.3", "--search=simplex"),
    "leave-one-out, 30%": (1.6, "--train-fraction=0.3", "--cv=loo", "--log2c=7", "--log2g=-9"),
}

if __name__ == "__main__":
    tune()  # Compile.
    for name, (target, *options) in CASES.items():
        # Alternated, so that a change in the machine's load falls on both.
        runs = [[tune(*options, f"--workers={n}")[0] for n in (1, 2)] for _ in range(3)]
        one, two = np.median([[run["seconds"]["search"] for run in pair] for pair in runs], axis=0)
        figure = f"{one:.2f} s and {two:.2f} s, {one / two:.2f}×, {runs[0][1]['busy']:.0%} busy"
        verdict(name, figure, f"{target}×", one / two >= target)
    peak = tune("--train-fraction=0.5", "--workers=2", watch_memory=True)[1].total
    verdict("memory of all processes, grid at 50%", f"{peak / 1e6:.0f} MB", "1 GB", peak <= 1e9)
