import numpy as np
import pytest

from tests.python.models import DENOISER


@pytest.fixture(scope="session")
def command(request):
    """The built program. Here the name `npuc` is the package's."""
    return request.getfixturevalue("npuc")


@pytest.fixture(scope="session")
def noisy():
    return {"noisy": np.load(DENOISER / "noisy.npy")}
