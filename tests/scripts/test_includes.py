from pathlib import Path

import pytest

from scripts.lint.includes import complaints


@pytest.mark.parametrize(
    ("file", "include", "complaint"),
    [
        ("quant/a.cpp", '"delegate/target/target.h"', None),
        ("delegate/target/a.cpp", '"quant/a.h"', "may not depend on quant/"),
        ("delegate/target/a.cpp", "<quant/a.h>", "may not depend on quant/"),
        ("delegate/target/a.cpp", '"../quant/a.h"', "from the root"),
        ("core/support/a.h", '"npuc/error.h"', None),
        ("api/include/npuc/a.h", '"core/ir/graph.h"', "may not depend on core/ir/"),
        ("frontend/a.cpp", "<onnx/onnx_pb.h>", None),
        ("serializer/arrays/a.cpp", "<onnx/onnx_pb.h>", "only frontend/"),
        ("core/ir/a.h", "<Eigen/Core>", "slow every build"),
        ("elsewhere/a.cpp", "<vector>", "not in the table"),
    ],
)
def test_includes_are_held_to_the_table(file, include, complaint):
    found = list(complaints(Path(file), f"#include {include}\n"))
    assert [complaint in line for line in found] == [True] if complaint else found == []
