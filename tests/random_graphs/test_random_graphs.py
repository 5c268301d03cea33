import pytest

from tests.random_graphs.trial import Recipe, fails, shrunk

COUNT = 200


@pytest.mark.parametrize("index", range(COUNT))
def test_a_random_graph_means_what_onnx_runtime_says(npuc, seed, tmp_path, index):
    recipe = Recipe.of(seed * COUNT + index)
    assert not fails(npuc, recipe, tmp_path), shrunk(npuc, recipe, tmp_path)
