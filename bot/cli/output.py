"""A review's result as text or JSON."""

import json
import textwrap
from typing import Any

from bot.masking import printable
from bot.plural import counted
from bot.pulls import gate
from bot.pulls.checklist.render import dollars, headline
from bot.review.findings.finding import Finding
from bot.review.state import Run, State


def as_text(state: State, run: Run) -> str:
    heading = [f"Checkrein: {headline(state)}"]
    findings = [line for finding in state.open_findings for line in _lines_of(finding)]
    rest = [f"Set aside: {_one_line(each.path)}:{each.line} : {each.risk} ({each.evidence})" for each in run.refuted]
    rest += [f"Not reviewed: {_one_line(gap.path)}: {gap.reason}" for gap in run.unreviewed]
    rest += [f"Skipped: {_one_line(gap.path)}: {gap.reason}" for gap in run.skipped]
    cost = dollars(run.cost_usd, is_at_most=run.cost_is_at_most)
    rest.append(
        f"{run.status.capitalize()} · {run.files_reviewed} of {counted(run.files, 'file')} · "
        f"{counted(run.turns, 'turn')} · {cost} of ${run.budget_usd:.2f}"
    )
    paragraphs = [[*heading, state.summary, *run.notes]] if state.summary else [heading, run.notes]
    paragraphs += [findings, rest]
    return printable("\n\n".join("\n".join(lines) for lines in paragraphs if lines))


def _lines_of(finding: Finding) -> list[str]:
    item = f"- [ ] ({finding.severity}) {_one_line(str(finding.place))} : {finding.risk} · {finding.id}"
    lines = [item if finding.verified else f"{item} · unverified"]
    if finding.detail:
        lines.append(textwrap.indent(finding.detail, " " * 6))
    if finding.suggestion:
        lines += ["      Suggested:", textwrap.indent(finding.suggestion, " " * 8)]
    return lines


def _one_line(path: str) -> str:
    return path.replace("\n", "\\n")


def as_json(state: State, run: Run) -> str:
    report = {
        "status": gate.public_status(run.status),
        "summary": state.summary,
        "cost_usd": round(run.cost_usd, 6),
        "cost_is_at_most": run.cost_is_at_most,
        "budget_usd": run.budget_usd,
        "turns": run.turns,
        "findings": [_finding(finding) for finding in state.open_findings],
        "refuted": [each.model_dump() for each in run.refuted],
        "unreviewed": [gap.path for gap in run.unreviewed],
        "unreviewed_because": {gap.path: gap.reason for gap in run.unreviewed},
        "skipped": {gap.path: gap.reason for gap in run.skipped},
        "notes": run.notes,
    }
    return json.dumps(report, indent=2)


def _finding(finding: Finding) -> dict[str, Any]:
    place = finding.place.model_dump(include={"path", "line", "end_line", "side"})
    return {
        "id": finding.id,
        **place,
        **finding.model_dump(include={"severity", "risk", "detail", "suggestion", "verified"}),
    }
