"""The paid work of a review: finders over the parts, and the verifier over what they and earlier runs found."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from bot.agent import Event, Outcome
from bot.code.change import Change
from bot.code.diff import Hunk
from bot.concurrency import parallel_map
from bot.review.findings.finding import Finding, code_digest, worst_first
from bot.review.findings.tracking import could_affect, fix_was_reverted
from bot.review.planning.parts import Part
from bot.review.planning.schedule import PartResult, run_parts
from bot.review.planning.scope import Scope
from bot.review.reviewer import Reviewer
from bot.review.roles.finder import Finder
from bot.review.roles.verifier import BATCH, Claim, Verifier

Item = TypeVar("Item")


@dataclass(frozen=True)
class Investigation:
    reviewer: Reviewer
    change: Change
    scope: Scope
    finder: Finder
    verifier: Verifier

    def review_parts(self, parts: Sequence[Part], wants_summary: bool, kept_back_usd: float) -> list[PartResult]:
        """Each part's findings go to the verifier as soon as that part ends."""

        def review_part(part: Part, watch: Callable[[Event], None]) -> PartResult:
            summarises = wants_summary and part is parts[0]
            result, found = self.finder.review(part, len(parts), summarises, kept_back_usd, watch)
            upheld, refuted = self.verify(part.name, [finding for finding in found if self._is_wanted(finding)])
            closing_text = result.text if summarises else ""
            return PartResult(part, result.outcome, result.reason, result.turns, closing_text, upheld, refuted)

        return run_parts(self.reviewer, parts, kept_back_usd, review_part)

    def _is_wanted(self, finding: Finding) -> bool:
        is_nit = finding.severity == "low"
        return finding.is_at_least(self.reviewer.config.min_severity) and (
            not is_nit or self.scope.welcomes_nit_at(finding.place)
        )

    def verify(self, name: str, findings: Sequence[Finding]) -> tuple[list[Finding], list[Finding]]:
        """Those that stand, verified or not, and those that were refuted."""
        # The order is stable, so a resumed conversation's verdicts find their findings again.
        claims = [Claim(f"N{number}", finding) for number, finding in enumerate(worst_first(findings), 1)]
        answers = parallel_map(
            lambda each: self.verifier.check(f"{name}-verify-{each[0]}", each[1]), enumerate(_batched(claims), 1)
        )
        verdicts = {id_: verdict for _, batch in answers for id_, verdict in batch.items()}
        standing: list[Finding] = []
        refuted: list[Finding] = []
        for claim in claims:
            verdict = verdicts.get(claim.id)
            claim.finding.verified, claim.finding.evidence = bool(verdict), verdict.evidence if verdict else ""
            (refuted if verdict and not verdict.holds else standing).append(claim.finding)
        return standing, refuted

    def recheck(self, known: Sequence[Finding], everything: bool) -> None:
        """Looks again at the open findings that a push could affect, and at those whose fix it reverted."""
        is_due = bool(self.scope.hunks)
        pending = [
            f for f in known if f.status == "open" and (is_due or f.recheck_due) and f.upheld_at != self.change.head
        ]
        paths = {hunk.path for hunk in self.scope.hunks} | {finding.place.path for finding in pending}
        batches = []
        for commit, group in itertools.groupby(sorted(pending, key=lambda f: f.upheld_at), lambda f: f.upheld_at):
            pushed = self.change.pushed_since(commit, paths)
            affected = [
                f for f in group if pushed and (everything or f.recheck_due or could_affect(f, self.change, pushed))
            ]
            batches += [(batch, pushed) for batch in _batched(worst_first(affected))]
        reverted = [f for f in known if is_due and f.status == "fixed" and fix_was_reverted(f, self.change)]
        parallel_map(lambda each: self._recheck_batch(*each), batches)
        for finding in self.verify("reverted", [finding.model_copy() for finding in reverted])[0]:
            original = next(old for old in reverted if old.number == finding.number)
            original.reopen()
            original.verified, original.upheld_at = finding.verified, self.change.head

    def _recheck_batch(self, findings: Sequence[Finding], pushed: dict[str, list[Hunk]]) -> None:
        claims = [Claim(finding.id, finding) for finding in findings]
        result, verdicts = self.verifier.check(f"recheck-{findings[0].id}", claims, pushed)
        for finding in findings:
            verdict, place = verdicts.get(finding.id), finding.place
            finding.recheck_due = not verdict and result.outcome not in (Outcome.DONE, Outcome.REFUSED)
            if verdict and verdict.fix:
                finding.mark_fixed(verdict.fix, verdict.evidence)
            elif verdict:
                finding.verified, finding.upheld_at = True, self.change.head
                if place.edited and not place.gone:
                    lines = self.change.lines(place.blob)[place.line - 1 : place.end_line]
                    place.code, place.edited = code_digest(lines), False


def _batched(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    return (items[start : start + BATCH] for start in range(0, len(items), BATCH))
