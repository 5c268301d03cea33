"""What a release offered, every later one offers. So interface.txt only ever gains lines."""

from tests.compatibility import interface


def test_all_that_was_released_is_offered_and_all_that_is_offered_is_recorded(npuc):
    offered, recorded = interface.offered(npuc), interface.recorded()
    assert sorted(recorded - offered) == [], "users' programs would break"
    assert sorted(offered - recorded) == [], interface.__doc__
