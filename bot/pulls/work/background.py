"""Gathers what a colleague would have read before the diff."""

import logging

from bot.concurrency import parallel_map
from bot.pulls.commands.parse import commands_in
from bot.pulls.forge import ForgeError
from bot.pulls.pull import Comment
from bot.pulls.snapshot import Snapshot
from bot.review.context import Context, Passage

MOST_REMARKS = 40
MOST_PEOPLE = 15  # each costs a request, to learn whether they are a maintainer
log = logging.getLogger(__name__)


def context_of(snapshot: Snapshot, focus: str = "") -> Context:
    pull = snapshot.pull
    return Context(
        title=pull.title,
        description=pull.body,
        commit_subjects=pull.commit_subjects,
        focus=focus,
        issues=[Passage(f"#{issue.number}", f"{issue.title}\n\n{issue.body}") for issue in pull.issues],
        failing_checks=snapshot.checks.failing(),
        remarks=_maintainers_remarks(snapshot),
    )


def _maintainers_remarks(snapshot: Snapshot) -> list[Passage]:
    """From the conversation, the reviews and the open threads, newest first."""
    pull = snapshot.pull
    labels: dict[Comment, str] = {}
    for post in [*pull.comments, *pull.reviews]:
        if not commands_in(post.body):
            labels[post] = f"{post.author}"
    for thread in pull.threads:
        if not thread.is_resolved:
            labels |= {post: f"{post.author}, on {thread.path}" for post in thread.comments}
    posts = [post for post in labels if post.body.strip() and pull.is_by_a_person(post)]
    posts.sort(key=lambda post: (post.created_at, post.id), reverse=True)

    people = list(dict.fromkeys(post.author for post in posts))[:MOST_PEOPLE]
    answers = parallel_map(lambda login: _is_maintainer(login, snapshot), people)
    is_maintainer = dict(zip(people, answers, strict=True))
    remarks = [Passage(labels[post], post.body) for post in posts if is_maintainer.get(post.author)]
    return remarks[:MOST_REMARKS]


def _is_maintainer(login: str | None, snapshot: Snapshot) -> bool:
    try:
        return login in snapshot.maintainers
    except ForgeError as error:
        log.info("going on without a comment: %s", error)
        return False
