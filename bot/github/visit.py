"""One request's view of its pull request: the state, the config, and the writes that keep both in step with GitHub."""

import logging
from functools import cached_property

from bot.agent import Control
from bot.concurrency import meanwhile
from bot.github.access import Access
from bot.github.api import Api, GitHubError
from bot.github.checks import Checks
from bot.github.events import Comment
from bot.github.pull import Pull, read_pull
from bot.github.repo_config import read_base_branch
from bot.github.source import GitHubSource
from bot.pulls.checklist import reconcile
from bot.pulls.checklist.markers import ANSWER_MARKER, fitted
from bot.pulls.checklist.render import checklist
from bot.pulls.runtime import Handled, Host
from bot.pulls.watch import Watch
from bot.review.findings.finding import Finding
from bot.review.reviewer import Reviewer, tightest_limit
from bot.review.state import State

log = logging.getLogger(__name__)


class Visit:
    def __init__(self, api: Api, host: Host, pull: Pull) -> None:
        self.api, self.host, self.pull = api, host, pull
        self.handled = Handled(posts=[*map(tuple, (host.journal.recall("posts") or {}).get("posts", []))])
        self.access = Access(api, pull.repo)
        self.repo_url = f"{host.settings.github_server_url}/{pull.repo}"
        # A recovered job stays with the commit that it began on, even if the pull request has moved on.
        begun = host.journal.recall("begun") or {}
        self.head: str = begun.get("head", pull.head)
        self.checks = Checks(api, pull.repo, pull.number, self.head, pull.viewer)
        base_branch = meanwhile(
            lambda: read_base_branch(api, pull, host.defaults), lambda: self.checks.load(required=host.repeats)
        )
        self.config_file, self.config = base_branch.file, base_branch.file.config.model_copy(update=host.over_config)
        self.tip: str = begun.get("tip", base_branch.tip)
        self.source = GitHubSource(api, pull, self.tip if pull.is_open else begun.get("tip", pull.base), self.head)
        self.watch = Watch(api, host, pull, self.head, self.access)
        if begun.get("open") and not pull.is_open:
            self.watch.reason = self.watch.reason or "stopped"
        self.state = self.baseline = State()  # ours, and what the pull request held when we last looked
        self.continues_usd = 0.0  # spent by the review that this job continues
        self._checklist: Comment | None = None
        self._is_fresh = True  # nothing slow has happened since the pull request was read
        self._held = False
        self._spent_before: float = begun.get("spent", 0)

    def load_state(self) -> None:
        """Raises `NewerState`."""
        reading = reconcile.read_state(self.pull, self._may_close)
        self.state, self.baseline, self._checklist = (
            reading.state,
            reading.state.model_copy(deep=True),
            reading.checklist,
        )

    def _may_close(self, login: str | None, finding: Finding) -> bool:
        return not finding.is_at_least(self.config.fail_on) or self.access.can_write(login)

    def begin(self) -> None:
        """Ties the job to this head and to the spending so far, whatever happens to the pull request later."""
        journal = self.host.journal
        if not journal.recall("begun"):
            self._spent_before = max(self.state.spent_usd, journal.spent_on_pull())
            begun = {"head": self.head, "tip": self.tip, "open": self.pull.is_open, "spent": self._spent_before}
            journal.keep("begun", begun)

    @cached_property
    def reviewer(self) -> Reviewer:
        """One for all the paid work of this request, so that it shares the budgets."""
        host, (usd, setting) = self.host, tightest_limit(self.host.settings, self.config)
        self.begin()
        limits = [
            (usd - self.continues_usd, setting),
            (host.settings.max_pr_budget_usd - self._spent_before, "CHECKREIN_MAX_PR_BUDGET_USD"),
        ]
        control = Control(should_stop=self.watch, abandon=host.abandon)
        return Reviewer(host.settings, self.config, host.model(), host.mask, host.journal, control, host.watch, limits)

    def hold_allowance(self) -> None:
        """With no database, a run that dies would leave no record of its spending, so it pays in advance."""
        if self.host.news is None and not self._held:
            self.state.held_usd, self._held = self.reviewer.budget.usd, True
            self._is_fresh = self._is_fresh and not self._checklist  # reading the change took a while
            self.save()
        self._is_fresh = False

    def settle(self) -> None:
        if "reviewer" in vars(self):
            self.handled.cost_usd = self.reviewer.budget.spent
            self.state.spent_usd, self.state.held_usd = self._spent_before + self.handled.cost_usd, 0

    def refresh(self) -> None:
        """Reads the pull request again, and takes in what people did meanwhile."""
        self.pull = read_pull(self.api, self.pull.repo, self.pull.number)
        reading = reconcile.read_state(self.pull, self._may_close)
        reconcile.merge(self.state, self.baseline, reading)
        self.baseline, self._checklist, self._is_fresh = reading.state, reading.checklist, True

    def note_write(self, kind: str, text: str) -> None:
        self.handled.posts.append((kind, text))
        self._is_fresh = self._is_fresh and not self._checklist  # nobody can tick a checklist that is not there

    def keep_posts(self) -> None:
        """A later try of this job will not post them again, and so would leave them out of its record."""
        if self.handled.posts:
            self.host.journal.keep("posts", {"posts": self.handled.posts})

    def save(self) -> None:
        """Writes the checklist, if it differs, after reading it again so that no tick is overwritten."""
        if not self._is_fresh:
            self.refresh()
        stored = fitted(self.state)
        body = checklist(stored, self.repo_url)
        if stored.dropped and self.state.run and stored.run:
            self.state.dropped, self.state.run.status, self.state.run.notes = True, stored.run.status, stored.run.notes
        if not self._checklist and stored == State(last_command=stored.last_command):
            return
        if not (self._checklist and self._checklist.body.replace("\r\n", "\n").strip() == body):
            self._write_checklist(body)
            self.handled.posts.append(("checklist", body.partition("\n")[2]))
        stored.spent_usd, stored.held_usd = stored.spent_usd + stored.held_usd, 0
        self.baseline, self._is_fresh = stored, False

    def _write_checklist(self, body: str) -> None:
        if old := self._checklist:
            try:
                self.api.write("PATCH", f"/repos/{self.pull.repo}/issues/comments/{old.id}", {"body": body})
                return
            except GitHubError as error:
                is_anothers = error.status == 403 and old.author != self.pull.viewer
                if error.is_transient or not (error.status == 404 or is_anothers):
                    raise
        self._post(body, body.partition("\n")[0])

    def answer(self, key: str, text: str) -> None:
        """Says something in the conversation, once for each key."""
        marker = f"{ANSWER_MARKER} {key} -->"
        if not self.has_answered(key):
            self._post(f"{marker}\n{text}", marker)
            self.note_write("answer", text)

    def has_answered(self, key: str) -> bool:
        return any(self.pull.is_ours(comment, f"{ANSWER_MARKER} {key} -->") for comment in self.pull.comments)

    def _post(self, body: str, marker: str) -> None:
        def stored() -> bool:
            pull = read_pull(self.api, self.pull.repo, self.pull.number)
            return any(pull.is_ours(comment, marker) for comment in pull.comments)

        self.api.write("POST", f"/repos/{self.pull.repo}/issues/{self.pull.number}/comments", {"body": body}, stored)
