from importlib.util import find_spec

import pytest


@pytest.fixture(autouse=True)
def wheel():
    if not find_spec("onnxruntime_qnn"):
        pytest.skip("Qualcomm's wheel is for x86-64 Linux")


@pytest.fixture(scope="session")
def command(request):
    """The built program. Here the name `npuc` is the package's."""
    return request.getfixturevalue("npuc")
