import io
import json
import logging
import sys

from hypothesis import given
from hypothesis import strategies as st

from maskworld_server.progress import progress_bar
from maskworld_server.terminal import escaping_output, printable
from support import run

CLEAR = "\x1b[2J"


@given(st.text(st.sampled_from("\x1b\x07\x9b\x7f\r\n\u202e[é")))
def test_escaped_json_is_harmless_and_means_the_same(text):
    shown = printable(json.dumps(text, ensure_ascii=False))
    assert shown.isprintable()
    assert json.loads(shown) == text


def test_printed_and_logged_text_is_escaped(capsys):
    with escaping_output():
        print(f"é\t{CLEAR}\rb")
        logging.StreamHandler(sys.stderr).emit(logging.makeLogRecord({"msg": CLEAR}))
    assert capsys.readouterr() == ("é\t\\u001b[2J\\u000db\n", "\\u001b[2J\n")


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_progress_bar_keeps_its_own_escapes_only(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen := Terminal())
    with escaping_output(), progress_bar("Reading", 2) as show:
        show(1, CLEAR)
        print(CLEAR, file=sys.stderr)
    shown = screen.getvalue()
    assert "\x1b[2K" in shown
    assert "\\u001b[2J" in shown
    assert CLEAR not in shown
    assert "\\u001b[2K" not in shown


def test_a_commands_notes_and_error_are_escaped(tmp_path):
    (tmp_path / f"{CLEAR}.tw-pddl").write_text('{"solvable": false}')
    for path in (tmp_path, tmp_path / CLEAR):
        shown = run("tasks", "import", path, "--out", tmp_path / "out").stderr
        assert "\\u001b[2J" in shown
        assert CLEAR not in shown
