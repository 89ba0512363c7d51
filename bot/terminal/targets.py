"""What a terminal can review, each with the config that applies to it."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from bot.code.globs import exactly
from bot.github.app.auth import token_api
from bot.github.forge import GitHubForge
from bot.pulls.repo_config import check_proposed
from bot.pulls.request import Request
from bot.pulls.runtime import TerminalRuntime
from bot.pulls.snapshot import read_snapshot
from bot.pulls.work.background import context_of
from bot.review.assignment import Assignment
from bot.review.config.file import ConfigFile, config_at
from bot.settings import Settings
from bot.terminal.checkout import LocalWork, open_checkout
from bot.usage import UsageProblem

_PULL = re.compile(
    r"(?:https?://[\w.:-]+/)?(?P<repo>[\w.-]{1,100}/[\w.-]{1,100})(?:#|/pull/)(?P<number>[1-9]\d{0,8})(?:[/?#].*)?",
    re.ASCII,
)


@dataclass(frozen=True)
class Target:
    assignment: Assignment
    config_file: ConfigFile
    compared_with: str | None = None  # the name of the branch that was chosen for local work
    notes: Sequence[str] = ()  # for the user, such as what was left out


def pull_named_by(typed: str, settings: Settings) -> Request | None:
    """For `owner/repo#12` or a pull request's URL, unless there is a file of that name. Raises `UsageProblem`."""
    found = _PULL.fullmatch(typed)
    if not found or os.path.exists(typed):
        return None
    host = (urlsplit(typed).hostname or "").removeprefix("www.")
    if host and host not in (urlsplit(url).hostname for url in (settings.github_server_url, settings.github_api_url)):
        raise UsageProblem(f"GITHUB_API_URL and GITHUB_SERVER_URL do not point to {host}")
    return Request(kind="other", repo=found["repo"], number=int(found["number"]))


def forge_for(request: Request, settings: Settings) -> GitHubForge:
    if not settings.github_token:
        raise UsageProblem("GITHUB_TOKEN is not set; `gh auth token` prints one")
    return GitHubForge(token_api(settings), request.repo, settings.github_server_url)


@contextmanager
def open_pull(request: Request, runtime: TerminalRuntime) -> Iterator[Target]:
    """It is reviewed as if for the first time, whatever its checklist holds."""
    forge = forge_for(request, runtime.settings)
    snapshot = read_snapshot(forge.read_pull(request.number), forge, runtime)
    with forge.open_source(snapshot.pull, snapshot.compared_with, snapshot.head) as source:
        assignment = Assignment(source, snapshot.tip, context_of(snapshot))
        yield Target(assignment, check_proposed(source, snapshot.config_file))


@contextmanager
def open_local(work: LocalWork, runtime: TerminalRuntime) -> Iterator[Target]:
    with open_checkout(work) as checkout:
        assignment = checkout.assignment
        file = config_at(assignment.source, assignment.base_tip, runtime.defaults)
        if not work.is_whole_files:
            file = check_proposed(assignment.source, file)
        yield Target(assignment, _never_skipping(checkout.named_files, file), checkout.compared_with, checkout.notes)


def _never_skipping(named_files: Sequence[str], file: ConfigFile) -> ConfigFile:
    """A file that was named is reviewed even if it would be skipped. One in a named folder is not."""
    ignore = [*file.config.ignore, *(f"!{exactly(path)}" for path in named_files)]
    return replace(file, config=file.config.model_copy(update={"ignore": ignore}))
