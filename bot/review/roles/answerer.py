"""Answers to people: a question about the change, and an objection to a finding."""

from bot.agent import Result
from bot.code.diff import show
from bot.review.findings.finding import Finding
from bot.review.findings.tracking import could_affect, follow
from bot.review.pipeline import Assignment, briefing, read
from bot.review.reviewer import Reviewer
from bot.review.roles.prompting import render
from bot.review.roles.verifier import Claim, Verdict, Verifier
from bot.review.tools.grounding import Shown
from bot.review.tools.reading import Reader

LARGEST_DIFF = 30_000  # bytes shown unasked


def ask(name: str, question: str, assignment: Assignment, reviewer: Reviewer) -> Result:
    change, base_files = read(assignment, reviewer.config)
    diffs, room = {}, LARGEST_DIFF
    for file in sorted(change.reviewable, key=lambda file: file.path.rpartition("/")[2] not in question):
        if (size := sum(hunk.size for hunk in file.hunks)) <= room:
            diffs[file.path], room = show(file.hunks), room - size
    task = [
        briefing(assignment, change, base_files, assignment.state, reviewer.config),
        render("question", question=question, diffs=diffs, cut=len(diffs) < len(change.reviewable)),
    ]
    return reviewer.converse(name, "ask", task, Reader(change).tools(reviewer.config.allowed_tools), Shown())


def weigh(
    name: str, finding: Finding, objection: str, assignment: Assignment, reviewer: Reviewer
) -> tuple[Result, Verdict | None]:
    change, base_files = read(assignment, reviewer.config)
    finding = finding.model_copy(deep=True)
    follow([finding], change)
    verifier = Verifier(reviewer, Reader(change), base_files)
    # "Fixed, thanks" must not withdraw it: only a fixed finding opens again when its fix is reverted.
    pushed = change.pushed_since(finding.upheld_at, [finding.place.path]) if finding.upheld_at != change.head else {}
    if could_affect(finding, change, pushed):
        result, verdicts = verifier.check(f"{name}-recheck", [Claim(finding.id, finding)], pushed)
        if (verdict := verdicts.get(finding.id)) and verdict.fix:
            return result, verdict
    result, verdicts = verifier.check(name, [Claim(finding.id, finding, objection)])
    return result, verdicts.get(finding.id)
