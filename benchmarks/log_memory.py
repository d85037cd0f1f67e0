"""Measures the peak memory and CPU time of reading a large log, made by repeating a small one.

    python benchmarks/log_memory.py chats.jsonl --megabytes 200

`--source DIR` measures another checkout's reader.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

LAYOUTS = {
    "lines": ("", "\n", "\n"),
    "array": ("[", ",", "]"),
    "object": ('{"data": [', ",", "]}"),
}
PROGRAMS = {
    "read": "from maskworld_envs.traces.reading import read_logs; read_logs([log])",
    "convert": "from maskworld_envs.traces.converting import convert_logs; "
    "convert_logs([log], log.with_name('traces.jsonl'))",
}


def write_log(sample: Path, path: Path, layout: str, size: int) -> None:
    opening, separator, closing = LAYOUTS[layout]
    rows = itertools.cycle(sample.read_text(encoding="utf-8").strip().split("\n"))
    with path.open("w", encoding="utf-8") as file:
        written = file.write(opening + next(rows))
        while written < size:
            written += file.write(separator + next(rows))
        file.write(closing)


def measure(program: str, log: Path, source: Path) -> str:
    code = f"import pathlib, sys; log = pathlib.Path(sys.argv[1]); {PROGRAMS[program]}"
    paths = os.pathsep.join(str(source / package) for package in ("client", "envs"))
    environment = os.environ | {"PYTHONPATH": paths}
    process = subprocess.Popen([sys.executable, "-c", code, log], env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        return "failed"
    return f"{usage.ru_maxrss * 1024 / 1e6:.0f} MB, {usage.ru_utime + usage.ru_stime:.0f} s of CPU"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sample", type=Path, help="a log in JSON Lines")
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=list(LAYOUTS))
    parser.add_argument("--programs", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    parser.add_argument("--source", type=Path, default=Path(__file__).parent.parent)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "log.json"
        for layout in arguments.layouts:
            write_log(arguments.sample, log, layout, arguments.megabytes * 10**6)
            for program in arguments.programs:
                print(f"{layout}, {program}: {measure(program, log, arguments.source)}", flush=True)


if __name__ == "__main__":
    main()
