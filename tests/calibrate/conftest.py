from functools import partial

import pytest

from tests.calibrate.bench import Bench


@pytest.fixture
def bench(npuc, tmp_path):
    return partial(Bench, npuc, tmp_path)
