"""A quick slice of benchmarks/awkward.py, and the cells that once went wrong."""

import pytest
from helpers import slow

from differential.cells import draw
from differential.judge import judge

pytestmark = pytest.mark.usefixtures("one_thread")


ONCE_WRONG = [80, 154, 223, 360, 573, 1105, 1181, 2154, 2349, 3145, 3150, 3170, 3750, 3942, 3953]


@pytest.mark.parametrize("seed", [*range(30), *ONCE_WRONG, *map(slow, range(400, 700))])
def test_no_cell_is_wrong_or_needlessly_barred(seed):
    word, details = judge(draw(seed))
    assert word not in ("wrong", "barred"), details
