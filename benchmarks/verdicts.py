"""Running a script's parts, and reporting on them.

A missed target of speed is only printed, since it depends on the machine. A result that is unlike
the peer's fails the script. With HPSVM_TINY set, everything runs at a size that measures nothing.
"""

import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

TINY = bool(os.environ.get("HPSVM_TINY"))
LEFT_OUT = "left out:"
_wrong = []


class Missing(Exception):
    """What a part needs, and this machine lacks."""


def sized(count):
    return max(1, count // 50) if TINY else count


def outside(*parts):
    """A public file that is not part of the project."""
    path = Path(os.environ.get("HPSVM_EXTRA_DATA", ""), *parts)
    if not path.exists():
        raise Missing(f"$HPSVM_EXTRA_DATA/{'/'.join(parts)}")
    return path


def intelex():
    """Intel's SVC on one thread."""
    try:
        importlib.import_module("daal4py").daalinit(1)
        return importlib.import_module("sklearnex.svm").SVC
    except ImportError:
        raise Missing("scikit-learn-intelex") from None


def leave_out(what, missing):
    print(f"{LEFT_OUT} {Path(sys.argv[0]).name}, {what}: it needs {missing}", flush=True)


def note(text):
    print(f"     {text}", flush=True)


def verdict(measure, figure, target, met):
    print(f"{'ok  ' if met else 'MISS'} {measure}: {figure} (target {target})", flush=True)


def faster(measure, seconds, theirs, target):
    figure = f"{seconds:.3g} s against {theirs:.5g} s, {theirs / seconds:.3g}×"
    verdict(measure, figure, f"{target}×", theirs >= target * seconds)


def agree(measure, gap, limit):
    """Fail the script, at its end, if a result differs from the peer's by more than `limit`."""
    word = "ok  " if gap <= limit else "WRONG"
    print(f"{word} {measure}: they differ by {gap:.2g} (at most {limit:g})", flush=True)
    if word == "WRONG":
        _wrong.append(measure)


def apart(function, *arguments, checkout=None):
    """Call one of the script's functions in a new process, with another hpsvm if one is given."""
    words = [sys.executable, sys.argv[0], "--call", function.__name__, json.dumps(arguments)]
    environment = os.environ | ({"PYTHONPATH": checkout} if checkout else {})
    return json.loads(subprocess.check_output(words, env=environment))


def run(*parts):
    """Run those of a script's functions that its command line names, or else all."""
    if sys.argv[1:2] == ["--call"]:
        function = getattr(sys.modules["__main__"], sys.argv[2])
        print(json.dumps(function(*json.loads(sys.argv[3]))))
        return
    names = [part.__name__ for part in parts]
    if unknown := set(sys.argv[1:]) - set(names):
        sys.exit(f"there is no part {min(unknown)}; choose among {', '.join(names)}")
    for name in sys.argv[1:] or names:
        try:
            parts[names.index(name)]()
        except Missing as missing:
            leave_out(name, missing)
    if _wrong:
        sys.exit(f"unlike the peer: {'; '.join(_wrong)}")
