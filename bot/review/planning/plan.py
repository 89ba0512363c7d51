"""The plan of one run: what it reviews, and in which parts. Making it costs nothing."""

from dataclasses import dataclass

from pydantic import BaseModel, TypeAdapter

from bot.code.change import Change
from bot.review.assignment import Assignment
from bot.review.config.rules import BaseFiles
from bot.review.journal import Checkpoint
from bot.review.planning.costs import largest_affordable, verifiers_share
from bot.review.planning.parts import Part, split_into_parts
from bot.review.planning.scope import Scope
from bot.review.reviewer import Reviewer
from bot.review.state import Coverage

LEAST_FILES_FOR_A_GUIDE = 8


class StoredPart(BaseModel):
    name: str
    files: list[str]
    hunks: list[str]  # fingerprints


PARTS = Checkpoint("plan", TypeAdapter(list[StoredPart]))


@dataclass(frozen=True, kw_only=True)
class Plan:
    assignment: Assignment
    change: Change
    base_files: BaseFiles
    scope: Scope
    parts: list[Part]
    kept_back_usd: float  # of the budget, for the verifier

    @property
    def needs_the_model(self) -> bool:
        awaits_a_verdict = any(
            finding.recheck_due or finding.closing or not finding.announced
            for finding in self.assignment.state.findings
        )
        return bool(self.parts) or awaits_a_verdict

    @property
    def summarising_part(self) -> Part | None:
        """The part whose finder writes the summary, if a new one is wanted."""
        is_wanted = self.scope.outdates_summary or not self.assignment.state.summary
        return self.parts[0] if is_wanted and self.parts else None

    @property
    def is_large(self) -> bool:
        """Whether people need a guide to read the change."""
        return len(self.change.reviewable) >= LEAST_FILES_FOR_A_GUIDE

    @property
    def guiding_part(self) -> Part | None:
        """The part whose finder writes the reading order, if a new one is wanted."""
        is_wanted = self.is_large and (self.scope.outdates_summary or not self.assignment.state.guide)
        return self.parts[0] if is_wanted and self.parts else None


def parts_of(scope: Scope, coverage: Coverage, reviewer: Reviewer) -> list[Part]:
    """A job that is tried again keeps its parts, since its stored conversations are about those."""
    stored = reviewer.journal.recall(PARTS)
    if stored is not None:
        return _restored(stored, scope, coverage)
    price = reviewer.model.price
    usd_left = reviewer.budget.tightest(verifiers_share(reviewer.budget.usd, price)).left
    parts = split_into_parts(scope.hunks, coverage, largest_affordable(usd_left, price))
    reviewer.journal.keep(PARTS, [_stored(part) for part in parts])
    return parts


def _stored(part: Part) -> StoredPart:
    return StoredPart(name=part.name, files=part.paths, hunks=[hunk.fingerprint for hunk in part.hunks])


def _restored(stored: list[StoredPart], scope: Scope, coverage: Coverage) -> list[Part]:
    """After an upgrade or a new config, the scope can hold hunks that no stored part has. They get new parts."""
    unplanned = {hunk.fingerprint: hunk for hunk in scope.hunks}
    parts = []
    for part in stored:
        hunks = [unplanned.pop(fingerprint) for fingerprint in part.hunks if fingerprint in unplanned]
        if hunks:
            parts.append(Part(part.name, hunks))
    late = split_into_parts(list(unplanned.values()), coverage)
    return parts + [Part(f"late-{part.name}", part.hunks) for part in late]
