"""Shows long work on stderr, where the caller gave no callback."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any, Self

from npuc._options import Progress

QUIET_SECONDS = 2.0
REDRAW_SECONDS = 0.25
LOG_SECONDS = 10.0

_outermost: ContextVar[ProgressLine | None] = ContextVar("outermost", default=None)


class ProgressLine:
    """Says nothing at first. Then it keeps one line up to date in a terminal or a notebook, or logs one now and then.

    A thread draws it, so the time moves on through a long step. One that is opened inside another adds to that line.
    """

    def __init__(self, task: str, progress: object = None) -> None:
        self._task, self._count, self._inner = task, "", ""
        self._is_shown = progress is None and os.environ.get("NPUC_PROGRESS") != "0"
        self._done = threading.Event()
        self._thread: threading.Thread | None = None

    def __enter__(self) -> Self:
        self._outer = _outermost.get()
        if self._outer is not None:
            self._outer._inner = self._task
            return self
        self._token = _outermost.set(self)
        if self._is_shown and sys.stderr is not None:
            self._thread = threading.Thread(target=self._draw, args=(sys.stderr,), daemon=True)
            self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._outer is not None:
            self._outer._inner = ""
            return
        _outermost.reset(self._token)
        self._done.set()
        if self._thread is not None:
            self._thread.join()

    def counter(self, noun: str) -> Progress:
        """A callback that counts these on the line."""

        def update(done: int, total: int) -> None:
            self._count = f"{done} of {total} {noun}" if total else f"{done} {noun}"
            if self._outer is not None:
                self._outer._inner = f"{self._task}, {self._count}"

        return update

    def counting(self, options: Mapping[str, Any], **nouns: str) -> dict[str, Any]:
        """The options, with a counter of that noun for each of these callbacks that the caller did not give."""
        missing = [name for name in nouns if options.get(name) is None or options[name] is False]
        return {**options, **{name: self.counter(nouns[name]) if nouns[name] else None for name in missing}}

    def _draw(self, stream: Any) -> None:
        began, width = time.monotonic(), 0
        with contextlib.suppress(OSError, ValueError):  # A closed stream must not stop the work.
            redraws = stream.isatty() or type(stream).__module__.startswith("ipykernel")
            wait = QUIET_SECONDS
            while not self._done.wait(wait):
                parts = (self._task, self._count, self._inner, f"{time.monotonic() - began:.0f} s")
                line = "npuc: " + ", ".join(filter(None, parts))
                width = max(width, len(line))
                print(f"\r{line:<{width}}" if redraws else line + "\n", end="", file=stream, flush=True)
                wait = REDRAW_SECONDS if redraws else LOG_SECONDS
            if redraws and width:
                print(f"\r{'':<{width}}\r", end="", file=stream, flush=True)
