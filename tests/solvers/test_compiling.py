import sys

from helpers import call


def test_the_solver_compiles_where_nothing_can_be_cached(monkeypatch):
    # This locator has no place for a module's functions, like a read-only installation and home.
    monkeypatch.setenv("NUMBA_CACHE_LOCATOR_CLASSES", "IPythonCacheLocator")
    check = "assert padded(17) == 32 and padded.stats.cache_path is None"
    call(sys.executable, "-c", f"from hpsvm.solvers.lanes import padded; {check}")
