"""Formats the server's log, as JSON Lines or as plain text."""

import json
import logging
import sys
from datetime import UTC, datetime

from maskworld_server.serving.config import LogFormat, LogLevel

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "color_message"}


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        fields |= {key: value for key, value in vars(record).items() if key not in _STANDARD_FIELDS}
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        return json.dumps(fields, default=str)


def set_up_logs(log_format: LogFormat, level: LogLevel) -> None:
    """Configure logging. The format `auto` is text on a terminal, and JSON anywhere else."""
    as_text = log_format == "text" or (log_format == "auto" and sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(
        logging.Formatter("maskworld: %(levelname)s: %(message)s") if as_text else _JsonLines()
    )
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("maskworld").setLevel(level.upper())
