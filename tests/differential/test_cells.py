"""A quick slice of benchmarks/awkward.py, and the cells that once went wrong."""

import pytest
from helpers import slow

from differential.cells import draw
from differential.judge import judge

pytestmark = pytest.mark.usefixtures("one_thread")


@pytest.mark.parametrize("seed", [*range(30), 80, 154, 223, 360, 1181, *map(slow, range(400, 700))])
def test_no_cell_is_wrong_or_needlessly_barred(seed):
    word, details = judge(draw(seed))
    assert word not in ("wrong", "barred"), details
