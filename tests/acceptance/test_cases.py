import pytest

from tests.acceptance.cases import CASES
from tests.acceptance.checks import check_case


@pytest.mark.parametrize(("name", "flavour"), [(name, f) for name, case in CASES.items() for f in case.flavours])
def test_case(npuc, seed, tmp_path, name, flavour):
    check_case(npuc, CASES[name], flavour, seed, tmp_path)
