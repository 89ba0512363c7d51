"""`checkrein review` once its options are parsed: the result goes to stdout, the progress to stderr."""

import io
import logging
import sys
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import click

from bot.cli.estimate import estimate_as_json, estimate_as_text
from bot.cli.interrupts import abandon_on_signal
from bot.cli.output import as_json, as_text
from bot.cli.progress import Progress, say
from bot.cli.sarif import as_sarif
from bot.code.source import SourceError
from bot.github.answers import GitHubError
from bot.logs import configure_logging
from bot.pulls import gate
from bot.pulls.forge import ForgeError
from bot.pulls.handled import Ending
from bot.pulls.request import Request
from bot.pulls.runtime import TerminalRuntime
from bot.review.from_settings import connect_model, default_config
from bot.settings import Settings, load_terminal_settings
from bot.terminal import reviews
from bot.terminal.checkout import LocalWork
from bot.terminal.targets import Target, open_local, open_pull, pull_named_by
from bot.usage import UsageProblem

_FORMATS = {"text": as_text, "json": as_json, "sarif": as_sarif}
_LIMIT_FLAGS = {"max_turns": "--max-turns", "max_budget_usd": "--max-budget-usd"}  # by the setting that each replaces


@dataclass(frozen=True, kw_only=True)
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


def run(options: Options) -> gate.ExitCode:
    runtime = _runtime(options)
    pull = _pull_request(options, runtime.settings)
    configure_logging(runtime.mask, logging.ERROR)
    try:
        if pull and options.post:
            handled = reviews.review_and_post(pull, _watched(runtime, options))
        else:
            with _open_target(pull, options, runtime) as target:
                if target.compared_with:
                    say(f"Comparing with {target.compared_with}")
                if options.estimate:
                    _print_estimate(target, options, runtime)
                    return gate.ExitCode.OK
                handled = reviews.review(target, _watched(runtime, options))
    except (SourceError, ForgeError) as error:
        if isinstance(error, GitHubError) and error.status in (401, 404):
            raise UsageProblem(f"{options.targets[0]}: {error}. Check the name and GITHUB_TOKEN") from None
        handled = reviews.not_reviewed(Ending.FAILED, f"The review could not be done: {error}.")

    assert handled.state and handled.run
    _print(runtime.mask.keys_in(_FORMATS[options.format_](handled.state, handled.run)))
    return gate.exit_code_in_terminal(handled, fail_on_was_given=bool(options.fail_on))


def _print_estimate(target: Target, options: Options, runtime: TerminalRuntime) -> None:
    for note in [*target.notes, *target.config_file.problems]:
        say(runtime.mask(note))
    show = estimate_as_json if options.format_ == "json" else estimate_as_text
    _print(runtime.mask(show(reviews.estimate(target, runtime))))


def _print(result: str) -> None:
    """A character that the terminal's encoding lacks is spelt out, so that a paid review is not lost to it."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    click.echo(result)


def _runtime(options: Options) -> TerminalRuntime:
    limits = {setting: getattr(options, setting) for setting in _LIMIT_FLAGS if getattr(options, setting)}
    settings = load_terminal_settings().model_copy(update=limits)
    config_flags: dict[str, Any] = {}
    if options.allowed_tools is not None:
        config_flags["allowed_tools"] = options.allowed_tools
    if options.fail_on:
        config_flags["fail_on"] = None if options.fail_on == "none" else options.fail_on
    return TerminalRuntime(
        settings=settings,
        defaults=default_config(settings),
        mask=settings.masker(),
        model=cache(lambda: connect_model(settings)),
        config_flags=config_flags,
        limit_flags={setting: _LIMIT_FLAGS[setting] for setting in limits},
    )


def _watched(runtime: TerminalRuntime, options: Options) -> TerminalRuntime:
    """From here on the progress is shown, and Ctrl-C ends the review without losing what it has found."""
    progress = Progress(runtime.mask, options.trace)
    return replace(runtime, journal=progress, observer=progress, abandon=abandon_on_signal())


def _pull_request(options: Options, settings: Settings) -> Request | None:
    named = [pull_named_by(target, settings) for target in options.targets]
    if not any(named):
        if options.post:
            raise UsageProblem("--post needs a pull request: owner/repo#12 or its URL")
        return None
    if len(named) > 1 or options.base or options.head:
        raise UsageProblem("name one pull request alone, without --base or --head")
    if options.post and options.estimate:
        raise UsageProblem("--post and --estimate exclude each other")
    return named[0]


def _open_target(pull: Request | None, options: Options, runtime: TerminalRuntime) -> AbstractContextManager[Target]:
    if pull:
        return open_pull(pull, runtime)
    work = LocalWork(base=options.base, head=options.head, paths=options.targets, trace=options.trace)
    return open_local(work, runtime)
