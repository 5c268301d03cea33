"""What one core of this machine can do, and how to time work on it."""

from __future__ import annotations

import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path

Runner = Callable[[], object]

RUNS_IN_TURN = 3  # The first finds the caches full of another runner's data.


def peak_rates(bytes_to_read: int | None = None) -> dict[str, float]:
    """Multiply-adds a second for each scheme, and under "read" the bytes a second from a buffer of that size."""
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch) / "peak"
        subprocess.run(["c++", "-O2", Path(__file__).with_name("peak.cpp"), "-o", program], check=True)
        size = [] if bytes_to_read is None else [str(bytes_to_read)]
        return dict(json.loads(subprocess.run([program, *size], check=True, capture_output=True).stdout))


def least_seconds(runners: Mapping[str, Runner], seconds: float) -> dict[str, float]:
    """The least CPU time of each runner. They take turns for that long, so that slow spells meet them all."""
    least = dict.fromkeys(runners, float("inf"))
    end = time.process_time() + seconds
    while time.process_time() < end:
        for name, run in runners.items():
            for _ in range(RUNS_IN_TURN):
                start = time.process_time()
                run()
                least[name] = min(least[name], time.process_time() - start)
    return least
