"""`checkrein action`: one event in a GitHub Actions job."""

import contextlib
import json
import logging
import os
import sys
import uuid
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bot.cli.exits import OK, exit_on_wrong_use, exit_status
from bot.usage import UsageProblem

if TYPE_CHECKING:
    from bot.pulls.runtime import Handled

NO_SECRETS = (
    "GitHub gives this run no secrets, because it comes from a fork or from Dependabot, so nothing was reviewed. "
    "A maintainer can start the review by commenting `/review` on the pull request."
)


@click.command()
def action() -> None:
    """Handle the event of the GitHub Actions job that this runs in."""
    from bot.cli.progress import say

    with exit_on_wrong_use():
        handled = _handle_event()
    status = {"stopped": "partial", "superseded": "skipped"}.get(handled.status, handled.status)
    findings = len(handled.state.open_findings) if handled.state else 0
    _append("GITHUB_OUTPUT", f"status={status}\nfindings={findings}\ncost-usd={handled.cost_usd:.4f}\n")
    _append("GITHUB_STEP_SUMMARY", f"{handled.report or f'Checkrein did not review: {handled.reason}.'}\n")
    say(f"Checkrein: {status}, {findings} open, ${handled.cost_usd:.2f}. {handled.reason}")
    is_excused = status == "skipped" or (status == "partial" and not handled.fail_on_set)
    is_own_result = handled.reviewed or _is_rerun() or not handled.state  # else an earlier run has answered for it
    sys.exit(exit_status(status, handled.blocked) if is_own_result and not is_excused else OK)


def _is_rerun() -> bool:
    return os.environ.get("GITHUB_RUN_ATTEMPT", "1") not in ("", "1")


def _handle_event() -> "Handled":
    from bot.agent import ModelSetupError
    from bot.cli.interrupts import abandon_on_signal
    from bot.cli.progress import Progress
    from bot.github.api import GitHubError
    from bot.github.app.auth import token_api
    from bot.github.events import request_of
    from bot.logs import configure_logging
    from bot.pulls.handle import decline, handle
    from bot.pulls.runtime import Handled, Host
    from bot.review.reviewer import connect_model, default_config
    from bot.settings import load_settings

    settings, (name, payload) = load_settings(is_server=False), _event()
    mask, model = settings.masker(), cache(lambda: connect_model(settings))
    configure_logging(mask, logging.WARNING)
    if not (request := request_of(name, payload)):
        return Handled(reason="this event is not about a pull request")
    host = Host(
        settings,
        default_config(settings),
        mask,
        model,
        uuid.uuid4().hex,
        catches_up=True,
        repeats=_is_rerun(),
        abandon=abandon_on_signal(),
        watch=Progress(mask),
    )
    try:
        if request.kind != "merge_group":
            model()
    except ModelSetupError:
        if not _gets_no_secrets(name, payload):
            raise
        if settings.github_token and not _is_from_a_fork(payload):  # a fork's token cannot write
            with contextlib.suppress(GitHubError):
                decline(request, token_api(settings), host, "Dependabot's runs get no secrets")
        return Handled(reason=NO_SECRETS, report=NO_SECRETS)
    if not settings.github_token:
        raise UsageProblem("GITHUB_TOKEN is not set: pass github.token as the input github-token")
    try:
        return handle(request, token_api(settings), host)
    except GitHubError as error:
        return Handled("failed", str(error))


def _event() -> tuple[str, Any]:
    for variable in ("GITHUB_EVENT_NAME", "GITHUB_EVENT_PATH"):
        if not os.environ.get(variable):
            raise UsageProblem(f"{variable} is not set: this command runs in a GitHub Actions job")
    try:
        return os.environ["GITHUB_EVENT_NAME"], json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    except (OSError, ValueError, RecursionError):
        raise UsageProblem("GITHUB_EVENT_PATH does not name a file of JSON") from None


def _gets_no_secrets(name: str, payload: Any) -> bool:
    actors = (payload.get("sender"), (payload.get("pull_request") or {}).get("user"))
    is_dependabot = any((actor or {}).get("login") == "dependabot[bot]" for actor in actors)
    return is_dependabot or (_is_from_a_fork(payload) and name != "pull_request_target")


def _is_from_a_fork(payload: Any) -> bool:
    pull = payload.get("pull_request") or {}
    return bool(pull) and ((pull.get("head") or {}).get("repo") or {}).get("id") != payload["repository"]["id"]


def _append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        with open(path, "a", encoding="utf-8") as file:
            file.write(text)
