"""The one evaluation on the test set, as plain data for the results file and for JSON."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from hpsvm.validation import metrics


def squared_correlation(truth: np.ndarray, predicted: np.ndarray) -> float:
    """NaN if either is constant."""
    a, b = truth - truth.mean(), predicted - predicted.mean()
    return float((a @ b) ** 2 / spread) if (spread := (a @ a) * (b @ b)) else np.nan


def assess_values(truth: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    errors = predicted - truth
    mse = float((errors**2).mean())
    return {
        "rows": len(truth),
        "mse": mse,
        "mae": float(abs(errors).mean()),
        "max_error": float(abs(errors).max()),
        "r2": 1 - mse / float(truth.var()) if truth.var() else None,
    }


def assess_classes(
    truth: np.ndarray,
    predicted: np.ndarray,
    labels: Sequence[str],
    names: Sequence[str],
    margins: np.ndarray | None = None,
) -> dict[str, Any]:
    """`margins`, for two classes, are positive for the first."""
    counts = metrics.confusion(truth, predicted[None], len(labels))
    rows, hits = counts[0].sum(axis=1).tolist(), counts[0].diagonal().tolist()
    report = {
        "rows": len(truth),
        "accuracy": float(metrics.accuracy(counts)[0]),
        "average_accuracy": float(metrics.balanced_accuracy(counts)[0]),
        "kappa": float(metrics.kappa(counts)[0]),
        "f1_macro": float(metrics.macro_f1(counts)[0]),
        "classes": [
            {"label": label, "name": name or "", "rows": n, "accuracy": hit / n if n else None}
            for label, name, n, hit in zip_longest(labels, names, rows, hits)
        ],
        "confusion": {
            "rows": "true class",
            "columns": "predicted class",
            "labels": list(labels),
            "counts": counts[0].tolist(),
        },
    }
    if margins is not None and rows[0] and rows[1]:
        report["roc_auc"], report["roc_auc_se"] = metrics.roc_area(
            margins[truth == 0], margins[truth == 1]
        )
    return report
