"""Hidden markers: how state travels inside a comment, and what is given up when it outgrows one."""

import base64
import binascii
import re
import zlib
from collections.abc import Iterator, Sequence

from pydantic import ValidationError

from bot.review.findings.finding import Finding, worst_first
from bot.review.planning.coverage import one_digest_a_file, one_digest_a_folder
from bot.review.state import Coverage, State

VERSION = 1
CHECKLIST_MARKER = "<!-- checkrein:checklist"
FINDINGS_MARKER = "<!-- checkrein:findings"
ANSWER_MARKER = "<!-- checkrein:answer"
MAX_PACKED = 40_000  # characters, of the 65,536 that a comment holds
MAX_UNPACKED = 2_000_000
LISTED = 50  # files or refuted findings of the last run
DROPPED_NOTE = "Some of the least severe open findings did not fit into this comment. The check run lists them."
_PAYLOAD = re.compile(r" v(\d{1,6}) (\S*)")


class NewerState(Exception):
    """Written by a later release, so it must be left alone."""


def pack(state: State, marker: str = CHECKLIST_MARKER) -> str:
    packed = base64.b64encode(zlib.compress(state.model_dump_json(exclude_defaults=True).encode(), 9))
    return f"{marker} v{VERSION} {packed.decode()} -->"


def unpack(body: str, marker: str = CHECKLIST_MARKER) -> State | None:
    """The state at the very start of a post, where no quoted text can stand. None if it is missing or garbled."""
    payload = _PAYLOAD.match(body, len(marker)) if body.startswith(marker) else None
    if not payload:
        return None
    if int(payload[1]) > VERSION:
        raise NewerState
    try:
        inflater = zlib.decompressobj()
        unpacked = inflater.decompress(base64.b64decode(payload[2], validate=True), MAX_UNPACKED)
        state = State.model_validate_json(unpacked) if inflater.eof else None
    except (binascii.Error, zlib.error, ValidationError, ValueError):
        return None
    if state:
        state.findings = list({finding.number: finding for finding in state.findings}.values())
        state.last_number = max([state.last_number, *(finding.number for finding in state.findings)])
    return state


def pack_findings(findings: Sequence[Finding], last_number: int = 0) -> str:
    """The marker that opens a thread or a review, from which a lost checklist is rebuilt."""
    kept = [finding.model_copy(update={"detail": "", "evidence": "", "suggestion": None}) for finding in findings]
    return pack(State(findings=kept, last_number=last_number), FINDINGS_MARKER)


def fitted(state: State) -> State:
    """A copy that fits a comment, with as little given up as possible. A dismissal is never dropped."""
    state = state.model_copy(deep=True)
    for _ in _shrink(state):
        if len(pack(state)) <= MAX_PACKED:
            break
    return state


def _shrink(state: State) -> Iterator[None]:
    for finding in filter(lambda finding: finding.announced, state.findings):
        finding.suggestion, finding.one_click, finding.anchor = None, False, None
        finding.detail = finding.detail[:600] if finding.status in ("open", "fixed") else ""
    if run := state.run:
        run.unreviewed, run.skipped, run.refuted = run.unreviewed[:LISTED], run.skipped[:LISTED], run.refuted[:LISTED]
    yield
    for finding in state.findings:
        finding.detail, finding.evidence, finding.suggestion = "", finding.evidence[:80], None
    if run:
        run.unreviewed, run.skipped, run.refuted = run.unreviewed[:10], run.skipped[:10], run.refuted[:5]
    yield
    state.coverage = one_digest_a_file(state.coverage)
    yield
    state.findings = [finding for finding in state.findings if finding.status != "fixed"]
    yield
    state.coverage = one_digest_a_folder(state.coverage)
    yield
    if len(pack(State(coverage=state.coverage))) > MAX_PACKED // 2:
        state.coverage = Coverage(head=state.coverage.head, base=state.coverage.base)
        yield
    for finding in filter(lambda finding: finding.status != "open", state.findings):
        finding.risk, finding.evidence = finding.risk[:40], ""
    yield
    while still_open := worst_first(finding for finding in state.findings if finding.status == "open"):
        dropped = still_open[-max(1, len(still_open) // 10) :]
        state.findings = [finding for finding in state.findings if all(finding is not other for other in dropped)]
        state.dropped = True
        if run and run.status == "complete":
            run.status = "partial"
        if run and DROPPED_NOTE not in run.notes:
            run.notes.append(DROPPED_NOTE)
        yield
    for finding in state.findings:
        finding.risk = ""
    yield
