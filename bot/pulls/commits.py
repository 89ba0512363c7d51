"""Requests that name a commit and no pull request: a merge group, and a re-run of all of a commit's checks."""

from bot.pulls.check_runs import read_check_runs
from bot.pulls.forge import Forge
from bot.pulls.handled import Ending, FollowUp, Handled
from bot.pulls.posts.check_reports import merge_group_report
from bot.pulls.publish_checks import CheckPublisher
from bot.pulls.request import Request
from bot.pulls.runtime import Runtime


def handle_commit(request: Request, forge: Forge, runtime: Runtime) -> Handled:
    is_rerun = request.kind == "rerun"
    checks = read_check_runs(forge, request.head or "", number=0, is_required=runtime.is_retry or is_rerun)
    tags = [run.tag for run in checks.runs if run.tag]
    if is_rerun and tags and tags[-1].number:  # our newest check run knows which pull request it was for
        for_its_pull = request.model_copy(update={"number": tags[-1].number})
        return Handled(Ending.NO_REVIEW_DUE, follow_up=FollowUp(for_its_pull))

    report = merge_group_report()
    if request.kind == "merge_group" or checks.ours:
        CheckPublisher(checks, forge, runtime.key).report(Ending.SKIPPED, report)
    return Handled(Ending.SKIPPED, "it is a merge group", report=report.summary)
