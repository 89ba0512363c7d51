"""This process's share of the DBOS queues. Each workflow is one re-entrant step, so an upgrade strands no job."""

import logging
import threading
import uuid
from typing import Any

import sqlalchemy as sa
from dbos import DBOS, DBOSConfig, DBOSPortableJSONSerializer

from bot import logs
from bot.server import running
from bot.server.credentials import Credentials, Services
from bot.server.jobs import ACKNOWLEDGE, APPLICATION, EXPRESS_QUEUE, MAIN_QUEUE, RUN_JOB, Jobs
from bot.server.journal import JobInterrupted
from bot.server.lease import Lease
from bot.server.upkeep import Upkeep
from bot.settings import Settings

POLL_SECONDS = 0.25  # for jobs that another process stored
RECORDING_SECONDS = (0.02, 0.08)  # a job's place in the queue is free only once DBOS has recorded its end
log = logging.getLogger(__name__)


class Worker:
    def __init__(self, settings: Settings, jobs: Jobs, credentials: Credentials) -> None:
        self._settings, self._jobs, self._credentials = settings, jobs, credentials
        self._starting = threading.Lock()
        self._leaving = threading.Event()
        self._id = ""
        self._lease: Lease | None = None

    def start(self) -> None:
        """Call it after any fork. It does nothing until the App exists, and nothing the second time."""
        if self._lease or not (services := self._credentials.services):
            return
        with self._starting:
            if not self._lease:
                self._jobs.database.engine.dispose(close=False)  # connections of the process that forked us
                self._id = uuid.uuid4().hex
                lease = Lease(self._jobs, self._id, self._settings.lease_seconds)
                lease.renew()
                self._launch(services)
                for chore in (lease.hold, Upkeep(self._jobs, services).run):
                    threading.Thread(target=chore, args=(self._leaving,), daemon=True).start()
                self._lease = lease

    def wake(self, express_too: bool = False) -> None:
        if self._lease and not self._leaving.is_set():
            for queue in (MAIN_QUEUE, EXPRESS_QUEUE)[: 1 + express_too]:
                DBOS.wake_queue(queue)

    def leave(self) -> None:
        """Stops taking jobs, and hands the running ones to whichever worker looks next."""
        if self._lease and not self._leaving.is_set():
            self._leaving.set()
            try:
                self._lease.give_up()
            except sa.exc.SQLAlchemyError:
                log.warning("the database is away, so the jobs are handed over when the lease ends")

    def _launch(self, services: Services) -> None:
        config: DBOSConfig = {
            "name": APPLICATION,
            "system_database_url": self._jobs.database.url.render_as_string(hide_password=False),
            "application_version": "1",  # the automatic one changes with the source, and strands waiting jobs
            "executor_id": self._id,
            "serializer": DBOSPortableJSONSerializer(),
            "log_level": "WARNING",
            "use_listen_notify": False,
            "run_migrations": False,
            "sys_db_pool_size": 6,
            "max_executor_threads": self._settings.concurrency + 24,
        }
        DBOS(config=config)
        _register(RUN_JOB, lambda job_id: self._run_job(job_id, services))
        _register(ACKNOWLEDGE, lambda job_id: running.acknowledge_command(job_id, self._jobs, services))
        DBOS.launch()

    def _run_job(self, job_id: int, services: Services) -> None:
        if self._leaving.is_set() or not (job := self._jobs.claim(job_id, self._id)):
            return
        with logs.about(delivery=job.delivery, pull=f"{job.request.repo}#{job.request.number}"):
            try:
                running.run(job, self._jobs, services)
            except JobInterrupted as interruption:
                log.warning("leaving the job: %s", interruption)
        for seconds in RECORDING_SECONDS:
            threading.Timer(seconds, self.wake).start()


def prepare_queues(jobs: Jobs, settings: Settings) -> None:
    DBOS.migrate(jobs.database.url.render_as_string(hide_password=False))
    limit = settings.concurrency
    options: dict[str, Any] = {"polling_interval_sec": POLL_SECONDS, "application_name": APPLICATION}
    jobs.client.register_queue(MAIN_QUEUE, global_concurrency=limit, partition_concurrency=limit, **options)
    jobs.client.register_queue(EXPRESS_QUEUE, worker_concurrency=8, **options)


def _register(name: str, function: Any) -> None:
    step = DBOS.step(name=f"{name}_step")(function)

    # The jobs table counts crashes, so that a job that is given up can say so.
    @DBOS.workflow(name=name, max_recovery_attempts=1000)
    def workflow(job_id: int) -> None:
        step(job_id)
