"""Tells a running review that it should stop: it was told to, its pull request closed, or the head moved on."""

import logging
import threading
import time
from typing import Literal

from bot.github.access import Access
from bot.github.api import Api, GitHubError
from bot.github.pull import Pull, read_latest
from bot.pulls.commands.parse import commands_in
from bot.pulls.runtime import Host

SHORTEST_POLL = 5  # seconds; the gap grows with the review's age, to spare the rate limit
log = logging.getLogger(__name__)


class Watch:
    def __init__(self, api: Api, host: Host, pull: Pull, head: str, access: Access) -> None:
        self._api, self._host, self._pull, self._head, self._access = api, host, pull, head, access
        self._lock = threading.Lock()
        self._started = self._looked = time.monotonic()
        self._last_move = 0
        self.reason: Literal["stopped", "superseded"] | None = "superseded" if pull.head != head else None

    def __call__(self) -> bool:
        with self._lock:
            if self._host.news:
                news = self._host.news()
                if news.stop:
                    self.reason = self.reason or "stopped"
                is_due, self._last_move = news.last_move > self._last_move, news.last_move
            else:
                is_due = time.monotonic() - self._looked > max(SHORTEST_POLL, (self._looked - self._started) / 20)
            if is_due and not self.reason:
                self._look()
            return bool(self.reason)

    def _look(self) -> None:
        """Events come in any order, so only GitHub can say whether the head has really moved."""
        self._looked, newest_known = time.monotonic(), max((comment.id for comment in self._pull.comments), default=0)
        try:
            head, is_open, comments = read_latest(self._api, self._pull.repo, self._pull.number)
            stoppers = [
                comment.author
                for comment in comments
                if comment.id > newest_known
                and not comment.is_by_bot
                and any(command.verb == "stop" for command in commands_in(comment.body))
            ]
            if head != self._head:
                self.reason = "superseded"
            elif (self._pull.is_open and not is_open) or any(map(self._access.can_write, stoppers)):
                self.reason = "stopped"
        except GitHubError as error:
            log.info("could not look for news: %s", error)
