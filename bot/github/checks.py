"""Check runs: ours, named Checkrein, and others' failures as context."""

import logging
from datetime import datetime

from bot.github.api import Api, GitHubError, Json
from bot.github.events import CHECK_NAME
from bot.review.context import Passage
from bot.review.findings.finding import Severity
from bot.review.state import State, Status

log = logging.getLogger(__name__)


def conclusion(status: Status, state: State, head: str, fail_on: Severity | None, config_unsafe: bool) -> str:
    """Neutral and skipped pass a required check, so with `fail_on` only a complete or accepted review gets them."""
    is_clean = status == "complete" and not state.open_findings and not config_unsafe
    if state.accepted_head == head and status != "superseded":
        return "failure" if state.blocks(fail_on) else "success" if is_clean else "neutral"
    if status in ("stopped", "superseded"):
        return "cancelled"
    if status == "skipped":
        return "action_required" if fail_on or config_unsafe else "skipped"
    if state.blocks(fail_on):
        return "failure"
    if config_unsafe:
        return "action_required"
    return "success" if is_clean else "failure" if fail_on and status != "complete" else "neutral"


def status_of(run: Json) -> str:
    return str((run.get("output") or {}).get("title") or "").partition(":")[0].lower()


class Checks:
    """The check runs of one commit. Without the right to write them, every write is quietly left out."""

    def __init__(self, api: Api, repo: str, number: int, head: str, viewer: str | None = None) -> None:
        self._api, self._repo, self._number, self._viewer = api, repo, number, viewer
        self.head = head
        self.runs: list[Json] = []

    def load(self, required: bool = True) -> None:
        try:
            pages = self._api.pages(f"/repos/{self._repo}/commits/{self.head}/check-runs", 10, filter="all")
            self.runs = sorted((run for page in pages for run in page["check_runs"]), key=lambda run: run["id"])
        except GitHubError as error:
            if error.is_transient and required:
                raise
            log.info("going on without the head's check runs: %s", error)

    @property
    def ours(self) -> list[Json]:
        """Oldest first."""
        return [
            run
            for run in self.runs
            if run["name"] == CHECK_NAME
            and (run.get("external_id") or "").startswith(f"{self._number}:")
            and self._viewer in (None, f"{(run.get('app') or {}).get('slug')}[bot]")
        ]

    def of_job(self, key: str) -> Json | None:
        return next((run for run in self.ours if run["external_id"] == f"{self._number}:{key}"), None)

    def existed_at(self, moment: datetime) -> bool:
        return any(run["started_at"] and datetime.fromisoformat(run["started_at"]) <= moment for run in self.ours)

    def failing(self) -> list[Passage]:
        newest = {(run["name"], (run.get("check_suite") or {}).get("id")): run for run in self.runs}
        return [
            Passage(
                name, "\n".join(filter(None, map((run.get("output") or {}).get, ("title", "summary")))) or "Failed."
            )
            for (name, _), run in newest.items()
            if name != CHECK_NAME and run["conclusion"] in ("failure", "timed_out")
        ]

    def start(self, key: str) -> Json | None:
        """This job's run. One job at a time runs for a pull request, so any other open run was left by a dead one."""
        for stale in (run for run in self.ours if run["status"] != "completed" and run is not self.of_job(key)):
            self.conclude(stale, "cancelled", "Stopped: the run ended without a result", "A later run took over.")
        output = {"title": "Reviewing", "summary": "Comment `/review stop` to stop it."}
        return self.of_job(key) or self._create(key, {"status": "in_progress", "output": output})

    def report(self, key: str, verdict: str, title: str, summary: str) -> None:
        """A run that is concluded from the start."""
        if run := self.of_job(key):
            self.conclude(run, verdict, title, summary)
        else:
            self._create(
                key, {"status": "completed", "conclusion": verdict, "output": {"title": title, "summary": summary}}
            )

    def conclude(self, run: Json | None, verdict: str, title: str, summary: str, text: str = "") -> None:
        output = {"title": title, "summary": summary} | ({"text": text} if text else {})
        if run:
            body = {"status": "completed", "conclusion": verdict, "output": output}
            run |= self._write("PATCH", f"check-runs/{run['id']}", body) or {}

    def _create(self, key: str, body: Json) -> Json | None:
        body |= {"name": CHECK_NAME, "head_sha": self.head, "external_id": f"{self._number}:{key}"}
        if (run := self._write("POST", "check-runs", body, key)) and not self.of_job(key):
            self.runs.append(run)
        return self.of_job(key) or run

    def _write(self, verb: str, path: str, body: Json, key: str | None = None) -> Json | None:
        def stored() -> Json | None:
            self.load()
            return self.of_job(key or "")

        try:
            return dict(self._api.write(verb, f"/repos/{self._repo}/{path}", body, stored if key else None))
        except GitHubError as error:
            if error.is_transient:
                raise
            log.info("going on without a check run: %s", error)
            return None
