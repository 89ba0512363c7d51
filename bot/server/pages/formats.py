"""Amounts and times as the pages show them. All times are UTC, as the caps' days are."""

import time
from datetime import UTC, datetime


def dollars(usd: float, places: int = 2) -> str:
    smallest = 10**-places
    return f"<${smallest:.{places}f}" if 0 < usd < smallest / 2 else f"${usd:,.{places}f}"


def number(count: float) -> str:
    return f"{count:,.0f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(part: float, whole: float) -> float:
    return round(min(100, 100 * part / whole), 2) if whole else 0


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{max(0, seconds):.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def moment(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%d %H:%M:%S} UTC"


def ago(timestamp: float) -> str:
    minutes = int(time.time() - timestamp) // 60
    if minutes >= 24 * 60:
        return moment(timestamp)[:10]
    if minutes >= 60:
        return f"{minutes // 60} h ago"
    return f"{minutes} min ago" if minutes > 0 else "just now"


FILTERS = {each.__name__: each for each in (dollars, number, counted, percent, duration, moment, ago)}
