"""The whole HTML report, and device results in other processes."""

import pickle
import re
import subprocess

import npuc
import numpy as np
import onnx
import pytest

from tests.device.models import SOC
from tests.python.models import classifier, samples

SECTIONS = ["Partitions", "Precision of each layer", "Device check", "Estimate"]


def require_whole(page):
    assert [title for title in re.findall(r"<h2>(.*?)</h2>", page) if title in SECTIONS] == SECTIONS
    assert re.search(r"simulator on \d samples?: .* against the host", page)
    assert re.search(r"The graph that ships</td><td>[1-9]\d*<", page)
    assert '"verdict":"The output' in page


def test_the_command_writes_the_whole_report(command, tmp_path):
    onnx.save(classifier(), tmp_path / "float.onnx")
    np.save(tmp_path / "x.npy", np.concatenate([sample["x"] for sample in samples()]))
    words = [command, "compile", "float.onnx", "--calibration", "x.npy", "--target", SOC, "--emit-device", "d.onnx"]
    subprocess.run([*words, "--html", "report.html"], cwd=tmp_path, check=True, capture_output=True)
    require_whole((tmp_path / "report.html").read_text())
    for taken in ("x.npy", "float.onnx", "d.onnx"):
        before = (tmp_path / taken).read_bytes()
        assert subprocess.run([*words, "--html", taken], cwd=tmp_path, capture_output=True).returncode == 2
        assert (tmp_path / taken).read_bytes() == before


def test_python_joins_reports_and_pickles_them(tmp_path):
    compiled = npuc.compile(npuc.quantize(classifier(), samples()), target=SOC)
    first = compiled.save_for_device(tmp_path / "first.onnx")
    written = pickle.loads(pickle.dumps(compiled)).save_for_device(tmp_path / "second.onnx")
    assert (tmp_path / "second.onnx").read_bytes() == (tmp_path / "first.onnx").read_bytes()
    assert (written.samples, written.sqnr_db) == (first.samples, first.sqnr_db)

    report = npuc.validate(classifier(), pickle.loads(pickle.dumps(written)), samples(2))
    require_whole(report.to_html(npuc.estimate(written.compilation)))
    with pytest.raises(npuc.UsageError, match="also an input"):
        report.save_html(written.path)

    session = npuc.load(written)
    pickled = pickle.dumps(session)
    (tmp_path / "second.onnx").unlink()
    assert np.array_equal(pickle.loads(pickled).run(None, samples()[0]), session.run(None, samples()[0]))
