import pytest

from valkey import Valkey


@pytest.fixture
def valkey(tmp_path):
    with Valkey(tmp_path) as server:
        yield server


@pytest.fixture(params=["sqlite", "valkey"])
def store_url(request, tmp_path):
    if request.param == "valkey":
        return request.getfixturevalue("valkey").url
    return f"sqlite:///{tmp_path}/episodes.sqlite"
