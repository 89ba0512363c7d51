"""The checklist as people see it. It is written from the state alone."""

from collections import defaultdict
from dataclasses import dataclass
from urllib.parse import quote

from bot.plural import counted
from bot.pulls.checklist.markers import pack
from bot.pulls.posts import inert
from bot.pulls.posts.sizes import MAX_BODY_BYTES, bytes_of, within
from bot.review.findings.finding import Finding, Place, worst_first
from bot.review.state import Run, State, Step

SECTION_BYTES = 4_000
MOST_REASONS = 10
MOST_PATHS_OF_A_STEP = 8
LONGEST_EVIDENCE = 160  # characters, in an item
_RENDERED_BY_GITHUB = (".md", ".rst", ".adoc", ".csv", ".ipynb")


@dataclass(frozen=True)
class Checklist:
    marker: str  # the hidden state
    text: str

    @property
    def body(self) -> str:
        return f"{self.marker}\n{self.text}"


@dataclass(frozen=True)
class Report:
    text: str
    left_out: str  # the open findings, files and refuted findings for which the text had no room


@dataclass(frozen=True)
class _Section:
    text: str
    left_out: list[str]  # a row for each entry that it had no room for


def checklist(state: State, repo_url: str) -> Checklist:
    """The comment for a state that `fitting.fitted` has cut to size."""
    marker = pack(state)
    return Checklist(marker, report(state, repo_url, MAX_BODY_BYTES - len(marker) - 1).text)


def report(state: State, repo_url: str, room: int = MAX_BODY_BYTES, overflow: str = "see the check run") -> Report:
    """In at most `room` bytes. `overflow` tells the reader where to find the items that do not fit."""
    above = [f"### Checkrein: {headline(state)}\n{inert.inline(state.summary)}".rstrip(), *_notices(state)]
    sections = _sections(state, repo_url, SECTION_BYTES)
    if _size([*above, *_below(sections, state)]) > room // 2:  # findings come first
        sections = _sections(state, repo_url, room // 20)
    below = _below(sections, state)

    open_items = [item(finding, repo_url) for finding in state.open_findings]
    closed = worst_first(finding for finding in state.findings if finding.status != "open" and finding.announced)
    items = open_items + [item(finding, repo_url) for finding in closed]
    shown = within(items, room - _size([*above, *below]) - 200)
    middle = ["\n".join(shown)] if shown else []
    if len(shown) < len(items):
        middle.append(f"{len(items) - len(shown)} more did not fit here: {overflow}.")

    text = "\n\n".join([*above, *middle, *below]).encode()[:room].decode(errors="ignore")
    left_out = open_items[len(shown) :] + [row for section in sections for row in section.left_out]
    return Report(text, _listed(within(left_out, MAX_BODY_BYTES - 100), len(left_out)))


def headline(state: State) -> str:
    if state.run and state.run.status != "complete":
        return f"{open_count(state)}, review {state.run.status}"
    return open_count(state)


def open_count(state: State) -> str:
    if state.open_findings:
        return counted(len(state.open_findings), "open finding")
    return "no open findings" if state.run or state.findings else "not reviewed yet"


def item(finding: Finding, repo_url: str) -> str:
    box = " " if finding.status == "open" else "x"
    # GitHub shows no box before a bare parenthesis.
    line = f"- [{box}] \\({finding.severity}) {link(finding.place, repo_url)} : {inert.inline(finding.risk)}"
    remark = _remark(finding)
    return f"{line} · {finding.id} · {remark}" if remark else f"{line} · {finding.id}"


def _remark(finding: Finding) -> str:
    if finding.closing:
        return f"closed{_by(finding.closing.by)} after a push, and open until that is checked"
    if finding.status == "open":
        return "" if finding.verified else "unverified"
    if finding.fix:
        return f"fixed in {finding.fix.commit[:7]}"
    remark = f"{finding.status}{_by(finding.dismissed_by)}"
    if finding.evidence:
        remark += f": {inert.inline(finding.evidence, LONGEST_EVIDENCE)}"
    return remark


def _by(login: str | None) -> str:
    return f" by {inert.inline(login)}" if login else ""


def link(place: Place, repo_url: str) -> str:
    path = "/".join(part for part in (place.old_path or place.path).split("/") if part not in (".", ".."))
    url = f"{repo_url}/blob/{place.commit}/{quote(path, errors='replace')}"
    if place.path.endswith(_RENDERED_BY_GITHUB):
        url += "?plain=1"
    url += f"#L{place.line}"
    if place.end_line > place.line:
        url += f"-L{place.end_line}"
    return f"[{inert.label(str(place))}]({url})"


def dollars(usd: float, *, is_at_most: bool) -> str:
    return f"at most ${usd:.2f}" if is_at_most else f"${usd:.2f}"


def _size(blocks: list[str]) -> int:
    return bytes_of("\n\n".join(blocks))


def _notices(state: State) -> list[str]:
    notices = list(state.run.notes) if state.run else []
    if state.paused:
        notices.append("Automatic reviews are paused until `/review resume`.")
    if state.run and state.accepted_head == state.run.head:
        notices.append(state.acceptance)
    return [f"> {inert.inline(notice)}" for notice in notices]


def _below(sections: list[_Section], state: State) -> list[str]:
    return [*(section.text for section in sections), _footer(state)]


def _sections(state: State, repo_url: str, room: int) -> list[_Section]:
    """Each may take `room` bytes."""
    run = state.run
    sections = []
    if run and (run.unreviewed or run.files_reviewed < run.files):
        sections.append(_unreviewed(run, room))
    if state.pre_existing:
        sections.append(_pre_existing(state.pre_existing, repo_url, room))
    if state.guide:
        sections.append(_guide(state.guide, room))
    if run and run.refuted:
        sections.append(_refuted(run, room))
    if run and run.files_skipped:
        sections.append(_skipped(run, room))
    return sections


def _pre_existing(defects: list[Finding], repo_url: str, room: int) -> _Section:
    rows = [f"- \\({each.severity}) {link(each.place, repo_url)} : {inert.inline(each.risk)}" for each in defects]
    shown = within(rows, room)
    heading = "**There before this change, and not blocking it:**"
    return _Section(f"{heading}\n\n{_listed(shown, len(rows))}", rows[len(shown) :])


def _guide(steps: list[Step], room: int) -> _Section:
    rows = []
    for number, step in enumerate(steps, 1):
        paths = within(map(inert.code, step.paths[:MOST_PATHS_OF_A_STEP]), room // len(steps) // 2)
        if len(paths) < len(step.paths):
            paths.append(counted(len(step.paths) - len(paths), "more file" if paths else "file"))
        rows.append(f"{number}. {inert.inline(step.note)}  \n   {', '.join(paths)}")
    return _Section(_collapsed("Reading order for reviewers", "\n".join(within(rows, room))), [])


def _unreviewed(run: Run, room: int) -> _Section:
    paths_by_reason = defaultdict(list)
    for gap in run.unreviewed:
        paths_by_reason[gap.reason].append(inert.code(gap.path))
    reasons = list(paths_by_reason)[:MOST_REASONS]
    rows = []
    named: set[str] = set()
    for reason in reasons:
        paths = paths_by_reason[reason]
        shown = within(paths, room // len(reasons))
        rows.append(f"- {', '.join(shown) or counted(len(paths), 'file')}: {inert.inline(f'{reason}.')}")
        named.update(shown)
    total = max(len(run.unreviewed), run.files - run.files_reviewed)
    if len(named) < total:
        rows.append(f"- and {total - len(named)} more")

    heading = f"**Not reviewed: {counted(total, 'file')}.** `/review` goes on from here."
    unnamed = [path for paths in paths_by_reason.values() for path in paths if path not in named]
    return _Section("\n".join([heading, "", *rows]), [f"- Not reviewed: {path}" for path in unnamed])


def _refuted(run: Run, room: int) -> _Section:
    places = [inert.code(f"{each.path}:{each.line}") for each in run.refuted]
    rows = [
        f"- {place} {inert.inline(each.risk)} **Refuted:** {inert.inline(each.evidence)}"
        for place, each in zip(places, run.refuted, strict=True)
    ]
    shown = within(rows, room)
    text = _collapsed(f"Set aside {counted(len(rows), 'finding')} after a second look", _listed(shown, len(rows)))
    return _Section(text, [f"- Set aside: {place}" for place in places[len(shown) :]])


def _skipped(run: Run, room: int) -> _Section:
    shown = within((f"- {inert.code(gap.path)}: {inert.inline(gap.reason)}" for gap in run.skipped), room)
    text = _collapsed(f"Skipped {counted(run.files_skipped, 'file')}", _listed(shown, run.files_skipped))
    return _Section(text, [f"- Skipped: {inert.code(gap.path)}" for gap in run.skipped[len(shown) :]])


def _listed(rows: list[str], total: int) -> str:
    if len(rows) < total:
        rows = [*rows, f"- and {total - len(rows)} more"]
    return "\n".join(rows)


def _collapsed(summary: str, rows: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{rows}\n\n</details>"


def _footer(state: State) -> str:
    run = state.run
    facts = []
    if run:
        facts.append(f"{run.status.capitalize()} at {run.head[:7]}")
        facts.append(f"{run.files_reviewed} of {counted(run.files, 'file')}")
        facts.append(counted(run.turns, "turn"))
        facts.append(f"{dollars(run.cost_usd, is_at_most=run.cost_is_at_most)} of ${run.budget_usd:.2f}")
    spent_by_others = state.spent_usd - (run.cost_usd if run else 0)
    if spent_by_others >= 0.005:
        facts.append(f"{dollars(state.spent_usd, is_at_most=state.spent_is_at_most)} on this pull request")
    if state.held_usd:
        facts.append(f"${state.held_usd:.2f} held for a review that has started")
    facts.append("`/review help`")
    return f"<sub>{' · '.join(facts)}</sub>"
