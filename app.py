"""The WSGI entry: `gunicorn app:app` serves what `checkrein serve` does."""

from bot.cli.serve import build_app

app = build_app()
