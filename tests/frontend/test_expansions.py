"""Ops that the importer writes as others."""

import numpy as np
import pytest

from tests.frontend.workbench import parse, single


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("bqhd,bkhd->bhqk", [(1, 4, 3, 5), (1, 6, 3, 5)]),
        ("bchw,bkc->bkhw", [(2, 3, 4, 5), (2, 6, 3)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("kj,ji", [(2, 3), (3, 4)]),
        ("i,j->ij", [(3,), (4,)]),
        ("i,i", [(5,), (5,)]),
        ("ij,ij->j", [(3, 4), (1, 4)]),
        ("abc,cd->d", [(2, 3, 4), (4, 5)]),
        ("ab, bc, cA -> Aa", [(2, 3), (3, 4), (4, 5)]),
        ("iji->ji", [(3, 2, 3)]),
        ("iii", [(3, 3, 3)]),
        ("a...b->b...", [(2, 3, 4, 5)]),
    ],
)
def test_einsum(bench, equation, shapes):
    inputs = {f"x{index}": bench.random(*shape) for index, shape in enumerate(shapes)}
    expected = {"y0": np.asarray(np.einsum(equation, *inputs.values()))}
    bench.matches(*single("Einsum", inputs, fed=inputs, equation=equation), "--strict", expected=expected)


@pytest.mark.parametrize("equation", ["ij", "ij,jk,kl", "ijk,jk", "ij,ij", "ij,jk->ii", "ij,jk->z", "i1,1k", "i..,jk"])
def test_a_bad_equation_is_refused(bench, equation):
    model, _ = single("Einsum", {"x": bench.random(2, 3), "w": bench.random(3, 4)}, equation=equation)
    assert "Einsum 'op': " in bench.refusal(model)


def test_a_quantized_einsum_stays_quantized(bench):
    model = parse(
        """(float[2,4,3,5] a, float[2,6,3,5] b) => (float[2,3,4,6] y) {
            aq = QuantizeLinear(a, s, z)  ad = DequantizeLinear(aq, s, z)
            bq = QuantizeLinear(b, s, z)  bd = DequantizeLinear(bq, s, z)
            p = Einsum <equation = "bqhd,bkhd->bhqk"> (ad, bd)
            pq = QuantizeLinear(p, t, z)  y = DequantizeLinear(pq, t, z) }""",
        s=np.float32(0.03),
        t=np.float32(0.07),
        z=np.uint8(120),
    )
    bench.matches(model, None, "--strict", atol=0.071)
    assert bench.work() == {"MatMul": 1}
    assert not bench.warnings(model)


@pytest.mark.parametrize("attributes", [{}, {"is_causal": 1}, {"scale": 0.3}])
def test_attention_with_shared_heads_and_a_mask(bench, attributes):
    mask = (bench.random(4, 4) > 0) | np.eye(4, dtype=bool)
    inputs = {"q": bench.random(2, 4, 24), "k": bench.random(2, 4, 12), "v": bench.random(2, 4, 10), "mask": mask}
    bench.matches(*single("Attention", inputs, 1, 23, inputs, q_num_heads=4, kv_num_heads=2, **attributes), "--strict")


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("positions", [[3], [[4, 0, 2], [1, 1, 5]]])
@pytest.mark.parametrize("shape", [(2, 3, 16), (2, 2, 3, 8)])
def test_onnx_runtimes_rotary_embedding(bench, interleaved, positions, shape):
    inputs = {"x": bench.random(*shape), "at": positions, "cos": bench.random(8, 4), "sin": bench.random(8, 4)}
    bench.matches(
        *single("com.microsoft.RotaryEmbedding", inputs, fed=("x", "at"), interleaved=interleaved), "--strict"
    )


@pytest.mark.parametrize("op", ["Sum", "Min", "Max", "Mean"])
def test_many_operands(bench, op):
    inputs = {"a": bench.random(2, 3), "b": bench.random(3), "c": bench.random(4, 1, 1), "d": bench.random(2, 1)}
    bench.matches(*single(op, inputs, fed=inputs), "--strict")


def test_corners_aligned_at_a_fractional_size_are_refused(bench):
    def halved(width):
        inputs = {"x": bench.random(1, 1, 4, width), "roi": None, "scales": np.float32([1, 1, 0.5, 0.5])}
        return single("Resize", inputs, mode="linear", coordinate_transformation_mode="align_corners")

    bench.matches(*halved(8))
    assert "give it sizes" in bench.refusal(halved(7)[0])
