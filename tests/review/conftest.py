from tests.routing.conftest import env  # noqa: F401
