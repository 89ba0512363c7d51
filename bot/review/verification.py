"""Which findings go to the verifier, and in which batches: new reports, and older findings that a push may affect."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from bot.agent import Outcome
from bot.concurrency import parallel_map
from bot.review.findings import lifecycle
from bot.review.findings.finding import Finding, Verdict, worst_first
from bot.review.findings.impact import could_affect, fix_was_reverted
from bot.review.planning.plan import Plan
from bot.review.roles.verifier import Claim, Pushed, Verifier
from bot.review.state import State

BATCH = 8  # findings in one conversation
Item = TypeVar("Item")


@dataclass(frozen=True)
class Verified:
    upheld: list[Finding]  # or left without a verdict
    refuted: list[Finding]


@dataclass(frozen=True)
class _Recheck:
    findings: Sequence[Finding]
    pushed: Pushed  # since they were last upheld


def verify_reports(name: str, reports: Sequence[Finding], verifier: Verifier) -> Verified:
    claims = _claims(reports)
    verdicts = _verdicts(name, claims, verifier)
    verified = Verified(upheld=[], refuted=[])
    for claim in claims:
        verdict = verdicts.get(claim.id)
        report = lifecycle.after_first_verdict(claim.finding, verdict)
        if verdict and not verdict.holds:
            verified.refuted.append(report)
        else:
            verified.upheld.append(report)
    return verified


def recheck_open(state: State, plan: Plan, verifier: Verifier) -> State:
    """Asks of each open finding that a push could affect whether the push fixed it."""
    for findings in parallel_map(lambda recheck: _rechecked(recheck, plan, verifier), _rechecks(state, plan)):
        state = state.with_findings(findings)
    return state


def recheck_fixed(state: State, plan: Plan, verifier: Verifier) -> State:
    """Asks of each fixed finding whose fix a push took back whether it holds again."""
    if not plan.scope.hunks:
        return state
    change = plan.change
    claims = _claims([finding for finding in state.findings if fix_was_reverted(finding, change)])
    verdicts = _verdicts("reverted", claims, verifier)
    return state.with_findings(
        lifecycle.after_revert(claim.finding, verdicts.get(claim.id), change.head) for claim in claims
    )


def _claims(findings: Sequence[Finding]) -> list[Claim]:
    """The order is stable, so a resumed conversation's verdicts find their findings again."""
    return [Claim(f"N{number}", finding) for number, finding in enumerate(worst_first(findings), 1)]


def _verdicts(name: str, claims: Sequence[Claim], verifier: Verifier) -> Mapping[str, Verdict]:
    batches = {f"{name}-verify-{number}": batch for number, batch in enumerate(_batches(claims), 1)}
    verdicts: dict[str, Verdict] = {}
    for rulings in parallel_map(lambda conversation: verifier.check(conversation, batches[conversation]), batches):
        verdicts |= rulings.verdicts
    return verdicts


def _rechecks(state: State, plan: Plan) -> list[_Recheck]:
    change = plan.change
    has_new_work = bool(plan.scope.hunks)
    was_asked_for = plan.assignment.mode != "new"
    waiting = [
        finding
        for finding in state.findings
        if finding.status == "open" and finding.upheld_at != change.head and (has_new_work or finding.recheck_due)
    ]
    waiting.sort(key=lambda finding: finding.upheld_at)
    paths = {hunk.path for hunk in plan.scope.hunks} | {finding.place.path for finding in waiting}

    rechecks = []
    for commit, findings in itertools.groupby(waiting, lambda finding: finding.upheld_at):
        pushed = change.pushed_since(commit, paths)
        if not pushed:
            continue
        affected = [
            finding
            for finding in findings
            if was_asked_for or finding.recheck_due or could_affect(finding, change, pushed)
        ]
        rechecks += [_Recheck(batch, pushed) for batch in _batches(worst_first(affected))]
    return rechecks


def _rechecked(recheck: _Recheck, plan: Plan, verifier: Verifier) -> list[Finding]:
    claims = [Claim(finding.id, finding) for finding in recheck.findings]
    rulings = verifier.check(f"recheck-{claims[0].id}", claims, recheck.pushed)
    was_cut_short = rulings.result.outcome not in (Outcome.DONE, Outcome.REFUSED)
    findings = []
    for finding in recheck.findings:
        if verdict := rulings.verdicts.get(finding.id):
            findings.append(lifecycle.after_push(finding, verdict, plan.change))
        else:
            findings.append(lifecycle.without_verdict(finding, was_cut_short=was_cut_short))
    return findings


def _batches(items: Sequence[Item]) -> list[Sequence[Item]]:
    return [items[start : start + BATCH] for start in range(0, len(items), BATCH)]
