"""The tuner as a scikit-learn estimator."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.metrics import cohen_kappa_score, get_scorer
from sklearn.model_selection import LeaveOneOut, check_cv
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from hpsvm.cluster import resources
from hpsvm.cluster.executor import Executor
from hpsvm.cluster.threads import ThreadExecutor
from hpsvm.data.checks import check_folds, check_magnitude
from hpsvm.engine.advice import search_warnings
from hpsvm.engine.coordinator import Coordinator
from hpsvm.engine.spaces import plan_search
from hpsvm.engine.trials import STATUSES, Trials, params_of
from hpsvm.errors import InputError
from hpsvm.estimators.base import Machines
from hpsvm.estimators.bayesian import Bayesian
from hpsvm.estimators.docstrings import shared_entries
from hpsvm.estimators.sklearn_private import check_parameters
from hpsvm.estimators.state import starts_afresh
from hpsvm.job.job import SearchKeys, validated
from hpsvm.job.spellings import as_word
from hpsvm.kernels import KERNELS
from hpsvm.matrix import Matrix
from hpsvm.parameters import Range
from hpsvm.problem import Problem
from hpsvm.scoring.calibration import calibrated
from hpsvm.search import Strategy
from hpsvm.search.protocol import rounded
from hpsvm.validation.metrics import BINARY_F1
from hpsvm.validation.splits import make_roles, roles_of

_SCORERS = {
    "neg_mean_squared_error": "mse",
    "neg_mean_absolute_error": "mae",
    "neg_max_error": "max_error",
    "neg_median_absolute_error": "median_ae",
}
# Means over rows, for which pooling the folds' predictions equals averaging the folds' scores.
_ROW_MEANS = ("accuracy", "mse", "mae")


def _binary_f1(classes: np.ndarray) -> str:
    """The metric that scikit-learn calls "f1": that of the label 1, against one other class."""
    labels = classes.tolist()
    if len(labels) != 2:
        raise InputError(
            f'scoring="f1" needs two classes, but there are {len(labels)}; use "f1_macro"'
        )
    if 1 not in labels:
        raise InputError(
            f'scoring="f1" is the F1 of the label 1, but the labels are {labels}; '
            'give the positive class that label, or use "f1_macro"'
        )
    return BINARY_F1[labels.index(1)]


def _checked_index(index: Any, trials: int) -> int:
    """What a callable `refit` has returned. The errors are of GridSearchCV's types."""
    if not isinstance(index, Integral):
        raise TypeError(f"refit must return an integer, the best_index_, but it returned {index!r}")
    if not 0 <= int(index) < trials:
        raise IndexError(f"refit returned {index}, which is out of range for {trials} trials")
    return int(index)


@shared_entries
class TuneCV(MetaEstimatorMixin, BaseEstimator):
    """Tune one of hpsvm's estimators by cross-validation, in the manner of GridSearchCV.

    The trials share their distances and start from each other's solutions, so it gives the scores
    of separate fits in a fraction of their time. It scales nothing and writes no file.

    Parameters
    ----------
    estimator : estimator
        One of hpsvm's classifiers or regressors other than the Bayesian ones, or a `Forecaster`.
    param_grid : dict or list of dicts, optional
        Values of C, gamma, kernel, degree, coef0, epsilon, nu, delta or lag: lists, or ranges such
        as "log2:-5,15,2". Other parameters keep the estimator's values, except that C (NuSVC's nu)
        and gamma are always tuned without a `param_grid`, and by any search but "grid".
    search : {"auto", "grid", "csa", "ds", "simplex"}, optional
        By default "grid" with a `param_grid`, and otherwise "auto", which picks its own points.
        "csa" is coupled simulated annealing, and "ds" a directional search.
    refine : {"none", "simplex", "grid"}, default "none"
        A second search around the best point.
    log2c, log2g : (begin, end, step), optional
        The base-2 exponents of C and of gamma, as in LIBSVM's grid.py.
    budget, refine_budget : int, optional
        The most trials of the search, and of the refinement.
    chains : int, default 5
        The number of chains in "csa".
    starts : int, optional
        The number of starting points in "ds" (by default 5) and "simplex" (1).
    cv : int, splitter, iterable or str, default 5
        What GridSearchCV takes, with the same folds; or "5x3" (repeated), "group:5", "time:5",
        "holdout:0.2" or "loo". Leave-one-out pools its predictions into one score.
    scoring : str, optional
        For classes "accuracy" (the default), "balanced_accuracy", "f1", "f1_macro", "roc_auc" or
        "kappa". For values "neg_mean_squared_error" (the default), "neg_mean_absolute_error"
        (`RobustLSSVR`'s default), "neg_median_absolute_error" or "neg_max_error". For `LSSVC` and
        `LSSVR` also "evidence". scikit-learn's names mean what they do there: "f1" is the F1 of
        the label 1, with two classes. A job's names, such as "mse", are negated too.
    refit : bool, str or callable, default True
        Whether to fit the best trial on all rows; as in GridSearchCV, a name counts as True.
        A callable gets `cv_results_`, and returns the `best_index_` to refit.
    n_jobs : int, optional
        The number of threads: by default one, and -1 for all cores. It changes no result.
    client : distributed.Client, optional
        Work on this Dask cluster instead. Its workers must have hpsvm installed.
    random_state : int or None, default 0
        The seed of the search, and of the folds if `cv` is text.

    Attributes
    ----------
    cv_results_ : dict of columns
        A row for each trial: `params`, `param_NAME`, `splitK_test_score`, `mean_test_score`,
        `std_test_score`, `rank_test_score`, `mean_fit_time` and `status`. The mean is NaN for a
        trial that failed, or that the search cut short.
    best_index_ : int
        The chosen trial's row. Ties go to the lower held-out loss, and then to the smoother model.
    best_params_ : dict
        Its tuned parameters.
    best_score_ : float
        Its mean score; higher is better. Absent if `refit` is a callable. With `probability`,
        it is the held-out score of the calibrated rule that `predict` applies.
    best_estimator_ : estimator
        Its fit on all rows, with any probabilities calibrated on the search's folds. Absent with
        refit=False.
    n_splits_ : int
        The number of folds; 1 for leave-one-out.
    $classes_ $inputs_

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from hpsvm import SVC, TuneCV
    >>> X, y = load_iris(return_X_y=True)
    >>> search = TuneCV(SVC(), {"C": [0.01, 3, 1000], "gamma": [0.1]}).fit(X, y)
    >>> search.best_params_, search.best_score_ > 0.95
    ({'C': 3.0, 'gamma': 0.1}, True)
    """

    best_index_: int
    best_params_: dict[str, Any]

    def __init__(
        self,
        estimator: Any,
        param_grid: Any = None,
        *,
        search: str | None = None,
        refine: str = "none",
        log2c: Any = None,
        log2g: Any = None,
        budget: int | None = None,
        refine_budget: int | None = None,
        chains: int = 5,
        starts: int | None = None,
        cv: Any = 5,
        scoring: str | None = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        n_jobs: int | None = None,
        client: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.estimator, self.param_grid = estimator, param_grid
        self.search, self.refine, self.log2c, self.log2g = search, refine, log2c, log2g
        self.budget, self.refine_budget = budget, refine_budget
        self.chains, self.starts = chains, starts
        self.cv, self.scoring, self.refit = cv, scoring, refit
        self.n_jobs, self.client, self.random_state = n_jobs, client, random_state

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)

    def __sklearn_clone__(self) -> Self:
        # A client is a connection: it can be shared, but not copied.
        params = self.get_params(deep=False)
        return type(self)(
            **{k: v if k == "client" else clone(v, safe=False) for k, v in params.items()}
        )

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "client": None}

    def _always_tuned(self) -> set[str]:
        """What is searched even if `param_grid` does not name it."""
        by_itself = not self.param_grid or (self.search or "grid").lower() != "grid"
        return {self.estimator._family.parameters[0], "gamma"} if by_itself else set()

    def _keys(self, estimator: Machines) -> list[SearchKeys]:
        """The arguments as checked job keys, once for each grid in `param_grid`."""
        grids = self.param_grid or {}
        shared = ("refine", "log2c", "log2g", "budget", "refine_budget", "chains", "starts")
        seed = np.random.randint(2**31) if self.random_state is None else self.random_state
        keys = {name: getattr(self, name) for name in shared} | {
            "model": estimator._family.name,
            "search": self.search or ("grid" if grids else "auto"),
            "metric": _SCORERS.get(str(self.scoring), self.scoring or ""),
            "seed": seed,
        }
        found = []
        for grid in [grids] if isinstance(grids, Mapping) else grids:
            params = dict(grid)
            kernel = np.atleast_1d(params.pop("kernel", estimator.kernel)).tolist()
            found.append(validated(SearchKeys, {**keys, "kernel": kernel, "params": params}))
            if any(
                KERNELS[name].precomputed != estimator._precomputed for name in found[-1].kernel
            ):
                raise InputError("a precomputed kernel cannot be compared with other kernels")
        return found

    def _differences(self, problem: Problem) -> Iterator[str]:
        """Warnings where arguments that GridSearchCV takes too would not give its scores."""
        if as_word(self.scoring) == "roc_auc" and problem.classes > 2:
            yield (
                'scikit-learn\'s "roc_auc" is undefined for more than two classes, so this is the '
                'mean area of the binary machines; scoring="auc" avoids this warning'
            )
        if isinstance(self.cv, LeaveOneOut) and problem.spec.metric not in (
            *_ROW_MEANS,
            "evidence",
        ):
            yield (
                f"{self.scoring} is computed once from all the left-out predictions, whereas "
                'GridSearchCV averages it over single rows; cv="loo" avoids this warning'
            )

    def _roles(self, X: Matrix, y: np.ndarray, groups: Any, keys: SearchKeys) -> np.ndarray:
        cv = "loo" if isinstance(self.cv, LeaveOneOut) else self.cv
        if keys.chosen_metric == "evidence" or (
            keys.family.target == "series" and isinstance(cv, int)
        ):
            cv = str(cv)
        if isinstance(cv, str):
            return make_roles(keys.validation_of(cv), y, is_classifier(self), keys.seed, groups)
        return roles_of(check_cv(cv, y, classifier=is_classifier(self)).split(X, y, groups), len(y))

    def _strategy(
        self, estimator: Machines, keys: list[SearchKeys], problem: Problem, X: Matrix
    ) -> Strategy:
        kept = estimator._parameter_values(problem, X, np.ones(X.shape[0]))
        untuned = kept.keys() - self._always_tuned()
        fallback: dict[str, Range] = {name: (float(kept[name]),) for name in untuned}
        return plan_search(problem, *(each.request() for each in keys), fallback=fallback)

    def _executor(self, problem: Problem) -> Executor:
        if self.client is not None:
            from hpsvm.cluster.dask_executor import DaskExecutor

            return DaskExecutor(self.client)
        cores, memory = resources.cores(), resources.memory_limit()
        need = self.estimator._family.memory_need(problem)
        wanted = self.n_jobs or 1
        wanted = wanted if wanted > 0 else cores + 1 + wanted
        return ThreadExecutor(max(1, min(wanted, cores, memory // need.size)))

    @starts_afresh
    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Search, and refit, on X (rows, features) and y (rows,).

        `groups` (rows,) are for grouped folds. A `Forecaster` takes its series as X, and no y.
        """
        if isinstance(self.estimator, Bayesian):
            raise InputError("a Bayesian estimator tunes itself")
        if not isinstance(self.estimator, Machines) or not self.estimator._family.metrics:
            raise InputError(
                "TuneCV tunes hpsvm's classifiers, regressors and forecaster, "
                f"not {type(self.estimator)}; "
                "in a Pipeline, make TuneCV the last step"
            )
        check_parameters(self, {"refit": ["boolean", Integral, None, str, callable]})
        estimator = clone(self.estimator)
        check_parameters(estimator, estimator._constraints)
        keys = self._keys(estimator)
        validate_data(self, X, y, skip_check_array=True)
        X, y = estimator._training_data(X, y, ensure_min_samples=2)
        check_magnitude("X", X)
        targets, weights = estimator._encode(y, np.ones(len(y)))
        roles, metric = self._roles(X, targets, groups, keys[0]), keys[0].chosen_metric
        if as_word(self.scoring) == "f1":  # To a job, and so to `keys`, it means f1_macro.
            metric = _binary_f1(estimator.classes_)
        check_folds(metric, targets, roles)
        problem = estimator._problem(X, targets, weights, roles, metric=metric)
        strategy = self._strategy(estimator, keys, problem, X)
        for message in self._differences(problem):
            warnings.warn(message, stacklevel=3)

        with self._executor(problem) as executor:
            coordinator = estimator._coordinator(problem, executor)
            coordinator.search(strategy.start())
            trials, best = coordinator.trials, coordinator.best()
            named = {
                name
                for each in keys
                for name in (*each.ranges(), *["kernel"] * (each.kernel != [estimator.kernel]))
            }
            self._tabulate(trials, best, named | self._always_tuned())
            self._choose(best)
            if self.refit:
                self.best_estimator_ = self._refitted(estimator, coordinator, X, y)
        model = self.best_estimator_._fitted if self.refit else None
        for message in search_warnings(problem, strategy, trials, best, model):
            warnings.warn(
                message.replace("--param", "param_grid")
                .replace("--class-weight", "class_weight")
                .replace("--", ""),
                stacklevel=3,
            )
        return self

    def _refitted(
        self, estimator: Machines, search: Coordinator, X: Matrix, y: np.ndarray
    ) -> Machines:
        """The same machines as the estimator's `fit` gives, calibrated on the search's folds."""
        calibrate = getattr(estimator, "probability", False)
        held_out = search.held_out(search.trials.points[self.best_index_]) if calibrate else None
        search.release()
        estimator.set_params(**self.best_params_)
        model = estimator._model(X, y, executor=search.dispatcher.executor)
        if held_out:
            model = calibrated(model, search.problem, held_out)
            if model.rule_scores is not None and not callable(self.refit):
                self.best_score_ = float(model.rule_scores.mean())
        return estimator._adopt(model)

    def _tabulate(self, trials: Trials, best: int, tuned: set[str]) -> None:
        params = [{k: v for k, v in params_of(p).items() if k in tuned} for p in trials.points]
        scores, folds = -trials.sign * trials.scores(), -trials.sign * trials["fold_scores"]
        statuses = trials.statuses()
        eligible = np.where(statuses == statuses[best], -scores, np.inf)
        self.cv_results_ = {
            "params": params,
            **{
                f"param_{name}": np.ma.array(
                    [each.get(name, 0) for each in params],
                    mask=[name not in each for each in params],
                )
                for name in sorted(tuned)
            },
            **{f"split{k}_test_score": folds[:, k] for k in range(trials.folds)},
            "mean_test_score": scores,
            "std_test_score": folds.std(axis=1),
            "rank_test_score": rankdata([rounded(cost) for cost in eligible], "min").astype(
                np.int32
            ),
            "mean_fit_time": trials["fold_seconds"].mean(axis=1),
            "status": np.array(STATUSES)[statuses],
        }
        self.n_splits_ = trials.folds

    def _choose(self, best: int) -> None:
        """Take the search's winner, unless `refit` is a function that picks a trial itself."""
        results, chosen = self.cv_results_, best
        if callable(self.refit):
            chosen = _checked_index(self.refit(results), len(results["params"]))
            if (status := results["status"][chosen]) != results["status"][best]:
                warnings.warn(
                    f"refit chose trial {chosen}, whose status is {status}; "
                    'only those whose cv_results_["status"] is ok have a reliable score',
                    stacklevel=4,
                )
        else:
            self.best_score_ = float(results["mean_test_score"][best])
        self.best_index_, self.best_params_ = chosen, results["params"][chosen]

    def _best(self) -> Any:
        check_is_fitted(
            self, "best_estimator_", msg="Call fit, with refit=True, before using %(name)s."
        )
        return self.best_estimator_

    @property
    def classes_(self) -> Any:
        """The labels (classes,) of the refitted classifier."""
        return self._best().classes_

    @available_if(lambda self: hasattr(self.estimator, "forecast"))
    def forecast(self, steps: int, history: Any = None) -> Any:
        """The best `Forecaster`'s next values, (steps,) or (steps, series)."""
        return self._best().forecast(steps, history)

    @available_if(lambda self: not hasattr(self.estimator, "forecast"))
    def predict(self, X: Any) -> Any:
        """The best estimator's labels or values (rows,) for X (rows, features)."""
        return self._best().predict(X)

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Any) -> Any:
        """The best estimator's outputs: (rows,) for two classes, else (rows, classes or pairs)."""
        return self._best().decision_function(X)

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> Any:
        """The best estimator's probabilities (rows, classes), in the order of `classes_`."""
        return self._best().predict_proba(X)

    def score(self, X: Any, y: Any) -> float:
        """The best estimator's score on X (rows, features) and y (rows,); higher is better.

        It is by `scoring` if that was given, and otherwise the estimator's own accuracy or R².
        """
        if as_word(self.scoring) in (None, "", "evidence"):
            return float(self._best().score(X, y))
        name = self._keys(self._best())[0].chosen_metric
        if as_word(self.scoring) == "f1":
            name = "f1"
        if name == "kappa":
            return float(cohen_kappa_score(y, self.predict(X)))
        if name == "roc_auc" and len(self.classes_) > 2:
            raise InputError("score has no ROC area for more than two classes")
        scorer = {ours: theirs for theirs, ours in _SCORERS.items()}.get(name, name)
        return float(get_scorer(scorer)(self._best(), X, y))
