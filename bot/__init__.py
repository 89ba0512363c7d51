"""Checkrein: a self-hosted pull-request reviewer."""

__version__ = "0.1.0"
