"""Log lines on standard error, as text or as JSON."""

import json
import logging
import traceback
from datetime import UTC, datetime

from hardbank.shared import names
from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.errors import HardbankError
from hardbank.shared.telemetry import journal
from hardbank.shared.telemetry.context import current_span, current_subject

_SERVICES = "hardbank.services."


def configure(settings: HardbankSection, service: str) -> None:
    """For a server's whole process. `service` is that of a line that names none."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(service, as_json=settings.log_format == "json"))
    # Libraries stay at warnings whatever the level: below that they log requests and statements in full.
    for name in ("", "dbos"):  # DBOS keeps its lines from the root, and adds a handler unless it finds one.
        logging.getLogger(name).handlers = [handler]
    logging.getLogger("dbos").propagate = False
    ours = logging.getLogger("hardbank")
    ours.handlers = []
    ours.setLevel(settings.log_level.upper())
    logging.captureWarnings(True)
    journal.log.setLevel(logging.NOTSET)


class _Formatter(logging.Formatter):
    def __init__(self, service: str, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json
        self._service = service

    def fields(self, record: logging.LogRecord) -> dict[str, str]:
        """What a record's `extra` says overrides what its context does."""
        trace_id, span_id = current_span()
        service = self._service
        if record.name.startswith(_SERVICES) and record.name.count(".") > 2:
            package = record.name.split(".")[2].replace("_", "-")
            service = package if package in names.SERVICES else names.ORCHESTRATOR  # Which serves the others.
        found = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")[:-6] + "Z",
            "level": record.levelname.lower(),
            "service": getattr(record, "service", service),
            "message": record.getMessage(),
            "campaign_id": getattr(record, "campaign_id", current_subject().campaign_id),
            "trace_id": getattr(record, "trace_id", trace_id),
            "span_id": getattr(record, "span_id", span_id),
            "exception": _stack(record.exc_info[1]) if record.exc_info and record.exc_info[1] else "",
        }
        return {name: value for name, value in found.items() if value}

    def format(self, record: logging.LogRecord) -> str:
        found = self.fields(record)
        if self._as_json:
            return json.dumps(found)
        # A name that holds a line break or an escape must not pass for a line of ours.
        message = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in found.get("message", ""))
        ids = [f"{name}={found[name]}" for name in ("campaign_id", "trace_id", "span_id") if name in found]
        line = " ".join([found["time"], found["level"].upper(), f"{found['service']}:", message, *ids])
        return f"{line}\n{found['exception']}" if "exception" in found else line


def _stack(error: BaseException) -> str:
    """A bug's message can quote a question or a statement's values, so only its caller is told that."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    said = f": {error}" if isinstance(error, HardbankError | OSError) else ""
    frames = "".join(traceback.format_tb(error.__traceback__))
    return f"Traceback (most recent call last):\n{frames}{type(error).__name__}{said}"
