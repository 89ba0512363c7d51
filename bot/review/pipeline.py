"""A whole review: change -> plan -> findings -> verdicts -> report."""

from collections.abc import Callable
from dataclasses import dataclass, field

from bot.code.change import Change, read_change
from bot.code.skipping import SkipRules
from bot.code.source import Source
from bot.review import report
from bot.review.config.keys import Config
from bot.review.config.rules import BaseFiles, read_base_files
from bot.review.context import Context
from bot.review.findings.finding import Finding, worst_first
from bot.review.findings.tracking import follow
from bot.review.investigation import Investigation
from bot.review.planning.costs import largest_affordable, verifiers_share
from bot.review.planning.coverage import coverage_after
from bot.review.planning.parts import Part, plan
from bot.review.planning.scope import Mode, Scope, scope_of
from bot.review.reviewer import Reviewer
from bot.review.roles.finder import Finder
from bot.review.roles.prompting import render
from bot.review.roles.verifier import Verifier
from bot.review.state import State
from bot.review.tools.reading import Reader


@dataclass(frozen=True)
class Assignment:
    source: Source
    base_tip: str  # the commit that rules come from
    context: Context = field(default_factory=Context)
    state: State = field(default_factory=State)
    mode: Mode = "new"


def review(assignment: Assignment, reviewer: Reviewer, before_spending: Callable[[], None] = lambda: None) -> State:
    """The state after this review; its `run` says how it went. Raises `SourceError` if the change cannot be read."""
    change, base_files = read(assignment, reviewer.config)
    scope = scope_of(change, assignment.state.coverage, assignment.mode)
    kept_back_usd = verifiers_share(reviewer.budget.usd, reviewer.model.price)
    parts = _stored_plan(scope, assignment.state, reviewer, kept_back_usd)
    if parts or any(finding.recheck_due or not finding.announced for finding in assignment.state.findings):
        before_spending()
    state = assignment.state.model_copy(deep=True)
    follow(state.findings, change)
    held_back = _take_held_back(state)

    reader = Reader(change)
    finder = Finder(
        reviewer,
        reader,
        base_files,
        scope,
        state.findings,
        briefing(assignment, change, base_files, state, reviewer.config),
    )
    work = Investigation(reviewer, change, scope, finder, Verifier(reviewer, reader, base_files))
    results = work.review_parts(parts, scope.outdates_summary or not state.summary, kept_back_usd)
    upheld, refuted = work.verify("held-back", held_back)
    work.recheck(state.findings, everything=assignment.mode != "new")

    report.add_findings(state, upheld + [finding for result in results for finding in result.upheld], change)
    state.coverage = coverage_after(state.coverage, change, scope, results)
    report.record_summary(state, results, reviewer)
    state.run = report.describe_run(
        change, results, refuted + [f for result in results for f in result.refuted], reviewer
    )
    report.carry_dropped(state, state.run, scope)
    return state


def read(assignment: Assignment, config: Config) -> tuple[Change, BaseFiles]:
    comparison = assignment.source.compare()
    base_files = read_base_files(assignment.source, assignment.base_tip, [file.path for file in comparison.files])
    return read_change(assignment.source, comparison, SkipRules(config.ignore, base_files.attributes)), base_files


def briefing(assignment: Assignment, change: Change, base_files: BaseFiles, state: State, config: Config) -> str:
    known = worst_first(finding for finding in state.findings if finding.status != "fixed" and not finding.place.gone)
    return render(
        "change", context=assignment.context, change=change, rules=base_files.general_rules(config), known=known
    )


def _take_held_back(state: State) -> list[Finding]:
    """What a superseded run found counts as new, unless the push changed its lines: those are reviewed anyway."""
    held_back = [finding for finding in state.findings if not finding.announced]
    state.findings = [finding for finding in state.findings if finding.announced]
    state.last_number = min([state.last_number, *(finding.number - 1 for finding in held_back)])
    state.last_number = max([state.last_number, *(finding.number for finding in state.findings)])
    for finding in held_back:
        finding.one_click = False  # it was checked against another version of the file
    return [finding for finding in held_back if not finding.place.edited and not finding.place.gone]


def _stored_plan(scope: Scope, state: State, reviewer: Reviewer, kept_back_usd: float) -> list[Part]:
    """A recovered job keeps its plan, since its stored conversations are about those parts."""
    stored = reviewer.journal.recall("plan")
    if stored is None:
        largest = largest_affordable(reviewer.budget.tightest(kept_back_usd).left, reviewer.model.price)
        parts = plan(scope.hunks, state.coverage, largest)
        reviewer.journal.keep(
            "plan", [{"name": p.name, "files": p.paths, "hunks": [h.fingerprint for h in p.hunks]} for p in parts]
        )
        return parts
    waiting = {hunk.fingerprint: hunk for hunk in scope.hunks}
    parts = [Part(each["name"], [waiting.pop(mark) for mark in each["hunks"] if mark in waiting]) for each in stored]
    unplanned = [Part(f"late-{part.name}", part.hunks) for part in plan(list(waiting.values()), state.coverage)]
    return [part for part in parts if part.hunks] + unplanned
