import pytest

from tests.scale.farm import Store


@pytest.fixture
def store(tmp_path):
    running = Store(tmp_path)
    yield running
    running.kill()
