import pytest

from tests.random_graphs.recipe import Recipe
from tests.random_graphs.trial import fails, shrunk

COUNT = 400


@pytest.mark.parametrize("index", range(COUNT))
def test_a_random_graph_means_what_onnx_runtime_says(seed, tmp_path, index):
    recipe = Recipe.of(seed * COUNT + index)
    assert not fails(recipe, tmp_path), shrunk(recipe, tmp_path)


@pytest.mark.parametrize(
    "recipe",
    [Recipe(39633, "s16", (1, 4, 5)), Recipe(40576, "float", (1, 2, 3, 4, 6, 8))],
    ids=["read_at_another_scale", "also_held_in_float"],
)
def test_the_comparison_follows_a_name_to_its_stored_integers(tmp_path, recipe):
    assert not fails(recipe, tmp_path)
