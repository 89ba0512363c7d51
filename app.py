"""The WSGI entry: `gunicorn app:app` serves what `checkrein serve` does."""

import sys

from gunicorn.arbiter import Arbiter

from bot.cli.serve import build_app

try:
    app = build_app()
except SystemExit:  # A setting is wrong. With any other status, gunicorn would start a new worker for ever.
    sys.exit(Arbiter.APP_LOAD_ERROR)
