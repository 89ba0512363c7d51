"""The log. Each line is one masked JSON object, which names the delivery and the pull request that it is about."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

from bot.masking import Masker

_about: ContextVar[dict[str, str] | None] = ContextVar("about", default=None)


@contextmanager
def about(**fields: str) -> Iterator[None]:
    """Adds these fields to each line that is logged inside the `with` block."""
    token = _about.set(fields)
    try:
        yield
    finally:
        _about.reset(token)


class JsonFormatter(logging.Formatter):
    def __init__(self, mask: Masker) -> None:
        super().__init__()
        self._mask = mask

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **(_about.get() or {}),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        # An Actions runner obeys `##[command]` anywhere in a line. The escape is the same string to a JSON reader.
        return json.dumps(self._mask.within(entry)).replace("##[", "##\\u005b")


def configure_logging(mask: Masker, level: int = logging.INFO) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter(mask))
    # Libraries stay at WARNING: below it they log URLs and bodies, which hold tokens.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("bot").setLevel(level)
    # DBOS would otherwise add a handler of its own, which masks nothing.
    dbos_logger = logging.getLogger("dbos")
    dbos_logger.handlers = [handler]
    dbos_logger.propagate = False
