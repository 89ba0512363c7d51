"""The real review of one case, under the settings that are being tried."""

import threading
import time
from contextlib import closing
from dataclasses import dataclass
from importlib import resources
from typing import Literal

from pydantic import BaseModel

from bot import __version__
from bot.agent import Event, Model, Result, ToolResult
from bot.code.diff import digest
from bot.code.source import Side, SourceError
from bot.evaluation.repositories import Subject
from bot.evaluation.store import CaseJournal, Store
from bot.evaluation.total import TotalBudget
from bot.review.config.file import config_at
from bot.review.config.keys import Config
from bot.review.findings.finding import Finding, Severity
from bot.review.pipeline import Assignment, review
from bot.review.reviewer import Reviewer
from bot.settings import Settings

OUT_OF_MONEY = "the total budget cannot carry its next call; a higher --max-budget-usd goes on from here"
INTERRUPTED = "the evaluation was interrupted"


class Reported(BaseModel):
    path: str
    start_line: int
    last_line: int
    side: Side
    severity: Severity
    risk: str

    @classmethod
    def of(cls, finding: Finding) -> "Reported":
        place = finding.place
        return cls(
            path=place.old_path or place.path,
            start_line=place.line,
            last_line=place.end_line,
            side=place.side,
            severity=finding.severity,
            risk=finding.risk,
        )


class Reviewed(BaseModel):
    """A partial review hit a limit of its own, and is scored as it is. An unfinished one waits for a resume."""

    status: Literal["complete", "partial", "unfinished"]
    findings: list[Reported] = []
    removed: list[Reported] = []  # by the verifier
    notes: list[str] = []
    cost_usd: float = 0
    seconds: float = 0


@dataclass(frozen=True)
class Trial:
    settings: Settings
    model: Model
    config: Config
    reads_own_config: bool  # each repository's, laid over `config`
    instructions: str

    @property
    def key(self) -> str:
        """All that can change a review, so that no other trial reuses this one's results."""
        prompts = sorted(resources.files("bot.review.roles").joinpath("prompts").iterdir(), key=lambda file: file.name)
        chosen = {"provider", "anthropic_base_url", "effort", "max_turns", "max_budget_usd", "max_minutes"}
        return digest(
            __version__,
            self.model.id,
            self.settings.model_dump_json(include=chosen),
            self.config.model_dump_json(),
            str(self.reads_own_config),
            self.instructions,
            *(file.read_text("utf-8") for file in prompts if file.name.endswith(".md")),
        )

    def run(self, subject: Subject, store: Store, total: TotalBudget, interrupted: threading.Event) -> Reviewed:
        journal = CaseJournal(store, subject.key, total)
        if saved := journal.recall("result"):
            return Reviewed.model_validate(saved)
        seconds, started = journal.recall("seconds") or 0, time.monotonic()
        if total.ran_out or interrupted.is_set():
            reviewed = Reviewed(status="unfinished", notes=[OUT_OF_MONEY if total.ran_out else INTERRUPTED])
        else:
            try:
                reviewed = self._review(subject, _Watch(journal, interrupted))
            except SourceError as error:
                reviewed = Reviewed(status="unfinished", notes=[str(error)])
            journal.keep("seconds", seconds := seconds + time.monotonic() - started - journal.waited)
        reviewed.cost_usd, reviewed.seconds = journal.spent(), seconds
        if reviewed.status != "unfinished":
            journal.keep("result", reviewed.model_dump())
        return reviewed

    def _review(self, subject: Subject, watch: "_Watch") -> Reviewed:
        with closing(subject.source()) as source:
            own = config_at(source, subject.base, self.config) if self.reads_own_config else None
            config = own.config if own else self.config
            config = config.model_copy(update={"instructions": f"{config.instructions}\n\n{self.instructions}".strip()})
            control, mask = watch.journal.control, self.settings.masker()
            control.should_stop = watch.reason_to_pause
            reviewer = Reviewer(self.settings, config, self.model, mask, watch.journal, control, watch)
            state = review(Assignment(source, subject.base, subject.context()), reviewer)
            changed = {path for file in source.compare().files for path in (file.path, file.old_path)}
        run = state.run
        assert run
        if watch.paused_for or watch.fault:
            return Reviewed(status="unfinished", notes=[watch.paused_for or watch.fault])
        labelled = {defect.path for defect in subject.case.defects}
        notes = [*dict.fromkeys(_by_flag(gap.reason) for gap in run.unreviewed), *run.notes]
        notes += [f"{gap.path} is labelled, but skipped: {gap.reason}" for gap in run.skipped if gap.path in labelled]
        notes += [f"{path} is labelled, but not among the changed files" for path in sorted(labelled - changed)]
        return Reviewed(
            status="complete" if run.status == "complete" else "partial",
            findings=[Reported.of(finding) for finding in state.findings],
            removed=[watch.reported[each.path, each.line, each.risk] for each in run.refuted],
            notes=notes + (own.problems if own else []),
        )


def _by_flag(reason: str) -> str:
    """The flags win over these settings, so only they are sure to raise the limit."""
    return reason.replace("CHECKREIN_MAX_BUDGET_USD", "--case-budget-usd").replace("CHECKREIN_MAX_TURNS", "--max-turns")


class _Watch:
    """Follows one review, and pauses all of it at the first thing that is not the model's own doing.

    Going on would have the verifier weigh half of the findings, and a resume could not add the rest.
    """

    def __init__(self, journal: CaseJournal, interrupted: threading.Event) -> None:
        self.journal, self._interrupted = journal, interrupted
        self.fault = self.paused_for = ""
        self.reported: dict[tuple[str, int, str], Reported] = {}  # a run keeps only a refuted finding's first line

    def __call__(self, conversation: str, event: Event) -> None:
        if isinstance(event, ToolResult) and "finding" in (event.note or {}):
            finding = Finding.model_validate(event.note["finding"])
            self.reported[finding.place.path, finding.place.line, finding.risk] = Reported.of(finding)
        elif isinstance(event, Result) and event.outcome.is_fault and self.journal.past(conversation)[-1].fault:
            self.fault = event.reason  # a reply that made no sense is the model's own failure, and is scored

    def reason_to_pause(self) -> str:
        outside = OUT_OF_MONEY if self.journal.out_of_money else INTERRUPTED if self._interrupted.is_set() else ""
        self.paused_for = self.paused_for or self.fault or outside
        return self.paused_for
