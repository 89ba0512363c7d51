"""A whole evaluation. Every case is checked before the first dollar is spent."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from bot.code.source import SourceError
from bot.data_folder import private_folder
from bot.evaluation.cases import read_cases
from bot.evaluation.report import Report, score_case, summarize
from bot.evaluation.repositories import Repositories, Subject
from bot.evaluation.store import Store
from bot.evaluation.total import TotalBudget
from bot.evaluation.trial import Reviewed, Trial
from bot.logs import configure_logging
from bot.masking import Masker
from bot.plural import counted
from bot.review.config.file import strict_config
from bot.review.config.keys import Config
from bot.review.from_settings import connect_model, default_config
from bot.review.planning.costs import carries_one_call
from bot.settings import Settings, load_terminal_settings
from bot.usage import UsageProblem

MOST_MISTAKES_SHOWN = 20
PROGRESS_SECONDS = 0.5


@dataclass(frozen=True)
class Options:
    """What the user chose. `checkrein eval --help` describes each of them."""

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


@dataclass(frozen=True)
class Evaluation:
    """Cases that have been checked, and all that their reviews need. `open_evaluation` makes one."""

    options: Options
    subjects: list[Subject]
    trial: Trial
    store: Store
    total: TotalBudget
    mask: Masker

    def run(self, interrupted: threading.Event, on_progress: Callable[[int], None]) -> Report:
        """Reviews and scores the cases.

        Once `interrupted` is set, no model call starts. Those in flight still end, since they are paid for.
        `on_progress` is called at short intervals, with the number of cases that have ended since its last call.
        """
        reviews = self._review_all(interrupted, on_progress)
        tolerance = self.options.tolerance
        cases = [
            score_case(subject, reviewed, tolerance) for subject, reviewed in zip(self.subjects, reviews, strict=True)
        ]
        return summarize(cases, self.trial, self.total, tolerance)

    def _review_all(self, interrupted: threading.Event, on_progress: Callable[[int], None]) -> list[Reviewed]:
        def review(subject: Subject) -> Reviewed:
            return self.trial.run(subject, self.store, self.total, interrupted)

        with ThreadPoolExecutor(self.options.jobs) as pool:
            futures = [pool.submit(review, subject) for subject in self.subjects]
            waiting = set(futures)
            while waiting:
                done, waiting = wait(waiting, timeout=PROGRESS_SECONDS)
                on_progress(len(done))
                if any(future.exception() for future in done):
                    interrupted.set()  # Spend no more on a run that will end in a traceback.
        return [future.result() for future in futures]


@contextmanager
def open_evaluation(options: Options, say: Callable[[str], None]) -> Iterator[Evaluation]:
    """Checks the settings and the cases, and holds the saved results of earlier runs open. It spends nothing.

    `say` is given a line for each repository that is cloned and for each bad case.
    Raises `UsageProblem`, `SettingsError` or `ModelSetupError`.
    """
    settings = _settings(options)
    mask = settings.masker()
    folder = private_folder(private_folder(settings.data_dir) / "eval")
    configure_logging(mask, logging.ERROR)
    config = strict_config(options.config, "--config") if options.config else default_config(settings)
    subjects = _subjects(options.cases, settings, private_folder(folder / "clones"), lambda text: say(mask(text)))
    trial = _trial(options, settings, config)
    with closing(Store(folder / f"{trial.key}.sqlite")) as store:
        if options.fresh:
            for subject in subjects:
                store.forget(subject.key)
        spent_before = sum(store.spent(subject.key) for subject in subjects)
        total = TotalBudget(options.max_budget_usd, spent_before)
        yield Evaluation(options=options, subjects=subjects, trial=trial, store=store, total=total, mask=mask)


def _settings(options: Options) -> Settings:
    """The user's settings, where each option that was given takes the place of its variable."""
    overrides = {
        "model": (options.model or "").strip(),
        "effort": options.effort,
        "max_turns": options.max_turns,
        "max_budget_usd": options.case_budget_usd,
    }
    given = {name: value for name, value in overrides.items() if value}
    return load_terminal_settings().model_copy(update=given)


def _trial(options: Options, settings: Settings, config: Config) -> Trial:
    model = connect_model(settings)
    if not carries_one_call(settings.max_budget_usd, model.price):
        raise UsageProblem(f"--case-budget-usd: ${settings.max_budget_usd:g} cannot carry one call of {model.id}")
    return Trial(
        settings=settings,
        model=model,
        config=config,
        reads_own_config=not options.config,
        instructions=(options.instructions or "").strip(),
    )


def _subjects(file: Path, settings: Settings, clones: Path, say: Callable[[str], None]) -> list[Subject]:
    """Every case, ready for review. If any line is bad, it names the bad lines and raises `UsageProblem`."""
    cases, mistakes = read_cases(file)
    repositories = Repositories(
        cases_folder=file.absolute().parent, clones=clones, ca_bundle=settings.ca_bundle, say=say
    )
    subjects: dict[str, Subject] = {}
    for line, case in cases.items():
        try:
            subject = repositories.prepare(line, case)
        except SourceError as error:
            mistakes[line] = str(error)
            continue
        if earlier := subjects.get(subject.key):
            mistakes[line] = f"the same change as line {earlier.line}: list all of its defects there"
        else:
            subjects[subject.key] = subject
    if mistakes:
        for line in sorted(mistakes)[:MOST_MISTAKES_SHOWN]:
            say(f"{file}, line {line}: {mistakes[line]}")
        raise UsageProblem(f"{counted(len(mistakes), 'bad line')}, so nothing was reviewed")
    return list(subjects.values())
