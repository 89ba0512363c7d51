"""A whole evaluation. Every case is checked before the first dollar is spent."""

import json
import logging
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import click

from bot.cli.exits import exit_status
from bot.cli.interrupts import abandon_on_signal
from bot.cli.progress import say
from bot.code.source import SourceError
from bot.data_folder import private_folder
from bot.evaluation.cases import read_cases
from bot.evaluation.report import as_text, report
from bot.evaluation.repositories import Repositories, Subject
from bot.evaluation.store import Store
from bot.evaluation.total import TotalBudget
from bot.evaluation.trial import Reviewed, Trial
from bot.logs import configure_logging
from bot.plural import counted
from bot.review.config.file import strict_config
from bot.review.planning.costs import carries_one_call
from bot.review.reviewer import connect_model, default_config
from bot.settings import Settings, load_terminal_settings
from bot.usage import UsageProblem

MOST_MISTAKES = 20


@dataclass(frozen=True)
class Options:
    cases: Path
    model: str | None
    effort: str | None
    instructions: str | None
    config: Path | None
    max_budget_usd: float
    case_budget_usd: float | None
    max_turns: int | None
    jobs: int
    tolerance: int
    fresh: bool
    format_: str


def run(options: Options) -> int:
    settings = _settings(options)
    mask, folder = settings.masker(), private_folder(private_folder(settings.data_dir) / "eval")
    configure_logging(mask, logging.ERROR)
    config = strict_config(options.config, "--config") if options.config else default_config(settings)
    subjects = _subjects(options.cases, settings, private_folder(folder / "clones"))
    trial = Trial(settings, connect_model(settings), config, not options.config, (options.instructions or "").strip())
    if not carries_one_call(settings.max_budget_usd, trial.model.price):
        raise UsageProblem(f"--case-budget-usd: ${settings.max_budget_usd:g} cannot carry one call of {trial.model.id}")
    with closing(Store(folder / f"{trial.key}.sqlite")) as store:
        for subject in subjects if options.fresh else ():
            store.forget(subject.key)
        total = TotalBudget(options.max_budget_usd, sum(store.spent(subject.key) for subject in subjects))
        reviews = _review_all(trial, subjects, store, total, options.jobs)
    result = mask.within(report(trial, list(zip(subjects, reviews, strict=True)), total, options.tolerance))
    click.echo(json.dumps(result, indent=2) if options.format_ == "json" else as_text(result))
    return exit_status(result["status"], blocked=False)


def _settings(options: Options) -> Settings:
    chosen = {
        "model": (options.model or "").strip(),
        "effort": options.effort,
        "max_turns": options.max_turns,
        "max_budget_usd": options.case_budget_usd,
    }
    return load_terminal_settings().model_copy(update={name: value for name, value in chosen.items() if value})


def _subjects(file: Path, settings: Settings, clones: Path) -> list[Subject]:
    mask, (cases, mistakes) = settings.masker(), read_cases(file)
    repositories = Repositories(file.absolute().parent, clones, settings.ca_bundle, lambda text: say(mask(text)))
    subjects: dict[str, Subject] = {}
    for line, case in cases.items():
        try:
            subject = repositories.prepare(line, case)
        except SourceError as error:
            mistakes[line] = str(error)
            continue
        if (first := subjects.setdefault(subject.key, subject)) is not subject:
            mistakes[line] = f"the same change as line {first.line}: list all of its defects there"
    for line in sorted(mistakes)[:MOST_MISTAKES]:
        say(mask(f"{file}, line {line}: {mistakes[line]}"))
    if mistakes:
        raise UsageProblem(f"{counted(len(mistakes), 'bad line')}, so nothing was reviewed")
    return list(subjects.values())


def _review_all(
    trial: Trial, subjects: Sequence[Subject], store: Store, total: TotalBudget, jobs: int
) -> list[Reviewed]:
    interrupted = abandon_on_signal()  # the calls in flight still end, since they are paid for

    def status(_: object) -> str:
        return "stopping after the calls in flight" if interrupted.is_set() else f"${total.spent:.2f} spent"

    label = f"Reviewing {counted(len(subjects), 'case')}"
    with (
        ThreadPoolExecutor(jobs) as pool,
        click.progressbar(length=len(subjects), label=label, item_show_func=status, file=sys.stderr) as bar,
    ):
        futures = [pool.submit(trial.run, subject, store, total, interrupted) for subject in subjects]
        waiting = set(futures)
        while waiting:
            done, waiting = wait(waiting, timeout=0.5)
            bar.update(len(done))
            bar.render_progress()
            if any(future.exception() for future in done):
                interrupted.set()  # spend no more on a run that will end in a traceback
    return [future.result() for future in futures]
