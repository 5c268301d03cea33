import pytest

from tests.random_graphs.recipe import Recipe
from tests.random_graphs.trial import fails, shrunk

COUNT = 400


@pytest.mark.parametrize("index", range(COUNT))
def test_a_random_graph_means_what_onnx_runtime_says(seed, tmp_path, index):
    recipe = Recipe.of(seed * COUNT + index)
    assert not fails(recipe, tmp_path), shrunk(recipe, tmp_path)
