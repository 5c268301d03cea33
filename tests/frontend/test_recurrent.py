import numpy as np
import pytest

from tests.acceptance.net import evaluate
from tests.frontend.workbench import parse, single

STEPS, BATCH, INPUTS, HIDDEN = 4, 3, 5, 6
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def operands(bench, op, direction="forward", lengths=None):
    count, rows = 2 if direction == "bidirectional" else 1, GATES[op] * HIDDEN
    inputs = {
        "x": bench.random(STEPS, BATCH, INPUTS),
        "w": bench.random(count, rows, INPUTS, scale=0.5),
        "r": bench.random(count, rows, HIDDEN, scale=0.5),
        "b": bench.random(count, 2 * rows),
        "lengths": None if lengths is None else np.array(lengths, np.int32),
        "h": bench.random(count, BATCH, HIDDEN),
    }
    return inputs | ({"c": bench.random(count, BATCH, HIDDEN)} if op == "LSTM" else {})


def recurrent(op, inputs, fed=("x", "h", "c"), **attributes):
    return single(op, inputs, 3 if op == "LSTM" else 2, fed=fed, hidden_size=HIDDEN, **attributes)


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_is_unrolled_onto_the_npu(bench, op, direction):
    bench.matches(*recurrent(op, operands(bench, op, direction), direction=direction), "--strict")
    assert "MatMul" not in bench.work()


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize("fed", [("x",), ("x", "lengths")])
def test_sequences_end_at_their_own_lengths(bench, op, fed):
    inputs = operands(bench, op, "bidirectional", [STEPS, 1, 2])
    bench.matches(*recurrent(op, inputs, fed, direction="bidirectional"), "--strict")


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("GRU", {"linear_before_reset": 1}),
        ("GRU", {"clip": 0.7}),
        ("LSTM", {"clip": 0.7}),
        ("LSTM", {"input_forget": 1}),
        ("RNN", {"activations": ["Relu"]}),
        ("GRU", {"activations": ["HardSigmoid", "Softsign"], "activation_alpha": [0.3], "activation_beta": [0.4]}),
        (
            "LSTM",
            {
                "activations": ["Sigmoid", "ScaledTanh", "Affine"],
                "activation_alpha": [2.0, 0.5],
                "activation_beta": [0.3, 0.1],
            },
        ),
    ],
)
def test_attributes(bench, op, attributes):
    bench.matches(*recurrent(op, operands(bench, op), **attributes), "--strict")


def test_peepholes(bench):
    bench.matches(*recurrent("LSTM", operands(bench, "LSTM") | {"p": bench.random(1, 3 * HIDDEN)}))


@pytest.mark.parametrize("op", GATES)
def test_needs_no_bias_and_no_initial_state(bench, op):
    inputs = operands(bench, op)
    bench.matches(*recurrent(op, {name: inputs[name] for name in "xwr"}), "--strict")


def test_batch_first(bench):
    inputs = operands(bench, "LSTM", "bidirectional")
    sequence, hidden, cell = evaluate(*recurrent("LSTM", inputs, direction="bidirectional")).values()
    swapped = inputs | {name: np.ascontiguousarray(inputs[name].swapaxes(0, 1)) for name in "xhc"}
    expected = {"y0": sequence.transpose(2, 0, 1, 3), "y1": hidden.swapaxes(0, 1), "y2": cell.swapaxes(0, 1)}
    bench.matches(*recurrent("LSTM", swapped, direction="bidirectional", layout=1), expected=expected)


def test_weights_are_stored_once_for_all_steps(bench):
    bench.compile(recurrent("LSTM", operands(bench, "LSTM"))[0])
    assert len({op["inputs"][1] for op in bench.ops() if op["type"] == "FullyConnected"}) == 2


def test_with_pairs_only_around_it_it_is_a_float_island(bench):
    inputs = operands(bench, "GRU")
    model = parse(
        """(float[4,3,5] x) => (float[4,1,3,6] y) {
            xq = QuantizeLinear(x, s, z)  xd = DequantizeLinear(xq, s, z)
            wd = DequantizeLinear(w, s)
            [gru] g = GRU <hidden_size = 6> (xd, wd, r)
            gq = QuantizeLinear(g, s, z)  y = DequantizeLinear(gq, s, z) }""",
        w=bench.integers(np.int8, 1, 18, 5) // 4,
        r=inputs["r"],
        s=np.float32(0.02),
        z=np.uint8(128),
    )
    bench.matches(model, None, "--strict", atol=0.021)
    assert bench.warnings(model)["float-island"]["sources"] == ["gru"]


def test_a_state_of_the_wrong_shape_is_refused(bench):
    model, _ = recurrent("GRU", operands(bench, "GRU") | {"h": bench.random(1, 1, HIDDEN)})
    assert "GRU 'op': its initial_h has shape [1,1,6] and needs [1,3,6]" in bench.refusal(model)


def test_too_many_steps_are_refused(bench):
    one = np.ones((1, 1, 1), np.float32)
    model = parse("(float[1000000,1,1] x) => (float y) { y = RNN <hidden_size = 1> (x, w, w) }", w=one)
    assert "1000000 time steps; from 1 to 65536" in bench.refusal(model)
