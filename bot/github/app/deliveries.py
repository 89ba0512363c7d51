"""GitHub never retries a delivery, so the App asks for those that failed."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from bot.github.api import Api, Json
from bot.github.app.manifest import EVENTS

KEPT_FOR = timedelta(days=3)
MOST_ATTEMPTS = 50
FIRST_GAP = timedelta(minutes=4)


def failed_deliveries(app: Api, since: datetime | None = None, most_pages: int = 50) -> list[list[Json]]:
    """The attempts of each delivery that never got through, oldest delivery and newest attempt first."""
    attempts = defaultdict(list)
    for attempt in _attempts(app, since or datetime.now(UTC) - KEPT_FOR, most_pages):
        attempts[attempt["guid"]].append(attempt)
    # Grouped here, since the API's own filter misses a failed connection.
    return [
        tried for tried in reversed(attempts.values()) if not any(200 <= each["status_code"] < 300 for each in tried)
    ]


def worth_redelivering(attempts: list[Json]) -> bool:
    newest = attempts[0]
    return newest["event"] in EVENTS and len(attempts) < MOST_ATTEMPTS and newest["status_code"] not in (400, 413)


def is_due(attempts: list[Json], now: datetime) -> bool:
    """The gaps double, so that the attempts outlast a long outage of whatever stands before the server."""
    gap = FIRST_GAP * 2 ** min(len(attempts) - 2, 7) if len(attempts) > 1 else timedelta()
    return bool(now - time_of(attempts[0]) >= gap)


def time_of(attempt: Json) -> datetime:
    return datetime.fromisoformat(attempt["delivered_at"])


def redeliver(app: Api, attempt: Json) -> None:
    app.write("POST", f"/app/hook/deliveries/{attempt['id']}/attempts")


def _attempts(app: Api, since: datetime, most_pages: int) -> Iterator[Json]:
    for page in app.pages("/app/hook/deliveries", most_pages):
        for attempt in page:
            if time_of(attempt) < since:
                return
            yield attempt
