"""The acceptance graphs number their tensors, so one name means different things in the float and quantized models."""

import pytest

from tests.acceptance.cases import CASES
from tests.acceptance.net import FLAVOURS, build

LOSSY = "clone.pair_with_different_encodings"  # It saturates on purpose.


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.float_only and name != LOSSY])
def test_no_layer_of_a_healthy_model_is_compared_with_the_wrong_tensor(report, seed, name):
    (net, float_model), (_, quantized) = (build(CASES[name].graph, FLAVOURS[f], seed) for f in ("float", "u16"))
    found = report(float_model, quantized, net.feeds)
    assert [(layer["tensor"], layer["own"]) for layer in found["layers"] if layer["own"]["sqnr_db"] < 30] == []
    assert "other weights" not in [culprit["cause"] for culprit in found["blame"]]
