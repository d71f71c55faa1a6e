"""The entries that several estimators' docstrings share."""

import inspect
import re
from typing import TypeVar

from hpsvm.estimators.constraints import COMPUTED_KERNELS, DEFINITE_KERNELS
from hpsvm.kernels import KERNELS

Class = TypeVar("Class", bound=type)


def _kernel(allowed: set[str], text: str = "") -> str:
    names = ", ".join(f'"{name}"' for name in KERNELS if name in allowed)
    return f'kernel : {{{names}}}, default "rbf"\n    The kernel function k(x, z).{text}'


_ENTRIES = {
    # Parameters.
    "kernel": _kernel(
        set(KERNELS),
        """ With "precomputed", X is the symmetric kernel matrix in `fit`,
    and afterwards each row's kernel values against the training rows. A function of
    two sets of rows that gives that matrix is taken too.""",
    ),
    "computed_kernel": _kernel(COMPUTED_KERNELS),
    "definite_kernel": _kernel(DEFINITE_KERNELS),
    "C": """
C : float, default 1.0
    The weight of the training errors. A smaller C gives a smoother model.""",
    "gamma": """
gamma : float, "scale" or "auto", default "scale"
    The kernel's coefficient, as in exp(−gamma·‖x − z‖²) for "rbf"; "linear" has none.
    "scale" is 1/(features·X.var()), with rows counted by any weights; "auto" is 1/features.""",
    "degree": """
degree : int, default 3
    The exponent of the "poly" kernel, (gamma·x·z + coef0)^degree.""",
    "coef0": """
coef0 : float, default 0.0
    The constant that the "poly" and "sigmoid" kernels add to gamma·x·z.""",
    "solver": """
tol : float, default 0.001
    The solver stops when no pair of rows violates optimality by this much, as LIBSVM does.
max_iter : int, default -1
    The most solver steps for one binary machine; -1 means ten million.
cache_size : float, default 1000
    Megabytes for kernel values, used beyond 10,000 rows. It changes only the speed.
shrinking : bool, default True
    Ignored: the solver decides when to shrink.
verbose : bool or int, default False
    Ignored too.""",
    "break_ties": """
break_ties : bool, default False
    Give equal votes to the class with the highest `decision_function`, not to the first.""",
    "class_weight": """
class_weight : dict or "balanced", optional
    A factor on C for each label. "balanced" gives all classes the same total weight,
    counting `sample_weight`.""",
    "multiclass": """
multiclass : {"ovo", "ova"}, default "ovo"
    For more than two classes: a machine for each pair, or for each class against the rest.
decision_function_shape : {"ovr", "ovo"}, default "ovr"
    Whether a one-vs-one `decision_function` has a column for each class or for each pair.""",
    "probability": """
probability : bool, default False
    Calibrate `predict_proba` by Platt's method on five folds. `predict` is then its argmax,
    unless `TuneCV` has moved the thresholds to suit its metric.""",
    "random_state": """
random_state : int, RandomState or None, default 0
    The seed of the folds that calibrate the probabilities.""",
    "prototypes": """
prototypes : int, optional
    How many rows the model is built on. By default 6·√rows, and at most 2,000.
l0 : bool, default False
    Thin out the prototypes by L0 reweighting, and refit on those that stay.""",
    "evidence": """
C : float or "evidence", default "evidence"
    The weight of the training errors. "evidence" infers it, at level 2.
gamma : float, "evidence" or "per_input", default "evidence"
    The kernel's coefficient. "evidence" infers it, at level 3. "per_input" infers one for
    each feature, and needs the "rbf" kernel.""",
    # Attributes.
    "classes_": """
classes_ : array (classes,)
    The labels, sorted.""",
    "class_weight_": """
class_weight_ : array (classes,)
    Each class's factor on C.""",
    "expansion_": """
support_ : array (vectors,)
    The numbers of the training rows xᵢ in f(x) = Σ aᵢ·k(xᵢ, x) + b.
support_vectors_ : array or sparse matrix (vectors, features)
    Those rows.
n_support_ : array (classes,) or (1,)
    How many there are, of each class if there are classes.
dual_coef_ : array (machines, vectors)
    The coefficients aᵢ. One-vs-one has LIBSVM's layout, (classes − 1, vectors). It is dense
    after a sparse fit too, unlike scikit-learn's, and so is `coef_`.
intercept_ : array (machines,)
    The bias b of each machine.
coef_ : array (machines, features)
    The weight of each feature, for the linear kernel only.
gamma_ : float
    The gamma that was used.
n_iter_ : int
    SMO's steps over all machines; 1 for a least-squares model.""",
    "evidence_": """
C_ : float
    The C that was used.
gamma_ : float or array (features,)
    The gamma that was used; an array with gamma="per_input".
relevance_ : array (features,)
    Each feature's gamma times its variance. Only with gamma="per_input".
ranking_ : array (features,)
    1 for the most relevant feature. Only with gamma="per_input".
level1_ : named tuple
    The fit's `cost`, `weight_energy` and `error_energy`, and the precisions `mu` of the
    weights and `zeta` of the noise.
level2_ : named tuple
    The `cost` of C, its `slope`, the `effective_parameters`, `mu` and `zeta`.
level3_ : float
    The cost of the kernel. Lower is better, at every level.""",
    "inputs_": """
n_features_in_ : int
    The number of columns of X in `fit`.
feature_names_in_ : array (features,)
    Their names, if X was a data frame whose column names are all text.""",
}


def shared_entries(cls: Class) -> Class:
    """Replace each docstring line such as "$C $gamma" by the entries of those names."""

    def entries(line: re.Match[str]) -> str:
        return "\n".join(_ENTRIES[word[1:]].strip() for word in line[0].split())

    if cls.__doc__:  # python -OO strips docstrings.
        cls.__doc__ = re.sub(r"^\$.*", entries, inspect.cleandoc(cls.__doc__), flags=re.MULTILINE)
    return cls
