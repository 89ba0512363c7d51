"""How gunicorn runs the server. `checkrein serve` and the checkout's gunicorn.conf.py both use these settings."""

import gc
import os
import signal
from typing import Any

from flask import Flask
from gunicorn.app.base import BaseApplication

from bot.server.app import worker_of


def post_worker_init(worker: Any) -> None:
    """Jobs start here, after the fork. On SIGTERM they are handed over at once, before the last requests end."""
    gc.freeze()  # the libraries' objects never die, so the collector need not walk them
    jobs, end_requests = worker_of(worker.wsgi), signal.getsignal(signal.SIGTERM)

    def on_sigterm(number: int, frame: Any) -> None:
        if callable(end_requests):
            end_requests(number, frame)
        jobs.leave()

    signal.signal(signal.SIGTERM, on_sigterm)
    jobs.start()


def worker_exit(_: Any, worker: Any) -> None:
    if worker.pid == os.getpid() and (app := getattr(worker, "wsgi", None)):
        worker_of(app).leave()
        os._exit(0)  # Python would wait for the threads of jobs that are no longer ours


OPTIONS = {
    "worker_class": "gthread",
    "threads": 8,
    "graceful_timeout": 5,
    "control_socket_disable": True,
    "post_worker_init": post_worker_init,
    "worker_exit": worker_exit,
}


def serve(app: Flask, host: str, port: int) -> None:
    class Server(BaseApplication):  # type: ignore[misc]
        def load_config(self) -> None:
            address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
            for name, value in (OPTIONS | {"bind": address, "workers": 1}).items():
                self.cfg.set(name, value)

        def load(self) -> Flask:
            return app

    gc.freeze()
    Server().run()
