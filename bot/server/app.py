"""Puts the server together. Nothing here starts a thread, so the app can be built before gunicorn forks."""

import logging
import os

import sqlalchemy as sa
from flask import Flask

from bot.agent import PriceTable
from bot.agent.providers import model_id
from bot.data_folder import private_folder
from bot.logs import configure_logging
from bot.review.reviewer import default_config
from bot.server.credentials import Credentials
from bot.server.database import Database
from bot.server.jobs import Jobs
from bot.server.pages.dashboard import Dashboard
from bot.server.pages.rendering import asset_routes
from bot.server.pages.setup import Setup
from bot.server.webhook import webhook_routes
from bot.server.worker import Worker, prepare_queues
from bot.settings import Settings

# Each host sets its variable on machines whose disk is lost at a restart.
THROW_AWAY_DISKS = {
    "DYNO": "Heroku",
    "K_SERVICE": "Cloud Run",
    "RENDER": "Render",
    "RAILWAY_ENVIRONMENT_NAME": "Railway",
    "FLY_APP_NAME": "Fly.io",
    "ECS_CONTAINER_METADATA_URI_V4": "ECS",
    "KUBERNETES_SERVICE_HOST": "Kubernetes",
}
log = logging.getLogger(__name__)


def create_app(settings: Settings) -> Flask:
    """Raises `SettingsError` or `ModelSetupError`. Jobs start with `worker_of(app).start()` or a request."""
    configure_logging(settings.masker())
    default_config(settings)
    PriceTable.load(settings.prices).price_of(model_id(settings.provider, settings.model))
    private_folder(settings.data_dir)
    credentials, database = Credentials(settings), Database(settings)
    database.migrate()
    jobs = Jobs(database)
    prepare_queues(jobs, settings)
    database.engine.dispose()  # a connection must not cross a fork
    if warning := throw_away_disk_warning(database):
        log.warning("%s", warning)

    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = 100_000
    worker = app.extensions["checkrein"] = Worker(settings, jobs, credentials)
    app.before_request(worker.start)
    app.register_blueprint(webhook_routes(credentials, jobs, worker))
    app.register_blueprint(asset_routes())
    app.register_blueprint(Setup(credentials, worker).routes())
    app.register_blueprint(Dashboard(credentials, database).routes())
    app.config["SETUP_PATH"] = None if credentials.services else f"/setup?token={credentials.setup_token()}"

    @app.get("/healthz")
    def healthz() -> tuple[str, int]:
        try:
            database.read(sa.select(1))
        except sa.exc.SQLAlchemyError:
            return "The database is not available.\n", 503
        return "ok\n", 200

    return app


def worker_of(app: Flask) -> Worker:
    worker: Worker = app.extensions["checkrein"]
    return worker


def throw_away_disk_warning(database: Database) -> str | None:
    host = next((name for variable, name in THROW_AWAY_DISKS.items() if os.environ.get(variable)), None)
    folders = database.file.absolute().parents[:-1] if database.file else ()
    if not host or not database.file or (host != "Heroku" and any(map(os.path.ismount, folders))):
        return None
    return (
        f"SQLite lies on a throw-away disk of {host}: a restart loses the queue and the record of spending. "
        "Set DATABASE_URL to a PostgreSQL database, or CHECKREIN_DATA_DIR to a volume."
    )
