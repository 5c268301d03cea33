import pytest

from tests.frontend.workbench import Workbench


@pytest.fixture
def bench(npuc, tmp_path, seed):
    return Workbench(npuc, tmp_path, seed)
