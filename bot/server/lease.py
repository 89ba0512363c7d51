"""Heartbeats. DBOS does not notice a dead machine by itself, so each worker watches the others."""

import logging
import threading
import time

import sqlalchemy as sa
from dbos import DBOS

from bot.server.jobs import Jobs
from bot.server.tables import workers

log = logging.getLogger(__name__)


class Lease:
    def __init__(self, jobs: Jobs, worker: str, seconds: float) -> None:
        self._jobs, self._database, self._worker, self._seconds = jobs, jobs.database, worker, seconds
        self._beat = min(2, seconds / 6)
        self._turn = threading.Lock()

    def renew(self) -> None:
        clock = self._database.clock
        beat = self._database.insert(workers).values(id=self._worker, seen_at=clock)
        with self._database.write() as connection:
            connection.execute(beat.on_conflict_do_update(index_elements=["id"], set_={"seen_at": clock}))

    def hold(self, leaving: threading.Event) -> None:
        patient_until = 0.0
        while not leaving.is_set():
            try:
                with self._turn:
                    if not leaving.is_set():
                        self.renew()
                if time.monotonic() > patient_until:
                    self._take_over_from_the_silent()
            except Exception as error:  # noqa: BLE001 - this thread must outlive any outage
                log.warning("the heartbeat failed: %s", type(error).__name__)
                patient_until = time.monotonic() + self._seconds / 2  # the others could not beat either
            leaving.wait(self._beat)

    def give_up(self) -> None:
        self._jobs.disown(self._worker, crashed=False)
        with self._turn, self._database.write() as connection:
            connection.execute(workers.delete().where(workers.c.id == self._worker))

    def _take_over_from_the_silent(self) -> None:
        running = self._jobs.client.list_workflows(status="PENDING", load_input=False, load_output=False)
        is_alive = workers.c.seen_at > self._database.clock - self._seconds
        known = {row.id: row.alive for row in self._database.read(sa.select(workers.c.id, is_alive.label("alive")))}
        for silent in {*known, *(workflow.executor_id for workflow in running)}:
            if silent and silent != self._worker and not known.get(silent):
                log.info("taking over from worker %s", silent)
                self._jobs.disown(silent, crashed=True)
                DBOS.recover_workflows([silent])
                with self._database.write() as connection:
                    connection.execute(workers.delete().where(workers.c.id == silent, ~is_alive))
        self._jobs.rescue_stranded()
