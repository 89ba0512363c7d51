"""The text that opens each finder's and answerer's task. It is the same for every part, and so read from the cache."""

from collections.abc import Sequence

from bot.code.change import Change
from bot.review.context import Context, Passage
from bot.review.findings.finding import worst_first
from bot.review.roles.prompting import render
from bot.review.state import State


def briefing(context: Context, change: Change, rules: Sequence[Passage], state: State) -> str:
    known = worst_first(finding for finding in state.findings if finding.status != "fixed" and not finding.place.gone)
    old = [defect for defect in state.pre_existing if not defect.place.is_rewritten]
    return render("change", context=context, change=change, rules=rules, known=known, pre_existing=old)
