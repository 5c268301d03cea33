"""Writes named arrays to an npz file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np


def save_npz(path: Path, arrays: Mapping[str, Any]) -> None:
    # No allow_pickle: NumPy before 2.2, which PyTorch or AIMET may bring, would store it as one more array.
    np.savez(path, **arrays)
