"""An evaluation's result as JSON, and as text that is made from it."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from bot.evaluation.cases import Defect
from bot.evaluation.repositories import Subject
from bot.evaluation.scoring import CONFIDENCE, Rate, f1, is_at, match, share
from bot.evaluation.total import TotalBudget
from bot.evaluation.trial import Reported, Reviewed, Trial
from bot.masking import one_line
from bot.plural import counted

Json = dict[str, Any]
CAVEAT = (
    "A match by location is only a proxy: a finding on the right lines may be about something else, "
    "and an unlabelled finding may still be true."
)


def report(trial: Trial, results: Sequence[tuple[Subject, Reviewed]], total: TotalBudget, tolerance: int) -> Json:
    cases = [_case(subject, reviewed, tolerance) for subject, reviewed in results]
    scored = [case for case in cases if case["status"] != "unfinished"]
    clean = [case for case in scored if not case["defects"]]
    defects, findings, removed = (
        [each for case in scored for each in case[key]] for key in ("defects", "findings", "removed")
    )
    matched, wrongly = sum(each["found"] for each in defects), sum(each["at_a_defect"] for each in removed)
    return {
        "status": "complete" if all(case["status"] == "complete" for case in cases) else "partial",
        "model": trial.model.id,
        "effort": trial.settings.effort,
        "tolerance": tolerance,
        "confidence": CONFIDENCE,
        "counts": {
            "cases": len(cases),
            "scored": len(scored),
            "defects": len(defects),
            "findings": len(findings),
            "matched": matched,
        },
        "recall": _rate(share(matched, len(defects))),
        "precision": _rate(share(matched, len(findings))),
        "f1": _rate(f1(matched, len(findings), len(defects))),
        "clean": {
            "cases": len(clean),
            "with_findings": sum(bool(case["findings"]) for case in clean),
            "findings": sum(len(case["findings"]) for case in clean),
        },
        "verifier": {"removed_rightly": len(removed) - wrongly, "removed_wrongly": wrongly},
        "cost_usd": round(total.spent, 6),
        "budget_usd": total.usd,
        "cases": cases,
        "caveat": CAVEAT,
    }


def _case(subject: Subject, reviewed: Reviewed, tolerance: int) -> Json:
    defects = subject.case.defects
    pairs = match(reviewed.findings, defects, tolerance)
    return {
        "line": subject.line,
        "repo": subject.case.repo,
        "base": subject.base,
        "head": subject.head,
        "status": reviewed.status,
        "cost_usd": round(reviewed.cost_usd, 6),
        "seconds": round(reviewed.seconds, 1),
        "defects": [_place(each) | {"found": index in pairs} for index, each in enumerate(defects)],
        "findings": [_said(each) | {"matched": i in pairs.values()} for i, each in enumerate(reviewed.findings)],
        "removed": [
            _said(each) | {"at_a_defect": any(is_at(each, defect, tolerance) for defect in defects)}
            for each in reviewed.removed
        ],
        "notes": reviewed.notes,
    }


def _place(at: Defect | Reported) -> Json:
    return {"path": at.path, "start_line": at.start_line, "end_line": at.last_line, "side": at.side}


def _said(finding: Reported) -> Json:
    return _place(finding) | {"severity": finding.severity, "risk": finding.risk}


def _rate(rate: Rate | None) -> Json | None:
    return {name: round(value, 4) for name, value in asdict(rate).items()} if rate else None


def as_text(result: Json) -> str:
    counts, clean, verifier = result["counts"], result["clean"], result["verifier"]
    lines = ["Line  Head      Status      Found  Unmatched  Dollars  Seconds  Repository"]
    lines += [line for case in result["cases"] for line in _case_lines(case)]
    lines += [
        "",
        f"{result['model']}, effort {result['effort']}: {counts['scored']} of {counted(counts['cases'], 'case')} "
        f"scored, ${result['cost_usd']:.2f} of ${result['budget_usd']:.2f} spent",
        f"Recall     {_percent(result['recall'])}  {counts['matched']} of {counted(counts['defects'], 'defect')}",
        f"Precision  {_percent(result['precision'])}  {counts['matched']} of {counted(counts['findings'], 'finding')}",
        f"F1         {_percent(result['f1'])}".rstrip(),
        f"Clean changes: {counted(clean['findings'], 'finding')}, on {clean['with_findings']} of {clean['cases']}",
        f"The verifier removed {verifier['removed_rightly']} rightly (at no labelled defect) "
        f"and {verifier['removed_wrongly']} wrongly (at one)",
        "",
        f"In brackets: the {result['confidence']:.0%} confidence interval. "
        f"A finding matches within {counted(result['tolerance'], 'line')} of a defect.",
        result["caveat"],
    ]
    if counts["scored"] < counts["cases"]:
        lines.append(
            "Unfinished cases are not scored. Once their cause is gone, this command resumes them where they stopped."
        )
    return "\n".join(lines)


def _case_lines(case: Json) -> list[str]:
    found = f"{sum(each['found'] for each in case['defects'])}/{len(case['defects'])}" if case["defects"] else "clean"
    unmatched = [each for each in case["findings"] if not each["matched"]]
    score = f"{'-':>5}  {'-':>9}" if case["status"] == "unfinished" else f"{found:>5}  {len(unmatched):>9}"
    row = (
        f"{case['line']:>4}  {case['head'][:8]}  {case['status']:<10}  {score}  "
        f"{case['cost_usd']:>7.2f}  {case['seconds']:>7.1f}  {one_line(case['repo'])}"
    )
    missed = [each for each in case["defects"] if not each["found"] and case["status"] != "unfinished"]
    details = [
        *(f"missed {_where(each)}" for each in missed),
        *(f"unmatched {_where(each)}: {each['risk']}" for each in unmatched),
        *(f"wrongly removed {_where(each)}: {each['risk']}" for each in case["removed"] if each["at_a_defect"]),
        *case["notes"],
    ]
    return [row, *(f"      {one_line(detail)}" for detail in details)]


def _where(place: Json) -> str:
    return f"{place['path']}:{place['start_line']}"


def _percent(rate: Json | None) -> str:
    text = f"{rate['value']:>4.0%} ({rate['low']:.0%} to {rate['high']:.0%})" if rate else "   -"
    return text.ljust(19)
