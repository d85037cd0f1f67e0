"""What the docs show stays. Removing a line of `surface.txt` needs a step in the changelog."""

import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
PINNED = set((HERE / "surface.txt").read_text("utf-8").splitlines())


@pytest.fixture(scope="module")
def listed(url):
    """Return the documented surface, and the modules whose trainers are not installed."""
    command = [sys.executable, HERE / "surface.py", url]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    missing = [line.split()[-1] for line in result.stderr.splitlines() if "not installed" in line]
    return set(result.stdout.splitlines()), missing


def test_nothing_documented_is_lost(listed):
    surface, missing = listed
    # Such a module's names are read from its source. Only their parameters go unchecked.
    unchecked = tuple(f"python {module}." for module in missing)
    is_member = lambda line: "(" in line or line.count(".") > 3  # noqa: E731
    lost = [
        line for line in PINNED - surface if not (line.startswith(unchecked) and is_member(line))
    ]
    assert sorted(lost) == []


def test_everything_documented_is_pinned(listed):
    assert sorted(listed[0] - PINNED) == []
