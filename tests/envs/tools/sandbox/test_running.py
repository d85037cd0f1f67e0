"""The sandbox by itself: its snapshots, its limits and its isolation."""

import asyncio
import random

import pytest

from maskworld_envs.tools import sandbox
from maskworld_envs.tools.sandbox.machine import Machine

LITTLE_FUEL = sandbox.Limits(fuel=10**9)


async def shout(text):
    return text.upper()


def cell(code, snapshot=b"", **settings):
    return sandbox.Cell(code, snapshot, "variables['ask'] = call_host", **settings)


def run(code, snapshot=b"", host=shout, **settings):
    return asyncio.run(sandbox.run(cell(code, snapshot, **settings), host))


def test_a_snapshot_holds_a_paused_generator_and_can_be_used_twice():
    start = run("words = (ask(word) for word in ['a', 'b', 'c'])\nnext(words)").snapshot
    first, second = run("print(next(words))", start), run("print(*words)", start)
    assert (first.printed, second.printed) == ("B\n", "B C\n")
    assert run("print(*words)", first.snapshot).printed == "C\n"


def test_a_snapshot_is_small_and_holds_no_garbage():
    assert len(run("x = 1").snapshot) < 10_000
    garbage = "import random\nx = random.randbytes(5_000_000)\nkept = bytearray(10**5)\ndel x"
    assert len(run(garbage).snapshot) < 20_000


@pytest.mark.parametrize("seed", range(3))
def test_variables_that_grow_and_shrink_match_those_of_the_hosts_python(seed):
    draw, variables, snapshot = random.Random(seed), {}, b""
    for _ in range(15):
        name, size = draw.choice("abc"), draw.choice([0, 1, 50, 5000])
        value = draw.choice([f"[str(n) for n in range({size})]", f"['é' * {size * 20}]"])
        code = f"{name} = globals().get('{name}', [])[::2] + {value}"
        exec(code, variables)
        result = run(f"{code}\nprint(sum(map(len, {name})), {name}[:1])", snapshot)
        assert result.printed == f"{sum(map(len, variables[name]))} {variables[name][:1]}\n"
        snapshot = result.snapshot


def test_a_cell_does_the_same_on_any_machine_whatever_ran_before():
    code = """
import os, random, time, uuid
print(hash("a"), set("abcdef"), object(), random.random(), uuid.uuid4(), time.time())
"""
    used = Machine()
    with pytest.raises(sandbox.LimitError):
        used.run(cell("import json\njson.mark = 1\nwhile True: pass", limits=LITTLE_FUEL), str)
    assert used.run(cell(code), str) == Machine().run(cell(code), str)
    assert run(code).printed.startswith("-468864544 ")  # It is the same in every process.
    assert run(code).printed != run(code, seed=1).printed
    assert run(code).printed != run(code, run(code).snapshot).printed


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("while True: pass", "TimeoutError"),
        ("sum(range(10**12))", "TimeoutError"),
        ("while True: __import__('os').read(3, 0)", "TimeoutError"),
        ("import re; re.match('(a+)+$', 'a' * 50 + '!')", "TimeoutError"),
        ("'a' * 10**9", "MemoryError"),
        ("print('a' * 2**20)", "MemoryError"),
        ("import os; os._exit(0)", "crashed"),
    ],
)
def test_code_cannot_catch_a_limit(code, error):
    guarded = f"try:\n  {code}\nexcept BaseException:\n  print('caught')"
    with pytest.raises(sandbox.LimitError, match=error):
        run(guarded, limits=LITTLE_FUEL)


def test_a_traceback_shows_the_lines_of_earlier_cells_and_none_of_the_librarys():
    earlier = run("import json\ndef read(text):\n    return json.loads(text)").snapshot
    result = run("read('')", earlier)
    assert result.frames == (
        "  File \"<python-input>\", line 1, in <module>\n    read('')\n"
        '  File "<python-input>", line 3, in read\n    return json.loads(text)\n'
    )
    assert result.error.startswith("json.decoder.JSONDecodeError: Expecting value")


@pytest.mark.parametrize(
    ("code", "printed"),
    [
        (r"import datetime; datetime.datetime.utcnow(); print('\d')", "\\d\n"),
        ("print(1)\nexit()\nprint(2)", "1\n"),
        ("def f(): f()\ntry: f()\nexcept RecursionError: print('deep')", "deep\n"),
        ("import sys; print('a', file=sys.stderr); print(sys.maxsize > 2**62)", "a\nTrue\n"),
        ("import asyncio; print(asyncio.run(asyncio.sleep(3600, 'awake')))", "awake\n"),
        ("import time; time.sleep(3600); print(time.gmtime()[:4])", "(2000, 1, 1, 0)\n"),
        ("import graphlib; print(*graphlib.TopologicalSorter({1: [2]}).static_order())", "2 1\n"),
        (
            "import datetime, zoneinfo\n"
            "print(datetime.datetime.now(zoneinfo.ZoneInfo('Asia/Tokyo')).hour)",
            "9\n",
        ),
    ],
)
def test_code_that_leans_on_the_operating_system_works(code, printed):
    result = run(code)
    assert (result.printed, result.error) == (printed, "")


def test_code_has_no_files_environment_sockets_or_processes(tmp_path, monkeypatch):
    monkeypatch.setenv("SANDBOX_TEST_SECRET", "hunter2")
    (secret := tmp_path / "secret.txt").write_text("hunter2")
    for code, error in (
        (f"open({str(secret)!r})", "FileNotFoundError"),
        (f"open({str(tmp_path / 'new.txt')!r}, 'w')", "FileNotFoundError"),
        ("import os; os.environ['SANDBOX_TEST_SECRET']", "KeyError"),
        ("import socket; socket.socket()", "OSError"),
        ("import subprocess; subprocess.run(['true'])", "OSError"),
        ("import numpy", "ModuleNotFoundError"),
    ):
        assert run(code).error.startswith(error)
    assert list(tmp_path.iterdir()) == [secret]


def test_a_loop_holds_up_neither_the_event_loop_nor_other_cells():
    async def race():
        others_are_done = asyncio.Event()

        async def is_done(_):
            return "yes" * others_are_done.is_set()

        code = "while not ask(''): sum(range(10**5))"
        looping = asyncio.create_task(sandbox.run(cell(code), is_done))
        results = await asyncio.gather(*(sandbox.run(cell("print(1)"), shout) for _ in range(3)))
        others_are_done.set()
        return [result.printed for result in results], (await looping).error

    assert asyncio.run(race()) == (["1\n"] * 3, "")


def test_an_error_in_the_host_stops_the_code_and_passes_on():
    asked = []

    async def broken(text):
        asked.append(text)
        raise ConnectionError

    with pytest.raises(ConnectionError):
        run("while True:\n  try: ask('a')\n  except BaseException: pass", host=broken)
    assert asked == ["a"]


def test_cancelled_cells_give_their_threads_back():
    async def cancel_more_cells_than_there_are_threads():
        for _ in range(70):
            waiting = asyncio.Event()

            async def never(_, waiting=waiting):
                waiting.set()
                await asyncio.Future()

            task = asyncio.create_task(sandbox.run(cell("ask('')"), never))
            await waiting.wait()
            task.cancel()
        return await sandbox.run(cell("print(ask('a'))"), shout)

    assert asyncio.run(cancel_more_cells_than_there_are_threads()).printed == "A\n"
