"""What differs between the places that handle a request: the server, the Action and the terminal."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from bot.agent import Event, Model
from bot.github.events import Request
from bot.masking import Masker
from bot.review.config.keys import Config
from bot.review.reviewer import Journal
from bot.review.state import State, Status
from bot.settings import Settings


@dataclass(frozen=True)
class News:
    """What the server has received for the pull request since this job."""

    stop: bool = False
    last_move: int = 0  # grows with each push and closing


@dataclass(frozen=True)
class Host:
    settings: Settings
    defaults: Config
    mask: Masker
    model: Callable[[], Model]
    key: str  # marks this job's writes, so that a second try finds them
    journal: Journal = field(default_factory=Journal)
    news: Callable[[], News] | None = None  # None: no server, so a review polls GitHub and pays in advance
    catches_up: bool = False  # other events may have been dropped
    repeats: bool = False  # an earlier try of this job may have written already
    last_try: bool = True  # post what can be posted, since nobody will try again
    continue_after: float | None = None  # seconds, if a review that an outage stops may go on by itself
    over_config: Mapping[str, Any] = field(default_factory=dict)  # the terminal's flags
    abandon: threading.Event = field(default_factory=threading.Event)
    watch: Callable[[str, Event], None] = lambda conversation, event: None


@dataclass
class Handled:
    status: Status = "skipped"
    reason: str = ""  # why there was no review
    reviewed: bool = False
    state: State | None = None
    report: str = ""  # Markdown
    cost_usd: float = 0
    blocked: bool = False  # an open finding is at or above `fail_on`
    fail_on_set: bool = False
    posts: list[tuple[str, str]] = field(default_factory=list)  # kind and text
    follow_up: tuple[Request, float] | None = None  # a request to handle after so many seconds
