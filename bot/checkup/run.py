"""Runs every check, whatever the earlier ones found, and prints the notes as they come."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import click

from bot.checkup.github import APP_SETTINGS, GITHUB_SETTINGS, check_app, check_token
from bot.checkup.model import MODEL_SETTINGS, check_model
from bot.checkup.notes import Note
from bot.checkup.settings import check_settings, read_settings
from bot.checkup.storage import STORAGE_SETTINGS, check_storage
from bot.cli.exits import OK, WRONG_USE
from bot.logs import configure_logging
from bot.masking import Masker, one_line
from bot.plural import counted
from bot.settings import Settings

_COLOURS = {"ok": "green", "skipped": None, "warning": "yellow", "problem": "red"}


def run(live: bool) -> int:
    settings, mistakes = read_settings()
    mask = settings.masker() if settings else Masker()
    configure_logging(mask, logging.ERROR)
    levels: Counter[str] = Counter()
    for title, notes in _sections(settings, mistakes, live):
        click.secho(title, bold=True)
        for note in notes:
            levels[note.level] += 1
            click.echo(f"  {click.style(note.level.ljust(8), fg=_COLOURS[note.level])} {one_line(mask(note.text))}")
            if note.remedy:
                click.echo(f"{' ' * 11}Fix: {one_line(mask(note.remedy))}")
    verdict = "Something stops reviews" if levels["problem"] else "Nothing found stops reviews"
    click.echo(f"\n{verdict}: {counted(levels['problem'], 'problem')}, {counted(levels['warning'], 'warning')}.")
    return WRONG_USE if levels["problem"] else OK


def _sections(settings: Settings | None, mistakes: dict[str, str], live: bool) -> Iterator[tuple[str, Iterable[Note]]]:
    yield "Settings", check_settings(settings, mistakes)
    if not settings:
        return

    def given(needed: Iterable[str], check: Callable[[Settings], Iterable[Note]]) -> Iterable[Note]:
        # A wrong setting was left unset, and its default could send a credential to a host that it is not for.
        wrong = sorted({*needed, "CHECKREIN_DATA_DIR"} & mistakes.keys())
        return [Note("skipped", f"Not checked until {wrong[0]} is mended.")] if wrong else check(settings)

    yield "Model", given(MODEL_SETTINGS, partial(check_model, live=live))
    is_server = settings.has_app_settings() or bool(mistakes.keys() & APP_SETTINGS)
    if is_server:
        yield "GitHub App", given(GITHUB_SETTINGS | APP_SETTINGS, check_app)
    else:
        yield "GitHub", given(GITHUB_SETTINGS, check_token)
    if is_server or settings.database_url:
        yield "Database", given(STORAGE_SETTINGS, check_storage)
