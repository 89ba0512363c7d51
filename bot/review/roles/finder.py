"""The conversation that reviews one part, and the tool with which it records findings."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from bot.agent import Event, Result, Tool, ToolError, ToolOutput, ToolResult
from bot.code.diff import as_ranges, show
from bot.code.source import Side
from bot.masking import one_line, printable
from bot.review.config.rules import BaseFiles
from bot.review.findings.finding import MAX_DETAIL, MAX_RISK, MAX_SUGGESTION, Finding, Place, Severity, code_digest
from bot.review.findings.suggestions import is_one_click
from bot.review.planning.parts import Part
from bot.review.planning.scope import Scope
from bot.review.reviewer import Reviewer
from bot.review.roles.prompting import render
from bot.review.tools.grounding import Shown, locate
from bot.review.tools.reading import Arguments, Reader

REPORT_FINDING = (
    "Record one defect, as soon as you have confirmed it. The quote is checked against the file, "
    "and the result says where the finding was recorded or what to correct."
)
OVERLAPS = (
    " It shares a line with another of your findings, and only the more severe of the two is posted. "
    "If they are separate defects, report this one again at a line of its own."
)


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


@dataclass(frozen=True)
class Finder:
    reviewer: Reviewer
    reader: Reader
    base_files: BaseFiles
    scope: Scope
    known: Sequence[Finding]
    briefing: str  # the same for every part, and so read from the cache

    def review(
        self, part: Part, parts: int, summarises: bool, kept_back_usd: float, watch: Callable[[Event], None]
    ) -> tuple[Result, list[Finding]]:
        shown, found, recorded = Shown(), [], list[Finding]()
        shown.add_hunks(part.hunks)

        def on_event(event: Event) -> None:
            if isinstance(event, ToolResult) and "finding" in (event.note or {}):
                found.append(Finding.model_validate(event.note["finding"]))
            watch(event)

        config = self.reviewer.config
        record = partial(self._record, shown, recorded)
        report = Tool("report_finding", REPORT_FINDING, ReportFinding, record, records=True)
        rules = self.base_files.rules_for(part.paths, config)
        task = render(
            "part", files=self._files(part), rules=rules, scope=self.scope, parts=parts, summarises=summarises
        )
        tools = [*self.reader.tools(config.allowed_tools), report]
        result = self.reviewer.converse(
            part.name, "finder", [self.briefing, task], tools, shown, on_event, kept_back_usd
        )
        return result, found

    def _files(self, part: Part) -> list[dict[str, Any]]:
        files = []
        for path, group in itertools.groupby(part.hunks, lambda hunk: hunk.path):
            hunks, file = list(group), self.reader.change.files.get(path)
            own = [hunk for hunk in hunks if not hunk.taken_back]
            new = self.scope.new_lines.get(path, set()) & {number for hunk in own for number in hunk.new_lines}
            files.append(
                {
                    "path": path,
                    "description": file.description if file and own else "",
                    "excerpt": file and len(own) < len(file.hunks),
                    "diff": show(own),
                    "new_lines": ", ".join(f"{a}-{b}" if a < b else str(a) for a, b in as_ranges(new)),
                    "taken_back": show([hunk for hunk in hunks if hunk.taken_back]),
                }
            )
        return files

    def _record(self, shown: Shown, recorded: list[Finding], given: ReportFinding) -> ToolOutput:
        change, mask = self.reader.change, self.reviewer.mask
        side = given.side or ("head" if change.entry(self.reader.known_as(given.path, "head")) else "base")
        path, entry, lines, is_whole = self.reader.quotable(given.path, side)
        span = locate(given.quote, lines, shown.of(path, side), given.line)
        if not span:
            raise ToolError(
                f"Not recorded: the quote is not in the lines of {path} that you were shown. Copy whole, "
                "consecutive lines exactly, without numbers or diff signs. Read them first if you have not. "
                'Removed lines need side="base".'
            )
        first, last = span
        commit = change.head if side == "head" else change.base
        code = code_digest(lines[first - 1 : last])
        finding = Finding(
            severity=given.severity,
            risk=one_line(mask(given.risk), MAX_RISK),
            detail=_clipped(printable(mask(given.detail or "")).strip(), MAX_DETAIL),
            place=Place(path=path, side=side, line=first, end_line=last, commit=commit, blob=entry.blob, code=code),
            upheld_at=change.head,
        )
        if side == "base" and path in change.files and change.files[path].status == "renamed":
            finding.place.old_path = change.files[path].old_path
        # An edited finding may turn out to be fixed, and then this one is news.
        if twin := next((old for old in self.known if finding.repeats(old) and not old.place.edited), None):
            return ToolOutput(f"Not recorded: {twin.id} ({twin.status}) already covers these lines. Go on.")
        if given.suggestion and given.suggestion.strip():  # a blank one means none more often than "delete this"
            typed = given.suggestion.replace("\r\n", "\n").removesuffix("\n")
            safe = printable(mask(typed))
            finding.suggestion = safe if len(safe) <= MAX_SUGGESTION else None
            same_span = given.end_line is None or given.end_line - given.line == last - first
            is_as_meant = finding.suggestion == typed and same_span and is_whole
            finding.one_click = side == "head" and is_as_meant and is_one_click(path, lines, *span, given.quote, typed)
        recorded.append(finding)
        overlaps = any(finding.place.overlaps(other.place) for other in recorded if other is not finding)
        note = {"finding": finding.model_dump(exclude_defaults=True)}
        return ToolOutput(f"Recorded at {finding.place}.{OVERLAPS * overlaps}", note)


def _clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
