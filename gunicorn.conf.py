"""Gunicorn reads this from the working folder, so `gunicorn app:app` runs as `checkrein serve` does."""

from bot.server.process import OPTIONS

globals().update(OPTIONS)
