"""What a study's runs show together: means and spreads, p-values, and which variant is better."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from hpsvm.formats.labels import meaning
from hpsvm.job.job import Job
from hpsvm.store.study import Record
from hpsvm.summary import Assessment, Comparison, RunName, RunSummary, Study
from hpsvm.validation.metrics import METRICS
from hpsvm.validation.statistics import mcnemar, paired_t, permutation_p

_NOT_FIGURES = ("rows", "roc_auc_se")
_MOST_WARNINGS = 6


def _spread(values: Sequence[float]) -> dict[str, float | None]:
    return {
        "mean": float(np.mean(values)) if len(values) else None,
        "sd": float(np.std(values, ddof=1)) if len(values) > 1 else None,
    }


def _figure(metric: str, runs: list[RunSummary]) -> str:
    """The test figure that goes with the metric. Without test rows there is only the validation."""
    tests = [run["test"] for run in runs if run["test"]]
    if not tests or len(tests) < len(runs):
        return "validation"
    name = "average_accuracy" if metric == "balanced_accuracy" else metric
    if all(test.get(name) is not None for test in tests):
        return name
    return "mse" if "mse" in tests[0] else "accuracy"


def _value(run: RunSummary, figure: str) -> float:
    return float(
        run["test"][figure] if run["test"] and figure != "validation" else run["best"]["score"] or 0
    )


def _classes(runs: list[RunSummary]) -> Iterator[dict[str, object]]:
    """Each class's accuracy, over the runs that have test rows of it."""
    found = defaultdict(list)
    for each in (each for run in runs for each in (run["test"] or {}).get("classes", ())):
        found[meaning(each["label"])].append(each)
    for key in sorted(found, key=lambda key: (isinstance(key, str), key)):
        values = [each["accuracy"] for each in found[key] if each["rows"]]
        name = max(each["name"] for each in found[key])
        yield {"label": found[key][0]["label"], "name": name, **_spread(values)}


def _assessment(runs: list[RunSummary], figure: str, finished: bool) -> Assessment:
    by_labels = defaultdict(list)
    for run in runs:
        by_labels[run["run"]["permutation"]].append(run)
    true, figures = by_labels.pop(0, []), defaultdict(list)
    for run in true:
        for name, value in (run["test"] or {}).items():
            if isinstance(value, float) and name not in _NOT_FIGURES:
                figures[name].append(value)
    assessment: Assessment = {
        "count": len(true),
        "mean": {name: float(np.mean(values)) for name, values in figures.items()},
        "sd": {name: _spread(values)["sd"] for name, values in figures.items()},
        "classes": list(_classes(true)),
        "validation": _spread([_value(run, "validation") for run in true]),
    }
    if by_labels and finished:
        own, *shuffled = (
            float(np.mean([_value(run, figure) for run in each]))
            for each in (true, *by_labels.values())
        )
        metric = METRICS.get(true[0]["metric"] if figure == "validation" else figure)
        sign = metric.sign if metric else -1
        assessment["p_value"] = permutation_p(sign * own, [sign * each for each in shuffled])
        assessment["shuffled"] = _spread(shuffled)
    return assessment


def _by_rows(first: Record, second: Record) -> tuple[str, float, str, float | None]:
    """A test on the rows of one split."""
    a, b = first.tables["test"], second.tables["test"]
    if "decision" not in a:
        errors = [(each["prediction"] - each["truth"]) ** 2 for each in (a, b)]
        gaps = errors[1] - errors[0]
        return "mse", float(gaps.mean()), "paired t-test", paired_t(gaps)
    right = [each["prediction"] == each["truth"] for each in (a, b)]
    alone = int((right[0] & ~right[1]).sum()), int((right[1] & ~right[0]).sum())
    return "accuracy", (alone[1] - alone[0]) / len(right[0]), "McNemar's test", mcnemar(*alone)


def _comparison(names: list[str], pairs: list[tuple[Record, ...]], figure: str) -> Comparison:
    places = [first.tables["test"]["place"] for first, _ in pairs]
    if all(np.array_equal(places[0], each) for each in places):  # Repeats then add no new test.
        figure, difference, test, p = _by_rows(*pairs[0])
    else:
        runs = [[record.summary for record in pair if record.summary] for pair in pairs]
        gaps = np.array([_value(second, figure) - _value(first, figure) for first, second in runs])
        overlap = sum(map(len, places)) / sum(first["data"]["rows"] for first, _ in runs)
        difference, test, p = float(gaps.mean()), "corrected t-test", paired_t(gaps, overlap)
    return Comparison(variants=names, figure=figure, difference=difference, test=test, p_value=p)


def summarise(
    job: Job, variants: list[str], records: dict[RunName, Record], planned: int, finished: bool
) -> Study:
    """From the finished runs. There are no p-values until all are `finished`."""
    runs = [record.summary for record in records.values() if record.summary]
    figure = _figure(job.chosen_metric, runs)
    assessments = {
        name: _assessment([run for run in runs if run["run"]["variant"] == name], figure, finished)
        for name in variants
    }
    study: Study = {
        "repeats": job.repeats,
        "outer_cv": job.outer_cv,
        "permutations": job.permutations,
        "planned": planned,
        "figure": figure,
        **assessments[variants[0]],
        "runs": runs,
    }
    if variants[0]:
        study["variants"], study["comparisons"] = assessments, []
    splits = [name for name in records if name.variant == variants[0] and not name.permutation]
    for names in combinations(variants, 2) if finished else ():
        pairs = [tuple(records[each._replace(variant=v)] for v in names) for each in splits]
        if all("test" in record.tables for pair in pairs for record in pair):
            study["comparisons"].append(_comparison(list(names), pairs, figure))
    return study


def run_warnings(runs: list[RunSummary], known: list[str]) -> list[str]:
    """The commonest kinds, each in the words of the first run that has it."""

    def kind(warning: str) -> str:
        return re.sub(r"[-+]?\d[\d.,e+-]*", "", warning)

    true, counts = [run for run in runs if not run["run"]["permutation"]], Counter[str]()
    first: dict[str, tuple[str, str]] = {}
    for run in true:
        for key, warning in {kind(each): each for each in run["warnings"]}.items():
            first.setdefault(key, (RunName(**run["run"]).title, warning))
            counts[key] += 1
    return [
        f"in {count} of {len(true)} runs, first in {first[key][0]}: {first[key][1]}"
        for key, count in counts.most_common(_MOST_WARNINGS)
        if count > 1 or first[key][1] not in known
    ]
