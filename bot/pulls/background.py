"""Gathers what a colleague would have read before the diff."""

import logging
from collections.abc import Sequence

from bot.concurrency import parallel_map
from bot.github.access import Access
from bot.github.api import GitHubError
from bot.github.pull import Pull
from bot.pulls.commands.parse import commands_in
from bot.review.context import Context, Passage

MOST_REMARKS, MOST_PEOPLE = 40, 15
log = logging.getLogger(__name__)


def context_of(pull: Pull, access: Access, failing_checks: Sequence[Passage] = (), focus: str = "") -> Context:
    issues = [Passage(f"#{issue.number}", f"{issue.title}\n\n{issue.body}") for issue in pull.issues]
    return Context(pull.title, pull.body, focus, issues, failing_checks, _maintainers_remarks(pull, access))


def _maintainers_remarks(pull: Pull, access: Access) -> list[Passage]:
    posts = [(post, "") for post in (*pull.comments, *pull.reviews) if not commands_in(post.body)]
    posts += [
        (post, f", on {thread.path}") for thread in pull.threads if not thread.is_resolved for post in thread.comments
    ]
    posts = [(post, where) for post, where in posts if post.body.strip() and not (post.is_by_bot or pull.is_ours(post))]
    posts.sort(key=lambda each: (each[0].created_at, each[0].id), reverse=True)
    people = list(dict.fromkeys(post.author for post, _ in posts))[:MOST_PEOPLE]

    def is_maintainer(login: str | None) -> bool:
        try:
            return access.can_write(login)
        except GitHubError as error:
            log.info("going on without a comment: %s", error)
            return False

    maintainers = {login for login, is_one in zip(people, parallel_map(is_maintainer, people), strict=True) if is_one}
    return [Passage(f"{post.author}{where}", post.body) for post, where in posts if post.author in maintainers][
        :MOST_REMARKS
    ]
