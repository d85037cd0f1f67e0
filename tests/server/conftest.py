import shutil

import pytest

from valkey_server import Valkey


@pytest.fixture
def valkey(tmp_path):
    if not shutil.which("valkey-server"):
        pytest.skip("valkey-server is not on the PATH")
    pytest.importorskip("redis")
    with Valkey(tmp_path) as server:
        yield server


@pytest.fixture(params=["sqlite", "valkey"])
def store_url(request, tmp_path):
    if request.param == "valkey":
        return request.getfixturevalue("valkey").url
    return f"sqlite:///{tmp_path}/episodes.sqlite"
