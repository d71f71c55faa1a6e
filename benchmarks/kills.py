"""Fifty kill -9s at random moments, over all backends and searches.

After each, the file must open and be less than five seconds behind. In the end, the results must
equal an unbroken run's, and no saved task may have run twice.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import h5py
import numpy as np
import psutil
from common import ROOT, verdict

TUNE = [sys.executable, "-m", "hpsvm.tune", ROOT / "jobs/indian-pines.toml", "--train-fraction=0.3"]
BACKENDS = {
    "local": TUNE,
    "mpi": [Path(sys.executable).with_name("mpiexec"), "-n", "3", *TUNE],
    "dask": [*TUNE, "--backend=dask"],
}
SEARCHES = [
    ["--search=grid", "--cv=5x3"],
    ["--search=csa"],
    ["--search=auto", "--cv=5x5", "--refine=grid"],
    ["--search=ds", "--budget=100", "--refine=simplex", "--refine-budget=20"],
    ["--search=simplex", "--starts=2", "--budget=120"],
]
KILLS, QUIET = 50, {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def read(path):
    with open(path, "rb") as stream, h5py.File(stream) as file:
        return json.loads(file.attrs["summary"]), file["trials/fold_scores"][:]


def kill_at_random(command, out, rng):
    """Kill one process or all. Returns how old the file then was, or None if the run had ended."""
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    for line in process.stderr:  # Count from the moment that the work begins.
        if " search, " in line:
            break
    began = time.time()
    with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
        process.wait(rng.uniform(0.1, 8))  # Long enough for a file to grow too old.
        return None
    family = [process, *process.children(recursive=True)]
    ranks = [each for each in family if "PMI_RANK" in each.environ()]
    for victim in family if rng.random() < 0.5 else [rng.choice(ranks or [process])]:
        with suppress(psutil.NoSuchProcess):
            victim.kill()
    age = time.time() - max(out.stat().st_mtime, began)
    process.communicate(timeout=30)
    return age


if __name__ == "__main__":
    rng, backends, ages, differences, repeats = random.Random(0), cycle(BACKENDS.values()), [], 0, 0
    with tempfile.TemporaryDirectory() as folder:
        for number, search in enumerate(cycle(SEARCHES)):
            whole, out = (
                Path(folder, f"whole-{number % len(SEARCHES)}.h5"),
                Path(folder, f"{number}.h5"),
            )
            subprocess.run([*TUNE, *search, "--out", whole], check=True, **QUIET)
            while len(ages) < KILLS:
                age = kill_at_random([*next(backends), *search, "--out", out], out, rng)
                if age is None:
                    break
                ages.append(age)
                read(out)
            subprocess.run([*TUNE, *search, "--out", out], check=True, **QUIET)
            (ours, scores), (theirs, expected) = read(out), read(whole)
            same = all(ours[key] == theirs[key] for key in ("best", "test"))
            differences += not (same and np.array_equal(scores, expected, equal_nan=True))
            repeats += max(0, ours["tasks"] - theirs["tasks"])
            print(f"job {number}: {len(ages)} kills so far, {differences} differ", flush=True)
            if len(ages) == KILLS:
                break
    verdict(
        f"{KILLS} kills in {number + 1} jobs", f"{differences} results differ", 0, not differences
    )
    verdict("oldest file at a kill", f"{max(ages):.1f} s", "5 s", max(ages) <= 5)
    verdict("saved tasks that ran again", repeats, 0, not repeats)
