"""These tests need npuc[transformers], and are left out without it."""

from functools import cache
from importlib.util import find_spec

import pytest

collect_ignore_glob = [] if all(map(find_spec, ("torch", "transformers"))) else ["*.py"]


@pytest.fixture(scope="session")
def converted():
    """A family's tiny model, and its decoder at 16a8w."""
    from tests.decoder.tiny import convert, tiny_model, tiny_tokenizer

    @cache
    def made(family):
        model = tiny_model(family)
        return model, convert(model, tokenizer=tiny_tokenizer())

    return made


@pytest.fixture(scope="session")
def wheel():
    if not find_spec("onnxruntime_qnn"):
        pytest.skip("Qualcomm's wheel is for x86-64 Linux")


@pytest.fixture(scope="session")
def command(request):
    """The built program. Here the name `npuc` is the package's."""
    return request.getfixturevalue("npuc")
