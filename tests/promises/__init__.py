"""The four promises, tested from outside: through the command, its HTTP API and sockets."""

import pytest

pytest.register_assert_rewrite("tests.promises.harness")
