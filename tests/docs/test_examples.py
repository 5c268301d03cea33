"""Runs the examples of the README and the docs. examples.py says what counts as one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.examples import ROOT, examples_of

PAGES = [
    page for page in (*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))) if any(examples_of(page.read_text()))
]


@pytest.fixture
def run_page(npuc, installed, tmp_path):
    environment = os.environ | {
        "PATH": os.pathsep.join([str(npuc.parent), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": str(npuc.parent / "python"),
        "CMAKE_PREFIX_PATH": str(installed),
    }

    def run(page):
        command = [sys.executable, ROOT / "tests/docs/examples.py", page]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=900)

    return run


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(run_page, page):
    done = run_page(page)
    assert done.returncode == 0, done.stdout[-1000:] + done.stderr[-3000:]


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ("```sh\nfalse\ntrue\n```\n", False),
        ("```console\n$ true\nfalse\n```\n", True),
        ("```console\n$ test a = \\\n b\n```\n", False),
        ("1. Step\n\n   ```python\n   assert False\n   ```\n", False),
        ("```python\nx = 1\n```\n```sh\ntouch f\n```\n```python\nassert x and open('f')\n```\n", True),
        ("<!-- not run: it fails -->\n```sh\nfalse\n```\n```text\nfalse\n```\n", True),
        ("<!-- needs: no_such_module -->\n```sh\nfalse\n```\n", True),
        ("<!-- needs: numpy -->\n```sh\nfalse\n```\n", False),
        ("<!-- file: examples/cpp/main.cpp -->\n```cpp\nint main() {}\n```\n", False),
    ],
)
def test_a_broken_example_is_noticed(run_page, tmp_path, text, passes):
    (tmp_path / "page.md").write_text(text)
    assert (run_page("page.md").returncode == 0) == passes
