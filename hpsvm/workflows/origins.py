"""The files that a results file was made from, which later commands must not replace."""

import os
from pathlib import Path

from hpsvm.formats.paths import locate
from hpsvm.job.file import input_files
from hpsvm.job.job import Job
from hpsvm.store.results import read_origins


def relative_inputs(job: Job) -> list[str]:
    """The job's files as seen from its results, so that the two can be moved together."""
    folder = job.out.resolve().parent
    return [os.path.relpath(os.path.realpath(path), folder) for path in input_files(dict(job))]


def results_and_inputs(results: Path) -> list[Path]:
    """The results file, and every place where its job's files may be."""
    (keys, provenance), folder = read_origins(results), results.resolve().parent
    # The keys are relative to the folder in which the job was started, which is not stored.
    guesses = [*input_files(keys), *input_files(keys, folder)]
    recorded = [folder / name for name in provenance.inputs]
    return [results, *(path for path in dict.fromkeys(recorded + guesses) if _is_there(path))]


def _is_there(source: Path) -> bool:
    return os.path.exists(locate(source)[0])
