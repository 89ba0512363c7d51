"""Which threads must be resolved or opened again, so that they agree with their findings."""

from dataclasses import dataclass

from bot.pulls.checklist.markers import threads_by_finding
from bot.pulls.pull import Pull, Thread
from bot.review.findings.finding import Finding
from bot.review.state import State


@dataclass(frozen=True)
class ThreadUpdate:
    finding: Finding
    thread: Thread
    is_resolved: bool


def thread_updates(state: State, before: State, pull: Pull) -> list[ThreadUpdate]:
    """A thread follows its finding only when the status changes, so that it never fights a person's own choice."""
    threads = threads_by_finding(pull)
    status_before = {finding.id: finding.status for finding in before.findings}
    updates = []
    for finding in state.findings:
        thread = threads.get(finding.id)
        if not thread or finding.status == "dismissed":
            continue
        is_closed = finding.status != "open"
        has_changed = finding.status != status_before.get(finding.id)
        was_unticked = not is_closed and pull.is_resolved_by_us(thread)
        if (has_changed or was_unticked) and thread.is_resolved != is_closed:
            updates.append(ThreadUpdate(finding, thread, is_resolved=is_closed))
    return updates
