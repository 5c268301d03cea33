"""Holds npuc to ONNX Runtime on many random graphs, and keeps the smallest form of each that fails.

usage: python -m bench.random_graphs DIR FIRST_SEED COUNT
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from tests.acceptance.command import DEFAULT_NPUC
from tests.random_graphs.trial import Recipe, fails, shrunk


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--npuc", type=Path, default=DEFAULT_NPUC)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    failed = 0
    for seed in range(args.first, args.first + args.count):
        try:
            if not fails(args.npuc, Recipe.of(seed), args.folder):
                continue
            (args.folder / str(seed)).mkdir(exist_ok=True)
            print(shrunk(args.npuc, Recipe.of(seed), args.folder / str(seed)), flush=True)
        except Exception as error:  # ONNX Runtime's refusals have no common base.
            print(f"seed {seed}: {error!r:.300}", flush=True)
        failed += 1
    print(f"{args.count - failed} of {args.count} graphs passed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
