"""interface.txt has the flags, JSON fields and Python names that a release's user docs show."""

from tests.compatibility import interface


def test_what_the_released_docs_show_is_still_offered(npuc):
    assert sorted(interface.recorded() - interface.offered(npuc)) == [], "users' programs would break"
