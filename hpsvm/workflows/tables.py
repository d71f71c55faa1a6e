"""A results file's trials, rows and study as tables for other programs."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any, TextIO

import numpy as np

from hpsvm.formats.predictions import inert
from hpsvm.store.study import Record
from hpsvm.store.trials import Columns, flat_columns
from hpsvm.study_table import assessments, comparisons, table_of
from hpsvm.summary import RunName, Summary

_LATEX = {character: f"\\{character}" for character in "#$%&_{}"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}


def _cell(value: object) -> object:
    if isinstance(value, str):
        return inert(value)
    return "" if value != value else value


def _write(file: TextIO, rows: Iterable[Iterable[Any]]) -> None:
    csv.writer(file, lineterminator="\n").writerows(map(_cell, row) for row in rows)


def write_trials(file: TextIO, trials: Columns) -> None:
    columns = flat_columns(trials)
    _write(file, [columns, *zip(*(column.tolist() for column in columns.values()), strict=True)])


def _rows(record: Record, part: str) -> Iterator[tuple[Any, ...]]:
    table, labels = record.tables[part], np.array([*record.labels, ""], object)
    places = table["place"].copy()
    places[:, 0] += places.shape[1] != 2  # Rows and scenes count from 1, and pixels as in GDAL.
    folds = [fold + 1 or "" for fold in table["fold"].tolist()] if "fold" in table else repeat("")
    answers = [labels[table[k]] if record.labels else table[k] for k in ("truth", "prediction")]
    columns = [each.tolist() for each in (*answers, table.get("decision")) if each is not None]
    return zip(*places.T.tolist(), repeat("train" if part == "training" else part), folds, *columns)


def write_rows(file: TextIO, records: dict[RunName | None, Record]) -> None:
    """A single job's record has no name."""
    name, first = next(iter(records.items()))
    width = first.tables["training"]["place"].shape[1]
    header = ["variant", "repeat", "outer_fold"] * (name is not None)
    header += ["scene", "pixel_row", "pixel_column"][-width:] if width > 1 else ["row"]
    header += ["split", "fold", "truth", "prediction"] + ["decision_value"] * bool(first.labels)
    _write(file, [header])
    for name, record in records.items():
        run = (
            (name.variant, name.repeat, "" if name.fold is None else name.fold + 1) if name else ()
        )
        for part in filter(record.tables.__contains__, ("training", "test")):
            _write(file, ((*run, *row) for row in _rows(record, part)))


def write_study(file: TextIO, summary: Summary) -> None:
    """A line for each variant and figure; and for each comparison, its difference and p-value."""
    study, table = summary["study"], table_of(summary)
    _write(file, [["variant", "figure", "mean", "sd", "runs"]])
    for k, (name, each) in enumerate(assessments(study).items()):
        _write(file, ([name, title, *cells[k], each["count"]] for title, cells in table.items()))
    for pair in study.get("comparisons", ()):
        name = " against ".join(pair["variants"][::-1])
        figures = {f"{pair['figure']} difference": pair["difference"]}
        _write(file, ([name, *both, "", ""] for both in figures.items()))
        _write(file, [[name, f"p-value of {pair['test']}", pair["p_value"], "", ""]])


def _latex(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_LATEX))


def write_latex(file: TextIO, summary: Summary) -> None:
    """A tabular that needs no package."""
    names = [_latex(name) or r"Mean $\pm$ sd" for name in assessments(summary["study"])]
    lines = [rf"\begin{{tabular}}{{l{'r' * len(names)}}}", r"\hline"]
    lines += [" & ".join(["", *names]) + r" \\", r"\hline"]
    for title, cells in table_of(summary).items():
        texts = ("--" if cell.mean is None else "$" + cell.text(r"\pm") + "$" for cell in cells)
        texts = (re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", text) for text in texts)
        lines.append(" & ".join([_latex(title), *texts]) + r" \\")
    lines.append(r"\hline")
    for text in comparisons(summary["study"]):
        lines.append(rf"\multicolumn{{{1 + len(names)}}}{{l}}{{{_latex(text)}}} \\")
    file.write("\n".join([*lines, r"\end{tabular}", ""]))
