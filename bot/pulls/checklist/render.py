"""The checklist: written from the state alone, and read back for its ticks."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from bot.plural import counted
from bot.pulls import inert
from bot.pulls.checklist.markers import pack
from bot.review.findings.finding import Finding, Place, worst_first
from bot.review.state import Gap, Run, State

MAX_BODY_BYTES = 65_000  # GitHub's limits are 65,535 bytes or 65,536 characters
SECTION_BYTES = 4_000
_ITEM = re.compile(r"^\s{0,3}[-*+] \[([ xX])\] .* · (F\d+)\b", re.MULTILINE)
_REMARK = re.compile(r" · (F\d+) · (fixed|withdrawn|dismissed)\b")


def checklist(state: State, repo_url: str) -> str:
    """The comment for a state that `packing.fitted` has cut to size."""
    marker = pack(state)
    return f"{marker}\n{report(state, repo_url, MAX_BODY_BYTES - len(marker) - 1)}"


def ticks(body: str) -> dict[str, bool]:
    return {id_: box != " " for box, id_ in _ITEM.findall(body)}


def remarks(body: str) -> dict[str, str]:
    """`fixed`, `withdrawn` or `dismissed`, for each item that says so."""
    return dict(_REMARK.findall(body))


def left_out(state: State, shown: str, repo_url: str) -> str:
    """The open findings, and then the files and refuted findings, for which that report had no room."""
    listed, run = ticks(shown), state.run
    rows = [item(finding, repo_url) for finding in state.open_findings if finding.id not in listed]
    if run:
        names = [("Not reviewed", gap.path) for gap in run.unreviewed] + [("Skipped", gap.path) for gap in run.skipped]
        names += [("Set aside", f"{each.path}:{each.line}") for each in run.refuted]
        rows += [f"- {label}: {code}" for label, name in names if (code := inert.code(name)) not in shown]
    return "\n".join(_with_rest(within(rows, MAX_BODY_BYTES - 100), len(rows)))


def report(state: State, repo_url: str, room: int = MAX_BODY_BYTES, overflow: str = "see the check run") -> str:
    run, still_open = state.run, state.open_findings
    closed = worst_first(finding for finding in state.findings if finding.status != "open" and finding.announced)
    top = f"### Checkrein: {headline(state)}\n{inert.inline(state.summary)}".rstrip()
    notices = _notices(state)
    bottom = [*(_sections(run) if run else []), _footer(state)]
    frame = "\n\n".join([top, *notices, *bottom])
    if _bytes(frame) > room // 2 and run:  # findings come first
        bottom = [*_sections(run, room // 20), _footer(state)]
        frame = "\n\n".join([top, *notices, *bottom])
    items = within([item(finding, repo_url) for finding in still_open + closed], room - _bytes(frame) - 200)
    more = len(still_open) + len(closed) - len(items)
    blocks = [top, *notices, "\n".join(items), f"{more} more did not fit here: {overflow}." * bool(more), *bottom]
    return "\n\n".join(filter(None, blocks)).encode()[:room].decode(errors="ignore")


def headline(state: State) -> str:
    found = counted(len(state.open_findings), "open finding") if state.open_findings else "no open findings"
    if not state.run:
        return found if state.findings else "not reviewed yet"
    return found if state.run.status == "complete" else f"{found}, review {state.run.status}"


def item(finding: Finding, repo_url: str) -> str:
    remarks = [finding.id]
    if finding.status == "open":
        remarks += ["unverified"] * (not finding.verified)
    elif finding.fix:
        remarks.append(f"fixed in {finding.fix.commit[:7]}")
    else:
        remarks.append(finding.status + f": {inert.inline(finding.evidence, 160)}" * bool(finding.evidence))
    box = " " if finding.status == "open" else "x"
    said = f"({finding.severity}) {link(finding.place, repo_url)} : {inert.inline(finding.risk)}"
    return " · ".join([f"- [{box}] {said}", *remarks])


def link(place: Place, repo_url: str) -> str:
    lines = f"L{place.line}" + f"-L{place.end_line}" * (place.end_line > place.line)
    plain = "?plain=1" * place.path.endswith((".md", ".rst", ".adoc", ".csv", ".ipynb"))  # else GitHub renders it
    path = "/".join(part for part in (place.old_path or place.path).split("/") if part not in (".", ".."))
    return f"[{inert.label(str(place))}]({repo_url}/blob/{place.commit}/{quote(path, errors='replace')}{plain}#{lines})"


def within(rows: Iterable[str], room: int) -> list[str]:
    """The first rows that fit into so many bytes."""
    kept = []
    for row in rows:
        room -= _bytes(row) + 2
        if room < 0:
            break
        kept.append(row)
    return kept


def _bytes(text: str) -> int:
    return len(text.encode())


def _notices(state: State) -> list[str]:
    notices = list(state.run.notes) if state.run else []
    if state.paused:
        notices.append("Automatic reviews are paused until `/review resume`.")
    if state.run and state.accepted_head == state.run.head:
        notices.append(state.acceptance)
    return [f"> {inert.inline(notice)}" for notice in notices]


def _sections(run: Run, room: int = SECTION_BYTES) -> list[str]:
    sections = []
    if missing := max(len(run.unreviewed), run.files - run.files_reviewed):
        rows = _by_reason(run.unreviewed, missing, room)
        sections.append(f"**Not reviewed: {counted(missing, 'file')}.** `/review` goes on from here.\n\n{rows}")
    if run.refuted:
        refuted = [
            f"- {inert.code(f'{each.path}:{each.line}')} {inert.inline(each.risk)} "
            f"**Refuted:** {inert.inline(each.evidence)}"
            for each in run.refuted
        ]
        rows = "\n".join(_with_rest(within(refuted, room), len(refuted)))
        sections.append(_collapsed(f"Set aside {counted(len(refuted), 'finding')} after a second look", rows))
    if run.files_skipped:
        skipped = within((f"- {inert.code(gap.path)}: {inert.inline(gap.reason)}" for gap in run.skipped), room)
        rows = "\n".join(_with_rest(skipped, run.files_skipped))
        sections.append(_collapsed(f"Skipped {counted(run.files_skipped, 'file')}", rows))
    return sections


def _by_reason(gaps: Sequence[Gap], total: int, room: int) -> str:
    groups = defaultdict(list)
    for gap in gaps:
        groups[gap.reason].append(inert.code(gap.path))
    rows, named = [], 0
    for reason, paths in list(groups.items())[:10]:
        kept = within(paths, room // min(10, len(groups)))
        rows.append(f"- {', '.join(kept) or counted(len(paths), 'file')}: {inert.inline(f'{reason}.')}")
        named += len(kept)
    return "\n".join(rows + [f"- and {total - named} more"] * (total > named))


def _with_rest(rows: list[str], total: int) -> list[str]:
    return rows + [f"- and {total - len(rows)} more"] * (total > len(rows))


def _collapsed(summary: str, rows: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{rows}\n\n</details>"


def _footer(state: State) -> str:
    facts = []
    if run := state.run:
        facts += [
            f"{run.status.capitalize()} at {run.head[:7]}",
            f"{run.files_reviewed} of {counted(run.files, 'file')}",
        ]
        facts += [counted(run.turns, "turn"), f"${run.cost_usd:.2f} of ${run.budget_usd:.2f}"]
    if state.spent_usd >= (run.cost_usd if run else 0) + 0.005:
        facts.append(f"${state.spent_usd:.2f} on this pull request")
    if state.held_usd:
        facts.append(f"${state.held_usd:.2f} held for a review that has started")
    return f"<sub>{' · '.join([*facts, '`/review help`'])}</sub>"
