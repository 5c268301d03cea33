import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.acceptance.command import DEFAULT_NPUC

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def pytest_addoption(parser):
    parser.addoption("--npuc", type=Path, default=DEFAULT_NPUC, help="the command to test")
    parser.addoption("--seed", type=int, default=0, help="draws other weights and inputs")


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    """The command finds Qualcomm's wheel, and no verdict is remembered from another run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NPUC_PYTHON", sys.executable)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def npuc(request):
    path = request.config.getoption("npuc").resolve()
    assert path.exists(), f"{path} is not built; scripts/test.sh builds it"
    return path


@pytest.fixture(scope="session")
def seed(request):
    return request.config.getoption("seed")


@pytest.fixture(scope="session")
def installed(npuc, tmp_path_factory):
    """A prefix that the command's build was installed into, and that has been moved since."""
    folder = tmp_path_factory.mktemp("install")
    subprocess.run(["cmake", "--install", npuc.parent, "--prefix", folder / "first"], check=True, capture_output=True)
    return (folder / "first").rename(folder / "prefix")
