"""What a checklist shows besides the state."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from bot.pulls.checklist.markers import threads_by_finding
from bot.pulls.policy import Policy
from bot.pulls.pull import Pull


@dataclass(frozen=True)
class View:
    repo_url: str
    pull_name: str = ""  # as `owner/repo#12`
    thread_urls: Mapping[str, str] = field(default_factory=dict)  # by the finding's id
    policy: Policy = field(default_factory=Policy)

    @classmethod
    def of(cls, pull: Pull, policy: Policy) -> Self:
        thread_urls = {id_: thread.url for id_, thread in threads_by_finding(pull).items()}
        return cls(pull.repo_url, f"{pull.repo}#{pull.number}", thread_urls, policy)
