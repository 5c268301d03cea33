from __future__ import annotations

from importlib.util import find_spec


class Error(Exception):
    """Every failure of npuc. The message names the node or file, and the cause."""

    __module__ = "npuc"


class UsageError(Error):
    """The request itself is wrong, whatever the model or the data: an unknown target, say."""

    __module__ = "npuc"


class Refused(Error):
    """ONNX Runtime, or Qualcomm's provider, does not take the model."""


class Crashed(Error):
    """It crashed on the model, or ran out of memory."""


class TimedOut(Error):
    """It did not end in the time that it had."""


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise Error(f"{purpose} needs {', '.join(missing)}; install npuc with its extra: pip install 'npuc[{extra}]'")
