"""The daemon's log, as text or as JSON."""

import atexit
import json
import logging
import os
import select
import stat
from datetime import UTC, datetime

from mailguard.config import Config
from mailguard.core.safetext import printable

_STDERR = 2
_PATIENCE_MS = 500


class _Lossy(logging.Handler):
    """Gives up lines rather than mail when the log's disk is full or its reader has stopped."""

    def __init__(self) -> None:
        super().__init__()
        self._lost = 0
        self._unsent = b""
        """The end of a line that was written in part."""
        self._room = select.poll()
        self._room.register(_STDERR, select.POLLOUT)
        os.register_at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        self._lost, self._unsent = 0, b""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            if self._unsent:
                self._unsent = self._write(self._unsent, patient=False)
            if self._lost and not self._unsent:
                note = {"msg": f"{self._lost} lines could not be written to the log", "levelname": "ERROR"}
                if self._send(logging.makeLogRecord(note)):
                    self._lost = 0
            if self._lost or self._unsent or not self._send(record):
                self._lost += 1
        except Exception:
            self.handleError(record)

    def _send(self, record: logging.LogRecord) -> bool:
        line = f"{self.format(record)}\n".encode(errors="backslashreplace")
        rest = self._write(line, patient=not self._lost)
        if len(rest) == len(line):
            return False
        self._unsent = rest
        return True

    def _write(self, data: bytes, patient: bool) -> bytes:
        """Returns what could not be written."""
        while data:
            try:
                data = data[os.write(_STDERR, data) :]
            except BlockingIOError:
                if not (patient and self._room.poll(_PATIENCE_MS)):
                    break
            except OSError:
                break
        return data


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        text = super().format(record) if record.exc_info else record.getMessage()
        if not text.isprintable():
            # An error may quote mail, which must not pose as a line of ours or steer a terminal.
            text = "\n  ".join([printable(line, len(line)) for line in text.split("\n")])
        return f"mailguard: {text}"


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


def open_log() -> None:
    """Once, before any process is forked."""
    mode = os.fstat(_STDERR).st_mode
    if (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)) and os.get_blocking(_STDERR):
        os.set_blocking(_STDERR, False)
        atexit.register(os.set_blocking, _STDERR, True)
    logging.basicConfig(handlers=[_Lossy()], force=True)


def use_log_format(config: Config) -> None:
    # No format shows these, and finding them out is half the cost of a line. The logging HOWTO says how.
    logging._srcfile = None
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    for handler in logging.getLogger().handlers:
        is_json = config.log.format == "json"
        handler.setFormatter(_JsonFormatter() if is_json else _TextFormatter())
