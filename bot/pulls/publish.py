"""Posts a review's result. Each write first looks for its own marker, so a second try repeats none."""

import logging
from collections.abc import Sequence

from bot.github.api import GitHubError, Json
from bot.github.checks import conclusion, status_of
from bot.github.events import Comment
from bot.github.pull import read_pull
from bot.github.visit import Visit
from bot.plural import counted
from bot.pulls import inert
from bot.pulls.checklist import render as checklist
from bot.pulls.checklist.markers import FINDINGS_MARKER, pack_findings, unpack
from bot.pulls.checklist.reconcile import is_resolved_by_us, threads_by_finding
from bot.review.findings.finding import Finding
from bot.review.state import Status

MOST_INLINE, MOST_IN_BODY = 30, 40
HOW_TO_CLOSE = "A push that fixes a finding ticks it in the checklist. To dismiss one, tick its box yourself."
log = logging.getLogger(__name__)


def announce(visit: Visit) -> None:
    """One review for the run's new findings: an edited comment would notify nobody."""
    new = visit.state.to_announce
    if new and not _is_announced(visit, new[0], visit.pull.reviews):
        inline = [finding for finding in new if finding.anchor][:MOST_INLINE]
        try:
            _post_review(visit, new, inline)
        except GitHubError as error:
            if error.status != 422 or error.is_transient or not inline:
                raise
            # One bad anchor sinks them all, and the refusal may still have left a review behind.
            if not _is_announced(visit, new[0], read_pull(visit.api, visit.pull.repo, visit.pull.number).reviews):
                _post_review(visit, new, inline=[])


def _is_announced(visit: Visit, first: Finding, reviews: Sequence[Comment]) -> bool:
    marked = (unpack(review.body, FINDINGS_MARKER) for review in reviews if visit.pull.is_ours(review, FINDINGS_MARKER))
    return any(state and state.last_number >= first.number for state in marked)


def _post_review(visit: Visit, new: Sequence[Finding], inline: Sequence[Finding]) -> None:
    pull, others = visit.pull, [finding for finding in new if all(finding is not other for other in inline)]
    marker = pack_findings(others[:MOST_IN_BODY], last_number=max(finding.number for finding in new))
    described = (
        f"{checklist.link(f.place, visit.repo_url)} {_describe(f, one_click=False)}" for f in others[:MOST_IN_BODY]
    )
    shown = checklist.within(described, checklist.MAX_BODY_BYTES - len(marker) - 500)
    rest = [f"The checklist and the check run list {len(others) - len(shown)} more."] * (len(others) > len(shown))
    where = f": {len(inline)} inline and {len(others)} below" * bool(inline and others)
    opening = f"Checkrein has {counted(len(new), 'new finding')} at {visit.head[:7]}{where}. {HOW_TO_CLOSE}"
    text = "\n\n".join([opening, *shown, *rest])
    body = {
        "commit_id": visit.head,
        "event": "COMMENT",
        "body": f"{marker}\n{text}",
        "comments": [*map(_comment, inline)],
    }

    def stored() -> bool:
        return _is_announced(visit, new[0], read_pull(visit.api, pull.repo, pull.number).reviews)

    visit.api.write("POST", f"/repos/{pull.repo}/pulls/{pull.number}/reviews", body, stored)
    visit.note_write("review", text)
    for finding in inline:
        visit.note_write(f"comment on {finding.place}", _describe(finding, finding.one_click))
    visit.keep_posts()


def _comment(finding: Finding) -> Json:
    assert finding.anchor
    (first, last), side = finding.anchor, "RIGHT" if finding.place.side == "head" else "LEFT"
    start = {"start_line": first, "start_side": side} if first < last else {}
    body = f"{pack_findings([finding])}\n{_describe(finding, finding.one_click)}"
    return {"path": finding.place.path, "line": last, "side": side, "body": body, **start}


def _describe(finding: Finding, one_click: bool) -> str:
    remark = " · unverified" * (not finding.verified)
    blocks = [f"**({finding.severity})** {inert.inline(finding.risk)} · {finding.id}{remark}"]
    blocks += [inert.paragraphs(finding.detail)] * bool(finding.detail)
    if finding.suggestion is not None and one_click:
        blocks.append(inert.fenced(finding.suggestion, "suggestion"))
    elif finding.suggestion:
        blocks.append(f"Suggested in place of {finding.place.lines}:\n\n{inert.quiet_block(finding.suggestion)}")
    return "\n\n".join(checklist.within(blocks, checklist.MAX_BODY_BYTES - 10_000))


def update_threads(visit: Visit) -> None:
    """Resolves the thread of what was fixed or withdrawn, and opens it again with its finding, where we may."""
    threads, before = (
        threads_by_finding(visit.pull),
        {finding.id: finding.status for finding in visit.baseline.findings},
    )
    for finding in visit.state.findings:
        thread, is_closed = threads.get(finding.id), finding.status in ("fixed", "withdrawn")
        has_moved = before.get(finding.id) != finding.status and finding.status != "dismissed"
        is_reopened = finding.status == "open" and thread is not None and is_resolved_by_us(thread, visit.pull)
        if thread and (has_moved or is_reopened) and thread.is_resolved != is_closed:
            name = "resolveReviewThread" if is_closed else "unresolveReviewThread"
            try:
                visit.api.graphql(
                    f"mutation($id: ID!) {{ {name}(input: {{threadId: $id}}) {{ thread {{ id }} }} }}", id=thread.id
                )
            except GitHubError as error:  # it takes `contents: write`, which is optional
                log.info("threads are left as they are: %s", error)
                return
            finding.thread_resolved = is_closed
            visit.note_write("thread", f"{finding.id} {'resolved' if is_closed else 'opened again'}")


def conclude(visit: Visit, check_run: Json | None, status: Status) -> None:
    state, run = visit.state, visit.state.run
    is_this_head = run is not None and run.head == visit.head
    config_unsafe = run.config_unsafe if run and is_this_head else visit.config_file.unsafe
    facts = (
        [checklist.headline(state).partition(",")[0]]
        if status != "superseded"
        else ["a newer commit is reviewed instead"]
    )
    if run and is_this_head and status in ("partial", "failed", "stopped") and run.files:
        facts.append(f"{run.files_reviewed} of {counted(run.files, 'file')} reviewed")
    facts += ["accepted by a maintainer"] * (state.accepted_head == visit.head)
    facts += ["checkrein.yml needs mending"] * config_unsafe
    summary = visit.handled.report = checklist.report(state, visit.repo_url, overflow="see below")
    verdict = conclusion(status, state, visit.head, visit.config.fail_on, config_unsafe)
    title, text = f"{status.capitalize()}: {', '.join(facts)}", checklist.left_out(state, summary, visit.repo_url)
    visit.checks.conclude(check_run, verdict, title, summary, text)
    visit.handled.posts += [("check run", f"{title} ({verdict})")] * bool(check_run)


def conclude_again(visit: Visit) -> None:
    """After a dismissal or an acceptance: the head's newest check run, under the status that it had."""
    run, state = visit.state.run, visit.state
    if latest := next(reversed(visit.checks.ours), None):
        if run and run.head == visit.head and status_of(latest) != "skipped":
            conclude(visit, latest, run.status)
        elif state.accepted_head == visit.head:
            conclude(visit, latest, "skipped" if status_of(latest) == "skipped" else "failed")
