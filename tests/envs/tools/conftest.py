from subprocess import CompletedProcess

import pytest

from maskworld_server.cli import main


@pytest.fixture
def command(capsys):
    """Runs `maskworld` in this process, which saves a second of imports for each run."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        code = stopped.value.code
        if isinstance(code, str):  # Python prints such a code, and exits with 1.
            code, err = 1, err + code
        return CompletedProcess(arguments, code or 0, out, err)

    return run
