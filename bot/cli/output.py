"""A review's result as text or JSON."""

import json
import textwrap
from typing import Any

from bot.masking import printable
from bot.plural import counted
from bot.pulls.checklist.render import headline
from bot.review.findings.finding import Finding
from bot.review.state import Run, State


def public_status(run: Run) -> str:
    return "partial" if run.status in ("stopped", "superseded") else run.status


def as_text(state: State, run: Run) -> str:
    lines = [f"Checkrein: {headline(state)}", state.summary, *run.notes, ""]
    for finding in state.open_findings:
        remark = " · unverified" * (not finding.verified)
        lines.append(f"- [ ] ({finding.severity}) {_one(str(finding.place))} : {finding.risk} · {finding.id}{remark}")
        lines += [textwrap.indent(finding.detail, " " * 6)] * bool(finding.detail)
        lines += ["      Suggested:", textwrap.indent(finding.suggestion, " " * 8)] if finding.suggestion else []
    lines.append("")
    lines += [f"Set aside: {_one(each.path)}:{each.line} : {each.risk} ({each.evidence})" for each in run.refuted]
    lines += [f"Not reviewed: {_one(gap.path)}: {gap.reason}" for gap in run.unreviewed]
    lines += [f"Skipped: {_one(gap.path)}: {gap.reason}" for gap in run.skipped]
    lines.append(
        f"{run.status.capitalize()} · {run.files_reviewed} of {counted(run.files, 'file')} · "
        f"{counted(run.turns, 'turn')} · ${run.cost_usd:.2f} of ${run.budget_usd:.2f}"
    )
    kept = [line for line, before in zip(lines, ["", *lines], strict=False) if line or before]
    return printable("\n".join(kept))


def _one(path: str) -> str:
    return path.replace("\n", "\\n")


def as_json(state: State, run: Run) -> str:
    report = {
        "status": public_status(run),
        "summary": state.summary,
        "cost_usd": round(run.cost_usd, 6),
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
