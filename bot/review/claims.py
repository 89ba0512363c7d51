"""The ids under which the verifier sees reports, and their batches. Both hold when a job is tried again."""

from collections.abc import Sequence
from typing import TypeVar

from pydantic import TypeAdapter

from bot.code.diff import digest
from bot.review.findings import lifecycle
from bot.review.findings.finding import Finding, worst_first
from bot.review.journal import Checkpoint, Journal
from bot.review.roles.give_verdict import Claim

BATCH = 8  # findings in one conversation
Item = TypeVar("Item")
_KEYS = TypeAdapter(list[list[str]])


def batches_of(items: Sequence[Item]) -> list[list[Item]]:
    return [list(items[start : start + BATCH]) for start in range(0, len(items), BATCH)]


def batches_of_claims(
    name: str, reports: Sequence[Finding], known: Sequence[Finding], journal: Journal
) -> dict[str, list[Claim]]:
    """The claims N1, N2 and so on, by the name of the conversation that judges them.

    A finder that goes on after a crash can report more than it had before. Its earlier reports keep their ids and
    conversations, or a stored verdict would go to the wrong one. The later reports get conversations of their own.
    """
    by_key = {_key_of(report): report for report in worst_first(reports)}
    checkpoint = Checkpoint(f"claims-{name}", _KEYS)
    batches = journal.recall(checkpoint) or []
    earlier = {key for batch in batches for key in batch}
    later = [key for key in by_key if key not in earlier]
    if later:
        batches += batches_of(later)
        journal.keep(checkpoint, batches)

    numbers = {key: number for number, key in enumerate((key for batch in batches for key in batch), 1)}
    conversations = {}
    for index, batch in enumerate(batches, 1):
        claims = [_claim(f"N{numbers[key]}", by_key[key], known) for key in batch if key in by_key]
        if claims:
            conversations[f"{name}-verify-{index}"] = claims
    return conversations


def _claim(id_: str, report: Finding, known: Sequence[Finding]) -> Claim:
    return Claim(id_, report, twins=lifecycle.possible_twins(report, known))


def _key_of(report: Finding) -> str:
    place = report.place
    return digest(report.id, place.path, place.side, place.lines, report.severity, report.risk)
