"""The project's random graphs, each with one dimension of its input opened. No rule was fitted to them."""

import npuc
import numpy as np
import onnx
import pytest

from tests.acceptance.net import session_for
from tests.random_graphs.recipe import Recipe


def opened(seed):
    """The model, and the inputs and outputs of the lengths that it takes. The first is its own."""
    recipe = Recipe.of(seed)
    grown, model = Recipe(seed, "float", recipe.steps[:6]).build()
    (name, array), *others = grown.net.feeds.items()
    for value in model.graph.output:
        value.type.tensor_type.ClearField("shape")
    random = np.random.default_rng(seed)
    for axis in random.permutation(array.ndim):
        variant = onnx.ModelProto.FromString(model.SerializeToString())
        variant.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = "length"
        session, runs, own = session_for(variant), [], array.shape[axis]
        for length in (own, 2 * own + 6, 3 * own + 13, 1, 2, 3, 5, 8, 12, 17, 24, 31, 50):
            feed = {name: array.take(random.integers(own, size=length), axis), **dict(others)}
            try:
                outputs = session.run(None, feed)
            except Exception:  # ONNX Runtime's exceptions share no narrower base
                continue
            runs += [(feed, outputs)] if all(each.size and np.isfinite(each).all() for each in outputs) else []
        if len(runs) > 3:
            return variant, runs
    return model, [(grown.net.feeds, session_for(model).run(None, grown.net.feeds))]


def check(seed):
    model, runs = opened(seed)
    application = npuc.delegate(model, [feed for feed, _ in runs[:3]], scheme="fp16", window=6, threads=1)
    assert "could not be confirmed" not in application.to_text(verbose=True)
    for feed, outputs in runs:
        for expected, found in zip(outputs, application.run(None, feed), strict=True):
            np.testing.assert_allclose(found, expected, rtol=0, atol=1e-3 * max(np.abs(expected).max(), 1))
    return application


@pytest.mark.parametrize("index", range(25))
def test_a_random_graph_matches_the_source_at_every_length_that_it_takes(index, seed):
    check(1000 * seed + index)
