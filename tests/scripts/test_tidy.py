from pathlib import Path

from scripts.lint.tidy import units_for


def test_a_source_that_is_compiled_in_a_batch_is_still_linted():
    source = Path("canonicalize/fold_pad_into_conv.cpp")
    (unit,) = units_for([source])
    assert unit.source == Path.cwd() / source
    assert "-include" not in unit.flags()
