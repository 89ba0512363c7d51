"""The second look: a fresh conversation that asks of each finding whether it holds at this head."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pydantic import BaseModel, Field

from bot.agent import Event, Result, Tool, ToolError, ToolOutput, ToolResult
from bot.code.diff import Hunk, Line, as_ranges, in_pieces, numbered, show
from bot.code.source import Side
from bot.masking import one_line
from bot.review.config.rules import BaseFiles
from bot.review.findings.finding import MAX_REASON, Finding, Fix, code_digest, squeezed
from bot.review.reviewer import Reviewer
from bot.review.roles.prompting import render
from bot.review.tools.grounding import Shown, locate, matches
from bot.review.tools.reading import LONGEST_LINE, Arguments, Reader

BATCH = 8
AROUND, LONGEST_EXCERPT = 10, 60  # lines
LARGEST_PUSH = 50_000  # bytes of diff
GIVE_VERDICT = "Record whether one finding holds. The result confirms it, or says what to correct."


class GiveVerdict(Arguments):
    id: str
    holds: bool
    evidence: str = Field(min_length=1, description="What in the code decides it, in one or two sentences.")
    path: str | None = Field(None, description="The file of the quote.")
    quote: str | None = Field(None, description="The code that makes the finding wrong. Needed if holds is false.")


class Verdict(BaseModel):
    holds: bool
    evidence: str
    proof: str = ""  # path and line of the quote
    fix: Fix | None = None


@dataclass(frozen=True)
class Claim:
    id: str
    finding: Finding
    objection: str = ""


@dataclass
class _Hearing:
    claims: Sequence[Claim]
    pushed: dict[str, list[Hunk]]  # not empty: the question is whether these hunks fixed the findings
    shown: Shown = field(default_factory=Shown)
    verdicts: dict[str, Verdict] = field(default_factory=dict)


@dataclass(frozen=True)
class Verifier:
    reviewer: Reviewer
    reader: Reader
    base_files: BaseFiles

    def check(
        self, name: str, claims: Sequence[Claim], pushed: Mapping[str, Sequence[Hunk]] | None = None
    ) -> tuple[Result, dict[str, Verdict]]:
        """One batch. A claim without a verdict is missing from the answer."""
        config, paths = self.reviewer.config, [claim.finding.place.path for claim in claims]
        hearing = _Hearing(claims, _fitting(pushed or {}, first=paths))
        for hunks in hearing.pushed.values():
            hearing.shown.add_hunks(hunks)

        def on_event(event: Event) -> None:
            if isinstance(event, ToolResult) and "verdict" in (event.note or {}):
                hearing.verdicts[event.note["id"]] = Verdict.model_validate(event.note["verdict"])

        task = render(
            "claims",
            claims=claims,
            rules=self.base_files.general_rules(config) + self.base_files.rules_for(paths, config),
            pushed={path: show(hunks) for path, hunks in hearing.pushed.items()},
            pushed_cut=_body_size(hearing.pushed) < _body_size(pushed or {}),
            excerpts=self._excerpts(hearing),
        )
        give = Tool("give_verdict", GIVE_VERDICT, GiveVerdict, lambda given: self._record(given, hearing), records=True)
        tools = [*self.reader.tools(config.allowed_tools), give]
        result = self.reviewer.converse(
            name,
            "verifier",
            [task],
            tools,
            hearing.shown,
            on_event,
            is_finished=lambda: len(hearing.verdicts) == len(claims),
        )
        return result, hearing.verdicts

    def _excerpts(self, hearing: _Hearing) -> dict[tuple[str, Side], str]:
        """The code around each finding, with the lines that the change added or removed marked."""
        wanted: defaultdict[tuple[str, Side], set[int]] = defaultdict(set)
        for place in (claim.finding.place for claim in hearing.claims if not claim.finding.place.gone):
            last = min(place.end_line + AROUND, place.line + LONGEST_EXCERPT)
            wanted[place.path, place.side].update(range(max(1, place.line - AROUND), last + 1))
        excerpts = {}
        for (path, side), numbers in wanted.items():
            try:
                _, _, lines = self.reader.open(path, side)
            except ToolError:
                continue
            ranges = as_ranges(n for n in numbers - hearing.shown.of(path, side) if n <= len(lines))
            hearing.shown.add(path, side, ranges)
            file = self.reader.change.files.get(path)
            diff = [line for hunk in (file.hunks if file else []) for line in hunk.lines if line.tag != " "]
            # Beside a push's diff, the change's own removed lines would pass for the push's.
            diff = [line for line in diff if line.tag == "+" or side == "base" or not hearing.pushed]
            blocks = [_excerpt(lines, range(first, last + 1), side, diff) for first, last in ranges]
            removed = (line.old for block in blocks for line in block if line.tag == "-")
            hearing.shown.add(path, "base", as_ranges(removed))
            if blocks:
                excerpts[path, side] = "\n@@\n".join("\n".join(map(_cut, block)) for block in blocks)
        return excerpts

    def _record(self, given: GiveVerdict, hearing: _Hearing) -> ToolOutput:
        ids = [claim.id for claim in hearing.claims]
        if given.id not in ids:
            raise ToolError(f"There is no finding {given.id}. The ids are {', '.join(ids)}.")
        verdict = Verdict(holds=given.holds, evidence=one_line(self.reviewer.mask(given.evidence), MAX_REASON))
        if not given.holds:
            if not (given.path and given.quote and given.quote.strip()):
                raise ToolError("Not recorded: holds=false needs path and quote. Without such code, the finding holds.")
            if hearing.pushed:
                verdict.fix = self._fix(self.reader.known_as(given.path, "head"), given.quote, hearing)
            else:
                verdict.proof = self._proof(given.path, given.quote, hearing.shown)
        return ToolOutput("Recorded.", {"id": given.id, "verdict": verdict.model_dump()})

    def _proof(self, path: str, quote: str, shown: Shown) -> str:
        sides: tuple[Side, ...] = ("head", "base")  # the old code can show that a defect was there before
        for side in sides:
            if shown.of(self.reader.known_as(path, side), side):
                known_as, _, lines, _ = self.reader.quotable(path, side)
                if span := locate(quote, lines, shown.of(known_as, side), near=1):
                    return f"{known_as}:{span[0]}"
        raise ToolError(
            f"Not recorded: the quote is not in the lines of {path} that you were shown. "
            "Read them first, and copy them exactly. Without such code, the finding holds."
        )

    def _fix(self, path: str, quote: str, hearing: _Hearing) -> Fix:
        change = self.reader.change
        lines = [line for hunk in hearing.pushed.get(path, []) for line in hunk.lines]
        sides = {
            "+": {line.new: line for line in lines if line.tag != "-"},
            "-": {line.old: line for line in lines if line.tag != "+"},
        }
        for tag, side in sides.items():
            for first, last in matches(quote, {number: line.text for number, line in side.items()}):
                quoted = (side[number] for number in range(first, last + 1))
                if changed := [line.text for line in quoted if line.tag == tag and squeezed(line.text)]:
                    code = code_digest([max(changed, key=len)])
                    now = self.reader.open(path, "head")[2] if change.entry(path) else []
                    times = sum(code_digest([line]) == code for line in now)
                    return Fix(commit=change.head, path=path, code=code, times=times)
        raise ToolError(
            "Not recorded: to call a finding fixed, quote a line that the diff in your task adds or removes, "
            "with that diff's path. If no such line fixed it, the finding holds."
        )


def _excerpt(lines: Sequence[str], numbers: range, side: Side, diff: Sequence[Line]) -> list[Line]:
    """These lines of one side, tagged as in the diff. The head's have the removed lines between them."""
    if side == "base":
        removed = {line.old for line in diff if line.tag == "-"}
        return [Line("-" if n in removed else " ", n, n, lines[n - 1]) for n in numbers]
    added = {line.new for line in diff if line.tag == "+"}
    gone = [line for line in diff if line.tag == "-" and line.new in numbers][:LONGEST_EXCERPT]
    kept = [Line("+" if n in added else " ", n, n, lines[n - 1]) for n in numbers]
    return sorted(gone + kept, key=lambda line: line.new)


def _cut(line: Line) -> str:
    mark = "[Cut. search shows any part.]" * (len(line.text) > LONGEST_LINE)
    return numbered(line._replace(text=line.text[:LONGEST_LINE])) + mark


def _body_size(hunks: Mapping[str, Sequence[Hunk]]) -> int:
    return sum(len(hunk.body) for each in hunks.values() for hunk in each)


def _fitting(pushed: Mapping[str, Sequence[Hunk]], first: Sequence[str]) -> dict[str, list[Hunk]]:
    kept: defaultdict[str, list[Hunk]] = defaultdict(list)
    room = LARGEST_PUSH
    for path in sorted(pushed, key=lambda path: path not in first):
        for hunk in in_pieces(pushed[path]):
            if hunk.size <= room or not kept:
                kept[path].append(hunk)
                room -= hunk.size
    return dict(kept)
