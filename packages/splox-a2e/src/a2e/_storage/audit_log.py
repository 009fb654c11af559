"""The audit log: a line of JSON for each request that a plugin handled or the host refused."""

import json
import logging
import os
import sys
import time
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any

FORMAT = 1

logger = logging.getLogger("a2e")


class _File(RotatingFileHandler):
    warned = False

    def _open(self) -> TextIOWrapper:
        Path(self.baseFilename).parent.mkdir(parents=True, exist_ok=True)
        return super()._open()

    def handleError(self, record: logging.LogRecord) -> None:
        if not self.warned:
            self.warned = True
            logger.warning("Entries are missing from the audit log %s: %s", self.baseFilename, sys.exception())


class AuditLog:
    """A rotating file of JSON lines. Without a path it records nothing.

    A host's lines have `format`, `ts`, `session_id`, `agent_id`, `plugin`, `type`, `req_id`, `correlation_id`,
    `success`, `duration_ms`, `error_code`, `input_bytes` and `output_bytes`.
    A failure to write is logged once and never raised.
    """

    def __init__(
        self, path: str | os.PathLike[str] | None = None, *, max_bytes: int = 0, backup_count: int = 0
    ) -> None:
        self.enabled = path is not None
        self._file = _File(path, "a", max_bytes, backup_count, encoding="utf-8", delay=True) if path else None

    def record(self, **fields: Any) -> None:
        """Append one line with `fields`, the format version and the time."""
        if self._file:
            line = json.dumps({"format": FORMAT, "ts": time.time(), **fields}, default=str)
            self._file.handle(logging.makeLogRecord({"msg": line}))

    def close(self) -> None:
        if self._file:
            try:
                self._file.close()
            except OSError as error:
                logger.warning("The audit log was not closed cleanly: %s", error)
