import numpy as np
import onnx
import pytest

from tests.validate.models import command


@pytest.fixture
def validate(npuc, tmp_path):
    """Runs the command. With `compiled`, on a context that was compiled with those flags."""

    def run(float_model, quantized, data, *flags, compiled=None):
        first, second = tmp_path / "float.onnx", tmp_path / "quantized.onnx"
        onnx.save(float_model, first)
        onnx.save(quantized, second)
        np.savez(tmp_path / "data.npz", **data)
        if compiled is not None:
            done = command(npuc, "compile", second, "-o", tmp_path / "model.npuc", *compiled)
            assert done.status == 0, done.err
            second = tmp_path / "model.npuc"
        return command(npuc, "validate", first, second, "--data", tmp_path / "data.npz", *flags)

    return run


@pytest.fixture
def report(validate):
    def run(*arguments, **options):
        done = validate(*arguments, "--json", **options)
        assert done.status == 0, done.err
        return done.report

    return run
