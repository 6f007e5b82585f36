"""The daemon's log, as text or as JSON."""

import json
import logging
from datetime import UTC, datetime

from mailguard.config import Config


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def use_log_format(config: Config) -> None:
    # No format shows these, and finding them out is half the cost of a line. The logging HOWTO says how.
    logging._srcfile = None
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    for handler in logging.getLogger().handlers:
        is_json = config.log.format == "json"
        handler.setFormatter(_JsonFormatter() if is_json else logging.Formatter("mailguard: %(message)s"))
