"""The settings and gunicorn's main process both need this, and that process does not load the settings."""

LONGEST_DRAIN_SECONDS = 900
