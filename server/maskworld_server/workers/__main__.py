"""Runs one of the supervisor's processes: a worker, or the one that has the shared models."""

import asyncio
import pickle
import sys

from maskworld_server.serving.listening import exit_when_stdin_closes
from maskworld_server.serving.logs import set_up_logs
from maskworld_server.terminal import errors_as_messages, escaping_output
from maskworld_server.workers.folder import MODELS
from maskworld_server.workers.supervisor import Assignment, inherited


def main() -> None:
    assignment: Assignment = pickle.load(sys.stdin.buffer)
    exit_when_stdin_closes(assignment.folder.delete)  # Then the supervisor has been killed.
    config = assignment.config
    with errors_as_messages(), escaping_output():
        set_up_logs(config.log_format, config.log_level)
        if assignment.name == MODELS:
            from maskworld_server.workers.shared_models import serve_models

            asyncio.run(serve_models(inherited(assignment.unix_socket), config.cache_mb))
        else:
            from maskworld_server.workers.worker import Worker

            Worker(assignment).run([inherited(assignment.http_socket)])


if __name__ == "__main__":
    main()
