import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from namespace import APART, skip_without_namespaces

HERE = Path(__file__).parent


@pytest.mark.peer
def test_replicas_share_the_work_survive_kills_scale_and_contact_nobody(tmp_path, pytestconfig):
    pytest.importorskip("ray.serve")
    pytest.importorskip("redis")
    if not shutil.which("valkey-server"):
        pytest.skip("valkey-server is not on the PATH")
    skip_without_namespaces()
    result = subprocess.run(
        [*APART, sys.executable, HERE / "ray_run.py", tmp_path],
        env=os.environ
        | {"PYTHONPATH": os.pathsep.join(map(str, pytestconfig.getini("pythonpath")))},
        capture_output=True,
        text=True,
        timeout=500,
    )
    assert result.returncode == 0, result.stderr[-5000:]
    report = json.loads(result.stdout.splitlines()[-1])
    assert report.pop("running_at_the_kill") > 0
    assert "model" in report.pop("sources")
    assert report == {
        "replicas_that_stepped": 2,
        "as_sent": True,
        "reward": 32,
        "replicas_under_load": 3,
        "without_a_key": 401,
        "ready": 200,
        "websocket": "observation",
        "ports_beyond_loopback": ["UNAUTHENTICATED"],
        "exit": 0,
        "attempts_to_reach_outside": 0,
    }
