from __future__ import annotations

import os
from typing import Any, TypeGuard

from npuc._errors import UsageError
from npuc._options import Path


def is_path(value: Any) -> TypeGuard[Path]:
    return isinstance(value, str | os.PathLike)


def path_text(path: Path) -> str:
    if not is_path(path):
        raise UsageError(f"expected a path, not {type(path).__name__}")
    text = os.fsdecode(path)
    if not text or "\0" in text:
        raise UsageError(f"{text!r} is not a path")
    return text


def output_path(path: Path | None, source: str | None) -> str:
    """Empty for None, which the library skips. It refuses the file that the model came from."""
    if path is None:
        return ""
    text = path_text(path)
    if source and os.path.exists(text) and os.path.exists(source) and os.path.samefile(text, source):
        raise UsageError(f"{text!r} is also an input; choose another name")
    return text
