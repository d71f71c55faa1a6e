"""Whatever a release offered stays. interface.txt lists it, and only ever gains words."""

import inspect
from pathlib import Path

from typer.main import get_command

import hpsvm
from hpsvm.cli.main import app
from hpsvm.job.job import Job
from hpsvm.job.keys import SlurmKeys


def offered():
    yield "job", set(Job.model_fields)
    yield "job.slurm", set(SlurmKeys.model_fields)
    for name, command in get_command(app).commands.items():
        yield name, {flag for each in command.params for flag in each.opts if flag[0] == "-"}
    for name in hpsvm.__all__:
        kind = getattr(hpsvm, name)
        bases = getattr(kind, "__mro__", ())
        own = (vars(base) for base in bases if base.__module__.startswith("hpsvm"))
        members = {f".{m}" for each in own for m in each if m[0] != "_" and "_request" not in m}
        yield name, set(inspect.signature(kind).parameters) | members


def test_the_interface_is_the_promised_one():
    entries = Path(__file__).with_name("interface.txt").read_text().split("\n\n")
    assert dict(offered()) == {name: set(words) for name, *words in map(str.split, entries)}
