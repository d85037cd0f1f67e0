import subprocess
import sys

import pytest
from fastapi.testclient import TestClient

from maskworld.errors import InvalidRequestError
from maskworld_server.serving.app import build_app
from maskworld_server.serving.config import ServeConfig
from maskworld_server.serving.flags import parse_serve_flags


def test_the_flags_defaults_are_the_configs(strict):
    assert parse_serve_flags([]) == ServeConfig()


def test_an_app_is_built_from_a_config_alone():
    with pytest.raises(InvalidRequestError, match="no key"):
        build_app(ServeConfig(host="0.0.0.0", store="memory"))
    config = ServeConfig(store="memory", api_keys=["sesame"], embedded=True)
    assert "sesame" not in repr(config)
    with TestClient(build_app(config)) as http:
        assert http.post("/v1/reset").status_code == 401
        reply = http.post("/v1/reset", headers={"Authorization": "Bearer sesame"})
        assert "middle of a room" in reply.json()["observation"]


def test_no_commands_flags_need_torch():
    code = "import sys, maskworld_server.cli as c; c.build_parser(); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
