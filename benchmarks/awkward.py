"""The tests' differential check, on many more cells.

python benchmarks/awkward.py [CELLS [FIRST_SEED]]
"""

import sys
from collections import Counter
from pathlib import Path

from common import verdict
from threadpoolctl import threadpool_limits

sys.path.append(str(Path(__file__).parents[1] / "tests"))

if __name__ == "__main__":
    from differential.cells import draw
    from differential.judge import judge

    threadpool_limits(1)
    count, first = map(int, [*sys.argv[1:], *["5000", "0"][len(sys.argv) - 1 :]])
    counts = Counter()
    for seed in range(first, first + count):
        word, details = judge(draw(seed))
        counts[word] += 1
        if word in ("wrong", "barred"):
            print(word, details, flush=True)
    verdict(
        f"{count:,} cells",
        dict(counts),
        "none wrong or barred",
        not counts["wrong"] + counts["barred"],
    )
