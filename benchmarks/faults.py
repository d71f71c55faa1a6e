"""Faults at random moments of a job across three test hosts. It needs root and Open MPI.

    python benchmarks/faults.py [COUNT [SEED]]

After each fault the run must end or say something, and its file must open. It is then resumed on
another backend. In the end, each job's results must equal an unbroken run's.
"""

import json
import os
import random
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import h5py
import numpy as np
import psutil
from common import ROOT, verdict

HOSTS = str(ROOT / "tests/test-hosts")
JOB = [sys.executable, "-m", "hpsvm.tune", str(ROOT / "jobs/indian-pines.toml"), "--probability"]
JOB += ["--train-fraction=0.5", "--cv=3"]
SEARCHES = [
    ["--search=grid", "--log2c=3,9,2", "--log2g=-9,-5,2"],
    ["--search=csa", "--budget=5"],
    ["--search=auto", "--budget=12"],
    ["--search=simplex", "--budget=5"],
]
MPICH = f"{Path(sys.executable).with_name('mpiexec')} -launcher rsh -launcher-exec {HOSTS} -hosts"
OPEN_MPI = "MPI4PY_LIBMPI=libmpi.so.40 mpirun.openmpi --allow-run-as-root --bind-to none"
OPEN_MPI += f" --mca mpi_yield_when_idle 1 --mca plm_rsh_agent {HOSTS} --host"
BACKENDS = {
    "local": lambda words: [HOSTS, "hc1", shlex.join(words)],
    "MPICH": lambda words: [HOSTS, "hc1", MPICH, "hc1,hc2,hc3", shlex.join(words)],
    "Open MPI": lambda words: [HOSTS, "hc1", OPEN_MPI, "hc1,hc2,hc3", shlex.join(words)],
    "Dask": lambda words: [HOSTS, "step", "3", *words],
}
# Cut links are few, because each takes a minute.
FAULTS = {"coordinator killed": 35, "worker killed": 40, "disk full": 20, "link cut": 5}
PATIENCE, SAID = 120, re.compile("no word from|workers are left|error:")


def read(path):
    with open(path, "rb") as stream, h5py.File(stream) as file:
        arrays = [file[name][:] for name in ("trials/fold_scores", "model/coef") if name in file]
        return json.loads(file.attrs["summary"]), arrays


def phase_of(out):
    """As of the last save."""
    seconds = read(out)[0]["seconds"] if out.exists() else {}
    return next((name for name in ("test", "refit") if seconds.get(name)), "search")


def pythons(out):
    """The processes of our run that writes to `out`; its coordinator comes first."""
    found = []
    for each in psutil.process_iter(["cmdline", "environ"]):
        words, env = each.info["cmdline"] or [""], each.info["environ"] or {}
        if words[0] == sys.executable and env.get("FAULTS_OUT") == str(out):
            names = "PMI_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID"
            found.append((max(int(env.get(name, 0)) for name in names), each.pid, each))
    return [each for _, _, each in sorted(found)]


def kill(processes):
    for each in processes:
        with suppress(psutil.NoSuchProcess):
            each.kill()


def inject(fault, out, rng, undo):
    if fault == "link cut":
        host = rng.choice(["hc2", "hc3"])
        subprocess.run([HOSTS, "cut", host], check=True)
        undo.callback(subprocess.run, [HOSTS, "mend", host], check=True)
    elif fault == "disk full":
        undo.callback((ballast := out.with_name("ballast")).unlink)
        with suppress(OSError), open(ballast, "wb", buffering=0) as file:
            while file.write(bytes(1 << 20)):
                pass
    elif everyone := pythons(out):
        kill(everyone[:1] if "coordinator" in fault else [rng.choice(everyone[1:] or everyone)])


def waited(condition, seconds):
    """How long it took, or None."""
    start = time.monotonic()
    while not condition():
        if time.monotonic() - start > seconds:
            return None
        time.sleep(0.02)
    return time.monotonic() - start


def attempt(backend, words, out, log, fault, rng):
    """The fault's phase and the seconds until a message or the end; None if the job ended first."""
    with ExitStack() as stack:
        file = stack.enter_context(open(log, "w"))
        env = os.environ | {"FAULTS_OUT": str(out)}
        process = psutil.Popen(BACKENDS[backend](words), stdout=file, stderr=file, env=env)
        stack.callback(lambda: (kill(pythons(out)), process.wait(30)))

        def ended():
            return process.poll() is not None

        waited(lambda: ended() or " search, " in log.read_text(), PATIENCE)
        if waited(ended, rng.uniform(0, 2.5)) is not None:
            if "error" in log.read_text():
                sys.exit(f"a run on {backend} failed without a fault:\n{log.read_text()}")
            return None
        phase = phase_of(out)
        with ExitStack() as undo:
            inject(fault, out, rng, undo)
            silence = waited(lambda: ended() or SAID.search(log.read_text()), 2 * PATIENCE)
        if silence is None or silence > PATIENCE or "Traceback" in log.read_text():
            print(f"{fault} on {backend}, after {silence} s:\n{log.read_text()}", flush=True)
        waited(ended, rng.uniform(0, 3))
    phase_of(out)
    return phase, np.inf if silence is None else silence


def same(out, whole):
    (ours, arrays), (theirs, expected) = read(out), read(whole)
    pairs = zip(arrays, expected, strict=True)
    equal = all(np.array_equal(*pair, equal_nan=True) for pair in pairs)
    return equal and all(ours[key] == theirs[key] for key in ("status", "best", "test"))


def main(folder, count, rng):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "check": True}
    for number, search in enumerate(SEARCHES):
        subprocess.run([*JOB, *search, "--out", folder / f"whole-{number}.h5"], **quiet)
    faults = rng.choices(list(FAULTS), list(FAULTS.values()), k=count)
    counts, longest, jobs, differences = Counter(), Counter(), 0, 0
    while faults:
        out, number = folder / "disk" / f"{jobs}.h5", jobs % len(SEARCHES)
        words = [*JOB, *SEARCHES[number], "--out", str(out)]
        while faults and not (out.exists() and read(out)[0]["status"] == "complete"):
            backend = rng.choice(list(BACKENDS)[faults[-1] == "link cut" :])
            if result := attempt(backend, words, out, folder / "log", faults[-1], rng):
                counts.update([fault := faults.pop(), result[0], backend])
                longest[fault] = max(longest[fault], round(result[1], 1))
        subprocess.run(BACKENDS["local"](words), **quiet)
        jobs, differences = jobs + 1, differences + (not same(out, folder / f"whole-{number}.h5"))
        out.unlink()
        print(f"{count - len(faults)} faults in {jobs} jobs, {differences} differ", flush=True)
    print(dict(counts))
    verdict(f"{count} faults in {jobs} jobs", f"{differences} results differ", 0, not differences)
    verdict("longest silence", dict(longest), f"{PATIENCE} s", max(longest.values()) <= PATIENCE)


if __name__ == "__main__":
    count, seed = map(int, [*sys.argv[1:], *["300", "0"][len(sys.argv) - 1 :]])
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ |= {"HOSTS_DIR": str(folder / "hosts"), "HPSVM_SAVE_SECONDS": "0.2"}
        (disk := folder / "disk").mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100m", "none", disk], check=True)
        stack.callback(subprocess.run, ["umount", disk])
        subprocess.run([HOSTS, "up"], check=True)
        stack.callback(subprocess.run, [HOSTS, "down"])
        main(folder, count, random.Random(seed))
