from tests.api.conftest import stack  # noqa: F401
