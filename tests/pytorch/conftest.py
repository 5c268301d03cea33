"""These tests need npuc[torch] and torchao, and are left out without them. See scripts/test_extras.sh."""

from importlib.util import find_spec

collect_ignore_glob = [] if all(map(find_spec, ("torch", "torchao", "onnxscript"))) else ["*.py"]
