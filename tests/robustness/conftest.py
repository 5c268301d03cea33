from tests.frontend.conftest import bench  # noqa: F401 - a fixture
