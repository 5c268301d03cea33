"""A part of ONNX's backend tests that touches every op; `python -m bench.frontend.backend` runs them all."""

from collections import defaultdict

import pytest

from bench.frontend.backend import all_tests, model_of, run_test

TESTS_OF_AN_OP = 3
REFUSED_OPS = {
    *("BitCast", "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "CumProd", "DeformConv", "Det"),
    *("LinearAttention", "MaxUnpool", "MelWeightMatrix"),
}
REFUSED_TESTS = (
    "training",
    "test_scan_sum",
    "dilations_large_count_include_pad_is_1_ceil_mode_is_True",
    "downsample_scales_cubic_align_corners",
    "downsample_scales_linear_align_corners",
)


def spread_over_ops():
    by_op = defaultdict(list)
    for name, test in all_tests().items():
        if "_expanded" not in name:
            by_op[model_of(test).graph.node[-1].op_type].append((name, test))
    return [
        pytest.param(op, *test, id=test[0])
        for op, tests in by_op.items()
        for test in tests[:: -(-len(tests) // TESTS_OF_AN_OP)]
    ]


@pytest.mark.parametrize(("op", "name", "test"), spread_over_ops())
def test_backend(npuc, op, name, test):
    result = run_test(npuc, name, test)
    is_refused = not result.in_scope or op in REFUSED_OPS or any(part in name for part in REFUSED_TESTS)
    assert result.verdict == ("refused" if is_refused else "passed"), result.detail
