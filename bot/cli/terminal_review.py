"""A review from the terminal: the result goes to stdout, the progress to stderr."""

import logging
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click

from bot.agent import Control
from bot.cli.checkout import local_work
from bot.cli.estimate import estimate
from bot.cli.exits import OK, WRONG_USE, exit_status
from bot.cli.interrupts import abandon_on_signal
from bot.cli.output import as_json, as_text, public_status
from bot.cli.progress import Progress
from bot.cli.sarif import as_sarif
from bot.code.globs import exactly
from bot.code.source import NO_OBJECT, SourceError
from bot.github.access import Access
from bot.github.api import GitHubError
from bot.github.app.auth import token_api
from bot.github.checks import Checks
from bot.github.events import Request
from bot.github.pull import read_pull
from bot.github.repo_config import check_proposed, read_base_branch
from bot.github.source import GitHubSource
from bot.logs import configure_logging
from bot.pulls.background import context_of
from bot.pulls.handle import handle
from bot.pulls.reviewing import Wish
from bot.pulls.runtime import Host
from bot.review.config.file import ConfigFile, config_at
from bot.review.config.keys import Config
from bot.review.pipeline import Assignment, review
from bot.review.reviewer import Reviewer, connect_model, default_config
from bot.review.state import Run, State
from bot.settings import Settings, load_terminal_settings, variable_of
from bot.usage import UsageProblem

_PULL = re.compile(
    r"(?:https?://[\w.:-]+/)?([\w.-]{1,100}/[\w.-]{1,100})(?:#|/pull/)([1-9]\d{0,8})(?:[/?#].*)?", re.ASCII
)


@dataclass(frozen=True)
class Options:
    targets: tuple[str, ...]
    base: str | None
    head: str | None
    format_: str
    max_turns: int | None
    max_budget_usd: float | None
    allowed_tools: list[str] | None
    fail_on: str | None
    trace: Path | None
    estimate: bool
    post: bool

    @property
    def over_settings(self) -> dict[str, Any]:
        return {name: value for name in ("max_turns", "max_budget_usd") if (value := getattr(self, name))}

    @property
    def over_config(self) -> dict[str, Any]:
        tools = {} if self.allowed_tools is None else {"allowed_tools": self.allowed_tools}
        return tools | ({"fail_on": None if self.fail_on == "none" else self.fail_on} if self.fail_on else {})


def run(options: Options) -> int:
    settings = load_terminal_settings().model_copy(update=options.over_settings)
    mask, pull = settings.masker(), _pull_request(options, settings)
    configure_logging(mask, logging.ERROR)
    try:
        if pull and options.post:
            state, blocked = _post(pull, settings, options)
        else:
            with _read_pull(pull, settings) if pull else _read_checkout(options, settings) as (assignment, file):
                config = file.config.model_copy(update=options.over_config)
                if options.estimate:
                    click.echo(mask(estimate(assignment, settings, config, options.format_ == "json")))
                    return OK
                state = _review(assignment, settings, config, options)
            assert state.run
            state.run.notes += file.problems
            state.run.config_unsafe = file.unsafe
            blocked = state.blocks(config.fail_on)
    except (SourceError, GitHubError) as error:
        if isinstance(error, GitHubError) and error.status in (401, 404):
            raise UsageProblem(f"{options.targets[0]}: {error}. Check the name and GITHUB_TOKEN") from None
        state, blocked = _no_review("failed", f"The review could not be done: {error}."), False
    assert state.run
    state.run.notes += [
        f"`--{name.replace('_', '-')}` took the place of `{variable_of(name)}` in this run."
        for name in options.over_settings
        if any(variable_of(name) in gap.reason for gap in state.run.unreviewed)
    ]
    click.echo(mask({"text": as_text, "json": as_json, "sarif": as_sarif}[options.format_](state, state.run)))
    if state.run.config_unsafe and not options.fail_on:  # nobody knows whether a finding was meant to block
        return WRONG_USE
    return exit_status(public_status(state.run), blocked)


def _pull_request(options: Options, settings: Settings) -> Request | None:
    named = [found for target in options.targets if not os.path.exists(target) and (found := _PULL.fullmatch(target))]
    if not named:
        if options.post:
            raise UsageProblem("--post needs a pull request: owner/repo#12 or its URL")
        return None
    if len(options.targets) > 1 or options.base or (options.post and options.estimate):
        raise UsageProblem("name one pull request alone, without --base; --post and --estimate exclude each other")
    host = (urlsplit(named[0][0]).hostname or "").removeprefix("www.")
    if host and host not in (urlsplit(url).hostname for url in (settings.github_server_url, settings.github_api_url)):
        raise UsageProblem(f"GITHUB_API_URL and GITHUB_SERVER_URL do not point to {host}")
    if not settings.github_token:
        raise UsageProblem("GITHUB_TOKEN is not set; `gh auth token` prints one")
    return Request(kind="other", repo=named[0][1], number=int(named[0][2]))


@contextmanager
def _read_checkout(options: Options, settings: Settings) -> Iterator[tuple[Assignment, ConfigFile]]:
    with local_work(options.base, options.head, options.targets, options.trace) as assignment:
        source = assignment.source
        file = config_at(source, assignment.base_tip, default_config(settings))
        if not options.targets:
            yield assignment, check_proposed(source, file)
            return
        # A file that was named is reviewed even if it would be skipped.
        named = [os.path.abspath(target) for target in options.targets if os.path.isfile(target)]
        paths = [each.path for each in source.compare().files if any(n.endswith(f"/{each.path}") for n in named)]
        ignore = [*file.config.ignore, *(f"!{exactly(path)}" for path in paths)]
        yield assignment, replace(file, config=file.config.model_copy(update={"ignore": ignore}))


@contextmanager
def _read_pull(request: Request, settings: Settings) -> Iterator[tuple[Assignment, ConfigFile]]:
    api = token_api(settings)
    pull = read_pull(api, request.repo, request.number)
    base, checks = read_base_branch(api, pull, default_config(settings)), Checks(api, pull.repo, pull.number, pull.head)
    checks.load(required=False)
    with closing(GitHubSource(api, pull, base.tip if pull.is_open else pull.base, pull.head)) as source:
        yield Assignment(source, base.tip, context_of(pull, Access(api, pull.repo), checks.failing())), base.file


def _review(assignment: Assignment, settings: Settings, config: Config, options: Options) -> State:
    mask, model = settings.masker(), connect_model(settings)
    if not assignment.source.compare().files:
        return _no_review("skipped", "Nothing has changed, so there is nothing to review.")
    progress, control = Progress(mask, options.trace), Control(abandon=abandon_on_signal())
    state = review(assignment, Reviewer(settings, config, model, mask, progress, control, progress))
    state.mark_announced()
    return state


def _post(request: Request, settings: Settings, options: Options) -> tuple[State, bool]:
    mask, model = settings.masker(), connect_model(settings)
    progress = Progress(mask, options.trace)
    host = Host(
        settings,
        default_config(settings),
        mask,
        lambda: model,
        uuid.uuid4().hex,
        progress,
        over_config=options.over_config,
        abandon=abandon_on_signal(),
        watch=progress,
    )
    handled = handle(request, token_api(settings), host, Wish("again"))
    if handled.reviewed and handled.state:
        return handled.state, handled.blocked
    return _no_review("failed" if handled.status == "failed" else "skipped", f"Not reviewed: {handled.reason}"), False


def _no_review(status: Any, note: str) -> State:
    return State(run=Run(status=status, head=NO_OBJECT, notes=[note[:1000]]))
