"""Chores on a schedule: asks for missed deliveries, and deletes old traces and code."""

import logging
import threading
import time
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from bot.code.cache import CodeCache
from bot.github.answers import GitHubError
from bot.github.api import Json
from bot.github.app import deliveries
from bot.server.credentials import Services
from bot.server.jobs import Jobs
from bot.server.tables import calls, checkpoints, jobs

EVERY_SECONDS = 300
LOOK_BACK = timedelta(minutes=20)  # GitHub may list a delivery late.
BATCH = 200
OVERLAP_SECONDS = 3600  # Each deletion of traces looks this far into the time that the last one covered.
log = logging.getLogger(__name__)


class Upkeep:
    def __init__(self, queue: Jobs, services: Services) -> None:
        self._jobs = queue
        self._database = queue.database
        self._services = services
        self._caught_up_to: datetime | None = None
        self._cleaned_to = 0.0

    def run(self, leaving: threading.Event) -> None:
        """Does every chore at intervals, until `leaving` is set."""
        chores = {
            "ask for missed deliveries": self.ask_for_missed_deliveries,
            "delete old traces": self.delete_old_traces,
            "delete old workflows": self.delete_old_workflows,
            "delete old code": self.delete_old_code,
        }
        while not leaving.is_set():
            for description, chore in chores.items():
                try:
                    chore()
                except Exception as error:  # noqa: BLE001 - A chore that fails is tried again next time.
                    log.warning("could not %s: %s", description, error)
            leaving.wait(EVERY_SECONDS)

    def ask_for_missed_deliveries(self) -> None:
        """GitHub never sends a failed delivery again unless it is asked to."""
        self._database.ping()  # Without the database, the webhook would only refuse them again.
        now = datetime.now(UTC)
        has_just_started = self._caught_up_to is None
        since = self._caught_up_to - LOOK_BACK if self._caught_up_to else None
        caught_up_to = now
        for attempts in deliveries.failed_deliveries(self._services.app, since):
            if not deliveries.worth_redelivering(attempts):
                continue
            newest_attempt = attempts[0]
            oldest_attempt = attempts[-1]
            # A restart may have mended the cause, so then every delivery is worth a try.
            if has_just_started or deliveries.is_due(attempts, now):
                self._redeliver(newest_attempt)
            caught_up_to = min(caught_up_to, deliveries.time_of(oldest_attempt))
        self._caught_up_to = caught_up_to

    def _redeliver(self, attempt: Json) -> None:
        log.info("asking for delivery %s again", attempt["guid"])
        try:
            deliveries.redeliver(self._services.app, attempt)
        except GitHubError as error:
            if error.is_transient:
                raise
            log.warning("GitHub will not redeliver it: %s", error)

    def delete_old_traces(self) -> None:
        """Traces hold private code, so they are kept only for CHECKREIN_TRACE_DAYS. The amounts stay."""
        cutoff = time.time() - timedelta(days=self._services.settings.trace_days).total_seconds()
        is_old = jobs.c.finished_at.between(self._cleaned_to, cutoff)
        has_trace = jobs.c.request.is_not(None)
        next_batch = sa.select(jobs.c.id).where(is_old, has_trace).limit(BATCH)
        while rows := self._database.read(next_batch):
            self._delete_traces([row.id for row in rows])
        self._cleaned_to = cutoff - OVERLAP_SECONDS

    def _delete_traces(self, job_ids: list[int]) -> None:
        with self._database.write() as connection:
            if self._database.file:
                connection.exec_driver_sql("PRAGMA secure_delete=ON")  # SQLite then overwrites what it deletes.
            connection.execute(calls.update().where(calls.c.job_id.in_(job_ids)).values(sent=None, reply=None))
            connection.execute(checkpoints.delete().where(checkpoints.c.job_id.in_(job_ids)))
            connection.execute(jobs.update().where(jobs.c.id.in_(job_ids)).values(request=None))

    def delete_old_code(self) -> None:
        """Also what a killed process has left, and what no longer fits after the cap was lowered."""
        CodeCache.in_data_folder(self._services.settings).trim()
        CodeCache.temporary().trim()

    def delete_old_workflows(self) -> None:
        """DBOS keeps them for ever. The jobs table, not the workflow's id, keeps a delivery from running twice."""
        client = self._jobs.client
        cutoff = (datetime.now(UTC) - timedelta(days=1)).isoformat()
        while old := client.list_workflows(completed_before=cutoff, limit=BATCH, load_input=False, load_output=False):
            client.delete_workflows([workflow.workflow_id for workflow in old])
