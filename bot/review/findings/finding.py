"""A finding: where it stands, how bad it is, and what became of it."""

from collections.abc import Iterable, Sequence
from typing import Literal, get_args

from pydantic import Field

from bot.code.diff import digest, visible
from bot.code.source import Side
from bot.review.records import Digest, LineNumber, Record, RepoPath, Sha

Severity = Literal["critical", "high", "medium", "low"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)

MAX_RISK, MAX_DETAIL, MAX_SUGGESTION, MAX_REASON = 300, 3000, 6000, 500


class Place(Record):
    path: RepoPath
    side: Side = "head"
    old_path: RepoPath | None = None  # on the base side of a renamed file
    line: LineNumber
    end_line: LineNumber
    commit: Sha  # where the line numbers hold
    blob: Sha
    code: Digest  # of the quoted lines as last upheld; the text itself is not kept, since it may be a secret
    edited: bool = False  # the lines no longer read as they did then
    gone: bool = False  # the lines are deleted; the rest says where they last stood

    def overlaps(self, other: "Place") -> bool:
        same_file = (self.path, self.side) == (other.path, other.side) and not (self.gone or other.gone)
        return same_file and self.line <= other.end_line and other.line <= self.end_line

    @property
    def lines(self) -> str:
        return f"lines {self.line}-{self.end_line}" if self.line < self.end_line else f"line {self.line}"

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


class Fix(Record):
    commit: Sha
    path: RepoPath
    code: Digest  # of the one changed line that proved it
    times: int = Field(ge=0)  # how often that line stood in the file then; 0 if removing it was the fix


class Finding(Record):
    number: int = Field(0, ge=0, le=1_000_000)  # 0 until it has passed the verifier
    severity: Severity
    risk: str = Field(max_length=MAX_RISK)
    detail: str = Field("", max_length=MAX_DETAIL)
    place: Place
    status: Literal["open", "fixed", "dismissed", "withdrawn"] = "open"
    verified: bool = False
    evidence: str = Field("", max_length=MAX_REASON)  # the verifier's, or a person's reason for dismissing it
    upheld_at: Sha
    recheck_due: bool = False
    fix: Fix | None = None
    announced: bool = False  # a superseded run holds its findings back for the next
    thread_resolved: bool = False  # as last seen, so that only a change counts
    last_command: int = Field(0, ge=0)  # the id of the newest reply in its thread that dismissed it
    suggestion: str | None = Field(None, max_length=MAX_SUGGESTION)
    one_click: bool = False
    anchor: tuple[LineNumber, LineNumber] | None = None  # the first and last line of its inline comment

    @property
    def id(self) -> str:
        return f"F{self.number}"

    def is_at_least(self, severity: Severity | None) -> bool:
        return severity is not None and SEVERITIES.index(self.severity) <= SEVERITIES.index(severity)

    def repeats(self, known: "Finding") -> bool:
        return known.status != "fixed" and self.place.overlaps(known.place) and known.is_at_least(self.severity)

    def close(self, status: Literal["dismissed", "withdrawn"], reason: str = "") -> None:
        self.status, self.evidence, self.fix = status, reason[:MAX_REASON], None

    def mark_fixed(self, fix: Fix, evidence: str) -> None:
        self.status, self.evidence, self.fix = "fixed", evidence, fix

    def reopen(self) -> None:
        self.status, self.evidence, self.fix = "open", "", None


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda f: (SEVERITIES.index(f.severity), f.place.path, f.place.line, f.number))


def squeezed(line: str) -> str:
    """A line without the differences in white space that nobody means."""
    return " ".join(visible(line).removeprefix("\ufeff").split())


def code_digest(lines: Sequence[str]) -> str:
    return digest(*map(squeezed, lines))
