"""The text that opens each finder's and answerer's task. It is the same for every part, and so read from the cache."""

from collections.abc import Sequence

from bot.code.change import Change
from bot.review.context import Context, Passage
from bot.review.findings.finding import Finding, worst_first
from bot.review.roles.prompting import render


def briefing(context: Context, change: Change, rules: Sequence[Passage], findings: Sequence[Finding]) -> str:
    known = worst_first(finding for finding in findings if finding.status != "fixed" and not finding.place.gone)
    return render("change", context=context, change=change, rules=rules, known=known)
