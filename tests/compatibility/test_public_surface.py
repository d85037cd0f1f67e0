"""What the docs show stays. Removing a line of `surface.txt` needs a step in the changelog."""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
PINNED = set((HERE / "surface.txt").read_text("utf-8").splitlines())


def is_member_of(line, modules):
    """Return whether the line is of a method or a parameter in one of the modules."""
    paths = (line.removeprefix(f"python {module}.") for module in modules)
    return any(path != line and not path.isidentifier() for path in paths)


def test_nothing_documented_is_lost(url):
    command = [sys.executable, HERE / "surface.py", url, "--all"]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    # An adapter whose trainer is missing has its names read from its source, but not their members.
    missing = [line.split()[-1] for line in result.stderr.splitlines() if "not installed" in line]
    lost = PINNED - set(result.stdout.splitlines())
    assert sorted(line for line in lost if not is_member_of(line, missing)) == []
