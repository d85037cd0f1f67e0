import pytest

from logs import CHECKS, write_counter_logs
from support import run


@pytest.fixture(scope="session")
def counter_logs(tmp_path_factory):
    return write_counter_logs(tmp_path_factory.mktemp("logs") / "counters.jsonl")


@pytest.fixture(scope="session")
def learned(counter_logs):
    """A world that `learn` has really trained, on logs of named counters."""
    out, checks = counter_logs.with_name("world"), counter_logs.with_name("checks.yaml")
    checks.write_text(CHECKS)
    flags = ("--name", "counters", "--out", out, "--checks", checks, "--steps", 150)
    result = run("learn", counter_logs, *flags)
    assert result.returncode == 0, result.stderr
    return out
