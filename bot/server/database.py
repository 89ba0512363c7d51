"""The connection to SQLite or PostgreSQL, and the migrations that run at start."""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from bot.settings import Settings, SettingsError

MIGRATIONS = Path(__file__).with_name("migrations")
LONGEST_SILENCE = 15  # seconds


@sa.event.listens_for(sa.Pool, "connect")
def _limit_silence(connection: Any, _: Any) -> None:
    """A machine that dies in a transaction would keep its locks for hours. This covers DBOS's connections too."""
    if type(connection).__module__.startswith("psycopg"):
        connection.execute(f"set idle_in_transaction_session_timeout = '{LONGEST_SILENCE}s'")
        connection.commit()


def revisions() -> list[str]:
    return sorted(path.name.partition("_")[0] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))


class Database:
    def __init__(self, settings: Settings) -> None:
        default = sa.URL.create("sqlite", database=str(settings.data_dir / "checkrein.sqlite"))
        try:
            self.url = sa.make_url(settings.database_url.get_secret_value()) if settings.database_url else default
        except (sa.exc.ArgumentError, ValueError):
            raise SettingsError("DATABASE_URL is not a valid URL") from None
        self.file = Path(self.url.database or "") if self.url.drivername == "sqlite" else None
        self._writing = threading.Lock()  # SQLite's own wait for its one writer sleeps in long steps
        quick_failure = {"connect_timeout": 2, "tcp_user_timeout": 5000}
        self.engine = sa.create_engine(
            self.url,
            connect_args={"timeout": 8, "isolation_level": None} if self.file else quick_failure,
            pool_size=8,
            max_overflow=64 if self.file else 4,
            pool_timeout=5,
            pool_pre_ping=not self.file,
            hide_parameters=True,  # they hold private code
        )

    def read(self, query: sa.Executable, **values: Any) -> list[sa.Row[Any]]:
        with self.engine.connect() as connection:
            return list(connection.execute(query, values))

    @contextmanager
    def write(self, lock: int | None = None) -> Iterator[sa.Connection]:
        """A transaction. Those that name the same `lock` run one at a time, over all machines."""
        with self._writing if self.file else nullcontext(), self.engine.begin() as connection:
            if self.file:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            elif lock is not None:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(0x43524E, lock)))
            yield connection

    def insert(self, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
        """An insert that can say what to do on a conflict."""
        return sqlite.insert(table) if self.file else postgresql.insert(table)

    @property
    def clock(self) -> sa.ColumnElement[float]:
        """The database's own time, which all machines share."""
        text = "(julianday('now') - 2440587.5) * 86400" if self.file else "extract(epoch from clock_timestamp())"
        return sa.literal_column(f"({text})", sa.Double)

    def revision(self) -> str | None:
        """The schema's revision, or None for a new database. Changes nothing. Raises `SettingsError`."""
        if self.file and not self.file.exists():
            return None
        try:
            with self.engine.connect() as connection:
                is_new = not sa.inspect(connection).has_table("checkrein_version")
                revision = None if is_new else connection.scalar(sa.text("select version_num from checkrein_version"))
        except sa.exc.DBAPIError as error:
            cause = " ".join(str(error.orig).split())[:300]
            raise SettingsError(f"DATABASE_URL: the database cannot be opened: {cause}") from None
        if revision not in (None, *revisions()):
            raise SettingsError(
                f"DATABASE_URL: a newer release wrote this database (schema {revision}). Upgrade Checkrein"
            )
        return revision and str(revision)

    def migrate(self) -> None:
        """Safe when several servers start together."""
        if self.revision() != revisions()[-1]:
            from alembic import command, config  # slow to import, and seldom needed

            self._create_private_file()
            alembic = config.Config()
            alembic.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            with self.write(lock=0) as alembic.attributes["connection"]:
                command.upgrade(alembic, "head")

    def _create_private_file(self) -> None:
        if not self.file:
            return
        try:
            if not self.file.exists():
                self.file.touch(mode=0o600)  # SQLite gives its side files the same mode
            folder = os.open(self.file.parent, os.O_RDONLY)
        except OSError as error:
            raise SettingsError(f"DATABASE_URL: the file cannot be written: {error.strerror}") from None
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)  # changing the journal mode would not wait for another starter
            self.read(sa.text("PRAGMA journal_mode=WAL"))
        finally:
            os.close(folder)
