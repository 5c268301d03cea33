"""Each workaround changes its graphs of faults.py, keeps their meaning, and is then computed right by Qualcomm."""

import json
import re

import numpy as np
import onnx
import pytest

from bench.qualcomm.corpus import small_graph
from tests.acceptance.command import ROOT
from tests.acceptance.net import evaluate
from tests.delegate.faults import EPSILON, FAULT_PROBES

LEAST_HALF = np.float32(2**-24)
WORKAROUNDS = {path.stem.replace("_", "-") for path in (ROOT / "delegate" / "workarounds").glob("*.cpp")} - {
    "fence",
    "parts",
}


def workaround_of(name):
    return name.partition(".")[0]


def test_every_workaround_has_a_graph():
    assert set(map(workaround_of, FAULT_PROBES)) == WORKAROUNDS


def test_every_workaround_is_in_the_docs():
    assert set(re.findall(r"^\| `([\w-]+)`", (ROOT / "docs" / "qualcomm.md").read_text(), re.M)) >= WORKAROUNDS


@pytest.mark.parametrize("name", FAULT_PROBES)
def test_it_is_applied_and_keeps_the_meaning(bench, name):
    applied = set()
    for flavour in FAULT_PROBES[name].flavours:
        subject = small_graph(f"fault/{name}", flavour)
        source = bench.folder / "source.onnx"
        source.write_bytes(subject.model)
        report = json.loads(bench.compile(source, "--verify", "--json", "--emit-onnx", bench.legal))
        applied |= {decision["topic"] for decision in report["decisions"] if decision["kind"] != "declined"}
        repaired = onnx.load_from_string(subject.model.replace(EPSILON.tobytes(), LEAST_HALF.tobytes()))
        expected = evaluate(repaired, subject.feeds)
        for results in bench.run(subject.feeds), evaluate(str(bench.legal), subject.feeds):
            for output, want in expected.items():
                step = subject.steps.get(output, 0)
                np.testing.assert_allclose(results[output], want, 1e-4, 1.01 * step + 1e-5, err_msg=flavour)
    assert workaround_of(name) in applied
