"""Holds npuc to ONNX Runtime on many random graphs, and keeps the smallest form of each that fails.

usage: PYTHONPATH=build/python python -m bench.random_graphs DIR FIRST_SEED COUNT
"""

from __future__ import annotations

import argparse
import faulthandler
import sys
from collections import Counter
from pathlib import Path

from tests.random_graphs.oracle import disputes
from tests.random_graphs.recipe import Recipe
from tests.random_graphs.trial import check, shrunk


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="after a crash, its model.onnx is the graph that caused it")
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    faulthandler.enable()
    failed = 0
    graphs_by_op: Counter[str] = Counter()
    for seed in range(args.first, args.first + args.count):
        try:
            graphs_by_op.update(check(Recipe.of(seed), args.folder))
        except Exception:
            (args.folder / str(seed)).mkdir(exist_ok=True)
            print(shrunk(Recipe.of(seed), args.folder / str(seed))[:400], flush=True)
            failed += 1
    print(f"{len(graphs_by_op)} op types:", *(f"{op} {count}" for op, count in graphs_by_op.most_common()), sep=", ")
    print("ONNX's reference sided with npuc against ONNX Runtime on:", dict(disputes))
    print(f"{args.count - failed} of {args.count} graphs passed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
