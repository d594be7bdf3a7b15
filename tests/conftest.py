import os

import pytest

# Made-up hosts must not be asked of the machine's own proxy.
os.environ["no_proxy"] = ".test," + os.getenv("no_proxy", os.getenv("NO_PROXY", ""))
pytest.register_assert_rewrite("tests.nodes")

from tests.nodes import COMMAND, Mesh  # noqa: E402


@pytest.fixture
def mesh(tmp_path):
    with Mesh(tmp_path) as running:
        yield running


@pytest.fixture
def bound_by_permissions(monkeypatch):
    """For the nodes that a test starts. Root's could otherwise read any file."""
    if os.geteuid() == 0:
        bound = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
        monkeypatch.setattr("tests.nodes.COMMAND", [*bound, *COMMAND])
