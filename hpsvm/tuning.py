"""Where pickles of version 0.1 look for `TuneCV` and `BackwardElimination`."""

import sys

from hpsvm.estimators import elimination, tunecv

sys.modules[f"{__name__}.tunecv"] = tunecv
sys.modules[f"{__name__}.elimination"] = elimination
