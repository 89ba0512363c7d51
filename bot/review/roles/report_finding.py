"""The finder's own tool. It records a defect only at code that the finder was shown."""

import logging
from collections.abc import Sequence
from typing import Annotated

from pydantic import BeforeValidator, Field

from bot.agent import Event, Tool, ToolError, ToolOutput, ToolResult
from bot.code.source import Side
from bot.masking import one_line, printable
from bot.review.findings import lifecycle
from bot.review.findings.finding import MAX_DETAIL, MAX_RISK, MAX_SUGGESTION, Finding, Place, Severity, code_digest
from bot.review.findings.suggestions import is_one_click
from bot.review.secrets import SecretKeeper
from bot.review.tools.grounding import Shown, locate
from bot.review.tools.reading import Arguments, Reader

DESCRIPTION = (
    "Record one defect, as soon as you have confirmed it. The quote is checked against the file, "
    "and the result says where the finding was recorded or what to correct."
)
OVERLAPS = " It shares a line with another of your findings. Both are posted, as separate defects."
log = logging.getLogger(__name__)


class ReportFinding(Arguments):
    path: str
    line: int = Field(description="Where the quote starts.")
    severity: Annotated[Severity, BeforeValidator(lambda value: str(value).lower())]
    risk: str = Field(
        min_length=1, description="What goes wrong and when, in at most 25 words that make sense alone in a list."
    )
    quote: str = Field(description="The faulty line, or the few that have to change, whole and without numbers.")
    end_line: int | None = Field(None, description="Where the quote ends.")
    side: Side | None = Field(None, description="base, to quote removed lines. Default: head.")
    detail: str | None = Field(
        None, description="The input or sequence that fails, what then happens, and the remedy. Plain text and `code`."
    )
    suggestion: str | None = Field(
        None, description="Code that replaces exactly the quoted lines, indented as in the file. Only a complete fix."
    )


def finding_in(event: Event) -> Finding | None:
    """The finding that this event records. A resumed conversation yields the same events, and runs no tool again."""
    if isinstance(event, ToolResult) and event.note and "finding" in event.note:
        return Finding.model_validate(event.note["finding"])
    return None


def loss_in(event: Event) -> str | None:
    """Why a finding was lost, if this event tells of one."""
    if isinstance(event, ToolResult) and event.note and "lost" in event.note:
        return f"a finding could not be recorded ({event.note['lost']}); Checkrein's log has the details"
    return None


class FindingRecorder:
    """One for each conversation."""

    def __init__(self, reader: Reader, shown: Shown, known: Sequence[Finding], mask: SecretKeeper) -> None:
        self._reader = reader
        self._shown = shown
        self._known = known
        self._mask = mask
        self._recorded: list[Finding] = []

    @property
    def tool(self) -> Tool:
        return Tool("report_finding", DESCRIPTION, ReportFinding, self._try_to_record, records=True)

    def _try_to_record(self, given: ReportFinding) -> ToolOutput:
        try:
            return self._record(given)
        except ToolError:
            raise
        except Exception as error:  # a tool's edge; the model could do nothing about it, and would go on without
            log.exception("a finding could not be recorded")
            return ToolOutput("Not recorded: the tool itself failed. Go on.", {"lost": type(error).__name__})

    def _record(self, given: ReportFinding) -> ToolOutput:
        place, whole_file = self._place_of(given)
        self._mask.look_through_quote(given.quote, f"{given.risk} {given.detail}")
        finding = Finding(
            severity=given.severity,
            risk=one_line(self._mask(given.risk), MAX_RISK),
            detail=_clipped(printable(self._mask(given.detail or "")).strip(), MAX_DETAIL),
            place=place,
            upheld_at=self._reader.change.head,
        )
        for known in self._known:
            if lifecycle.repeats(finding, known):
                return ToolOutput(f"Not recorded: {known.id} ({known.status}) already covers these lines. Go on.")
        finding = self._with_suggestion(finding, given, whole_file)
        self._recorded.append(finding)

        text = f"Recorded at {place}."
        if any(place.overlaps(other.place) for other in self._recorded if other is not finding):
            text += OVERLAPS
        return ToolOutput(text, {"finding": finding.model_dump(exclude_defaults=True)})

    def _place_of(self, given: ReportFinding) -> tuple[Place, list[str] | None]:
        """Where the quote stands, and that file's lines if they are exactly as it is stored. Raises `ToolError`."""
        change = self._reader.change
        is_at_head = change.entry(self._reader.known_as(given.path, "head")) is not None
        side = given.side or ("head" if is_at_head else "base")
        path, entry, lines, is_verbatim = self._reader.quotable(given.path, side)
        span = locate(given.quote, lines, self._shown.of(path, side), given.line)
        if not span:
            raise ToolError(
                f"Not recorded: the quote is not in the lines of {path} that you were shown. Copy whole, "
                "consecutive lines exactly, without numbers or diff signs. Read them first if you have not. "
                'Removed lines need side="base".'
            )
        first, last = span
        file = change.files.get(path)
        place = Place(
            path=path,
            side=side,
            old_path=file.old_path if side == "base" and file and file.status == "renamed" else None,
            line=first,
            end_line=last,
            commit=change.head if side == "head" else change.base,
            blob=entry.blob,
            code=code_digest(lines[first - 1 : last]),
        )
        return place, lines if is_verbatim else None

    def _with_suggestion(self, finding: Finding, given: ReportFinding, whole_file: list[str] | None) -> Finding:
        if not given.suggestion or not given.suggestion.strip():  # a blank one means none more often than "delete"
            return finding
        typed = given.suggestion.replace("\r\n", "\n").removesuffix("\n")
        safe = printable(self._mask(typed))
        if len(safe) > MAX_SUGGESTION:
            return finding
        place = finding.place
        is_for_the_quoted_lines = given.end_line is None or given.end_line - given.line + 1 == place.length
        if safe != typed or not is_for_the_quoted_lines or whole_file is None or place.side == "base":
            return finding.replace(suggestion=safe)
        one_click = is_one_click(
            place.path, whole_file, (place.line, place.end_line), quote=given.quote, suggestion=typed
        )
        return finding.replace(suggestion=safe, one_click=one_click)


def _clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
