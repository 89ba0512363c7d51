"""Chores on a schedule: asks for missed deliveries, and deletes old traces."""

import logging
import threading
import time
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from bot.github.api import GitHubError
from bot.github.app import deliveries
from bot.server.credentials import Services
from bot.server.jobs import Jobs
from bot.server.tables import calls, checkpoints, jobs

EVERY_SECONDS = 300
LOOK_BACK = timedelta(minutes=20)  # GitHub may list a delivery late
BATCH = 200
log = logging.getLogger(__name__)


class Upkeep:
    def __init__(self, queue: Jobs, services: Services) -> None:
        self._jobs, self._services = queue, services
        self._caught_up_to: datetime | None = None
        self._cleaned_to = 0.0

    def run(self, leaving: threading.Event) -> None:
        while not leaving.is_set():
            for chore in (self.ask_for_missed_deliveries, self.delete_old_traces, self.delete_old_workflows):
                try:
                    chore()
                except Exception as error:  # noqa: BLE001 - a chore's edge; it is tried again next time
                    log.warning("could not %s: %s", chore.__name__.replace("_", " "), error)
            leaving.wait(EVERY_SECONDS)

    def ask_for_missed_deliveries(self) -> None:
        self._jobs.database.read(sa.select(1))  # without it, the webhook would only refuse them again
        app, now, since = self._services.app, datetime.now(UTC), self._caught_up_to
        failed = deliveries.failed_deliveries(app, since and since - LOOK_BACK)
        wanted = list(filter(deliveries.worth_redelivering, failed))
        for attempts in wanted:
            if since is None or deliveries.is_due(attempts, now):  # a start is worth a try in any case
                log.info("asking for delivery %s again", attempts[0]["guid"])
                try:
                    deliveries.redeliver(app, attempts[0])
                except GitHubError as error:
                    if error.is_transient:
                        raise
                    log.warning("GitHub will not redeliver it: %s", error)
        self._caught_up_to = min([now, *(deliveries.time_of(attempts[-1]) for attempts in wanted)])

    def delete_old_traces(self) -> None:
        """They hold private code. The amounts stay."""
        database, cutoff = self._jobs.database, time.time() - 86400 * self._services.settings.trace_days
        is_old = jobs.c.finished_at.between(self._cleaned_to, cutoff) & jobs.c.request.is_not(None)
        while ids := [row.id for row in database.read(sa.select(jobs.c.id).where(is_old).limit(BATCH))]:
            with database.write() as connection:
                if database.file:
                    connection.exec_driver_sql("PRAGMA secure_delete=ON")
                connection.execute(calls.update().where(calls.c.job_id.in_(ids)).values(sent=None, reply=None))
                connection.execute(checkpoints.delete().where(checkpoints.c.job_id.in_(ids)))
                connection.execute(jobs.update().where(jobs.c.id.in_(ids)).values(request=None))
        self._cleaned_to = cutoff - 3600

    def delete_old_workflows(self) -> None:
        """DBOS keeps them for ever. The jobs table, not the workflow's id, keeps a delivery from running twice."""
        client, cutoff = self._jobs.client, (datetime.now(UTC) - timedelta(days=1)).isoformat()
        while old := client.list_workflows(completed_before=cutoff, limit=BATCH, load_input=False, load_output=False):
            client.delete_workflows([workflow.workflow_id for workflow in old])
