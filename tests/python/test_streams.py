import copy

import npuc
import numpy as np
import pytest

from tests.python.models import parse, random


def accumulator():
    return parse(
        '(float[1,"n"] x, float[1,1] h) => (float[1,"n"] y, float[1,1] h_out) { '
        "y = Add(x, h)  s = ReduceSum(x)  h_out = Add(s, h) }"
    )


def step(stream, value, length=2):
    return stream.run(["y"], {"x": np.full((1, length), value, np.float32)})[0][0, 0]


@pytest.fixture
def session():
    return npuc.load(npuc.compile(accumulator(), dims={"n": [2, 3]}, state={"h_out": "h"}).to_bytes())


def test_streams_carry_the_stored_state_each_for_itself(session):
    assert session.state == {"h_out": "h"}
    first, second = session.stream(), session.stream()
    assert [step(first, 1), step(second, 10), step(first, 1), step(second, 10)] == [1, 10, 3, 30]
    branch = copy.copy(first)
    first.reset()
    assert (step(first, 1), step(branch, 1)) == (1, 5)


def test_state_goes_from_one_shape_to_another(session):
    stream = session.stream()
    assert [step(stream, 1, length) for length in (3, 2, 3)] == [1, 4, 6]


def test_state_may_still_be_fed_by_hand(session):
    feed = {"x": np.ones((1, 2), np.float32), "h": [[100]]}
    stream = session.stream()
    assert session.run(["y"], feed)[0][0, 0] == stream.run(["y"], feed)[0][0, 0] == 101
    assert step(stream, 1) == 103


def test_a_stream_may_link_what_the_context_does_not():
    session = npuc.load(npuc.compile(accumulator(), dims={"n": 2}))
    with pytest.raises(npuc.Error, match="the input 'h' is missing"):
        step(session.stream(), 1)
    stream = session.stream({"h_out": "h"})
    assert [step(stream, 1), step(stream, 1)] == [1, 3]


@pytest.mark.parametrize(("separate", "last"), [(False, 7), (True, 3)])
def test_each_item_of_the_data_may_be_a_stream(separate, last):
    seen = []
    clips = [{"x": np.ones((2, 1, 2), np.float32)}] * 2
    metrics = {"y": lambda index, exact, other: seen.append(exact["y"][0, 0])}
    options = {"dims": {"n": 2}, "state": {"h_out": "h"}, "metrics": metrics, "separate_streams": separate}
    npuc.validate(accumulator(), accumulator(), clips, **options)
    assert seen[:2] == [1, 3]
    assert seen[3] == last


def test_quantized_state_is_carried_between_its_two_encodings():
    data = [{"x": random(1, 2, seed=seed)} for seed in range(8)]
    quantized = npuc.quantize(accumulator(), data, scheme="16a8w", dims={"n": 2}, state={"h_out": "h"})
    session = npuc.load(npuc.compile(quantized))
    stream, total = session.stream(), 0
    for sample in data:
        np.testing.assert_allclose(stream.run(["y"], sample)[0], sample["x"] + total, atol=0.01)
        total += sample["x"].sum()
