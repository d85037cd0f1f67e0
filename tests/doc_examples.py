"""Runs the examples of a Markdown page. CONTRIBUTING.md states the convention."""

import contextlib
import io
import os
import re
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

from maskworld_server.cli import main
from support import started

DOCUMENTED_URL = "http://127.0.0.1:8000"
_FENCE = re.compile(r"^```(\w*) *([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_FILE_NAME = re.compile(r"# ([\w./-]+\.\w+)\n")
_NUMBER = re.compile(r"\d(?:[\d,.]*\d)?")
_SHELL_OPERATORS = {"|", "||", "&&", ";", "<", "<<<", ">", ">>"}


class Block(NamedTuple):
    language: str
    option: str
    code: str

    @property
    def is_skipped(self):
        return self.code.startswith("# Needs ")

    @property
    def file_name(self):
        found = _FILE_NAME.match(self.code)
        return found[1] if found else None

    def commands(self):
        lines = self.code.replace("\\\n", " ").splitlines()
        return [line for line in lines if shlex.split(line, comments=True)]


def blocks(page):
    return [Block(*found) for found in _FENCE.findall(page.read_text())]


def previous_guide(page):
    found = re.search(r"continues from \[[^]]*\]\(([^)#]*)\)", page.read_text())
    return page.parent / found[1] if found else None


def maskworld_arguments(command):
    """The arguments of a plain `maskworld` command, or None for any other shell command."""
    program, *arguments = shlex.split(command.removesuffix("&"), comments=True)
    if program != "maskworld" or _SHELL_OPERATORS.intersection(arguments):
        return None
    return [os.path.expandvars(argument) for argument in arguments]


def first_missing_line(shown, printed):
    """The first line of the block `shown` that was not printed, in order. None if all were."""

    def normalized(line):
        line = " ".join(line.split())
        return _NUMBER.sub("0", line) if shown.option == "varies" else line

    remaining = map(normalized, printed.splitlines())
    for line in filter(str.strip, shown.code.splitlines()):
        pattern = ".*".join(re.escape(part.strip()) for part in normalized(line).split("…"))
        if not any(re.fullmatch(pattern, candidate) for candidate in remaining):
            return line
    return None


class Session(contextlib.ExitStack):
    """One reader, who follows a page from top to bottom in the current folder.

    Python and `maskworld` commands run in this process, which saves importing torch for each.
    """

    def __init__(self, url):
        super().__init__()
        self.url = url
        self.variables = {"__name__": "__main__"}
        self.server = self.enter_context(contextlib.ExitStack())

    def follow(self, page_blocks):
        printed = None
        for block in page_blocks:
            if block.is_skipped:
                printed = None
            elif block.file_name:
                Path(block.file_name).write_text(block.code)
            elif block.language in ("python", "sh"):
                printed = self._run(block).replace(self.url, DOCUMENTED_URL)
            elif block.language == "text" and printed is not None:
                missing = first_missing_line(block, printed)
                assert missing is None, f"`{missing}` is not in the output:\n{printed}"

    def _run(self, block):
        output = io.StringIO()
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
            if block.language == "python":
                exec(self._with_test_url(block.code), self.variables)
            else:
                for command in block.commands():
                    self._run_command(self._with_test_url(command), output)
        return output.getvalue()

    def _run_command(self, command, output):
        arguments = maskworld_arguments(command)
        if arguments is None:
            status = self._run_in_shell(command)
        elif arguments[0] == "serve":
            status = self._serve(arguments)
        else:
            status = self._run_in_process(arguments)
        assert not status, f"`{command}` failed with {status}:\n{output.getvalue()}"

    def _run_in_shell(self, command):
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
        result = subprocess.run(["bash", "-c", command], text=True, timeout=300, **streams)
        print(result.stdout)
        return result.returncode

    def _run_in_process(self, arguments):
        try:
            return main(arguments)
        except SystemExit as stop:
            return stop.code

    def _serve(self, arguments):
        """Kills the page's previous server, and leaves this one running on a free port."""
        self.server.close()
        server = started(*arguments, "--host", "127.0.0.1", "--port", 0)
        process, output = self.server.enter_context(server)
        if not (greeting := output.readline()):
            return process.wait()
        print(greeting)
        self.url = re.search(r"http://\S+", greeting)[0]
        return None

    def _with_test_url(self, code):
        return re.sub(r"(http://)?(127\.0\.0\.1|localhost):8000", self.url, code)
