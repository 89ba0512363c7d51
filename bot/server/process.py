"""How gunicorn runs the server. `checkrein serve` and the checkout's gunicorn.conf.py both use these settings."""

import gc
import os
import signal
import threading
import time
import urllib.request
from types import FrameType
from typing import Any

from flask import Flask
from gunicorn.app.base import BaseApplication

from bot.server.allocator import release_large_blocks
from bot.server.app import worker_of
from bot.settings import LONGEST_DRAIN_SECONDS

LAST_REQUESTS_SECONDS = 5


def on_starting(_arbiter: Any) -> None:
    """Looks the system's proxies up before the fork. On macOS, doing so after it can crash the process.

    Python asks the system only if no variable names a proxy or an exception, so this always sets one.
    """
    if not urllib.request.getproxies_environment():
        for scheme, url in urllib.request.getproxies().items():
            os.environ[f"{scheme}_proxy"] = url
        os.environ["no_proxy"] = "localhost,127.0.0.1"


def post_worker_init(gunicorn_worker: Any) -> None:
    """Jobs start here, after the fork. On SIGTERM they drain, while gunicorn answers the last requests."""
    gc.freeze()  # The libraries' objects never die, so the garbage collector need not walk them.
    release_large_blocks()
    job_worker = worker_of(gunicorn_worker.wsgi)
    gunicorn_handler = signal.getsignal(signal.SIGTERM)

    def drain_and_end() -> None:
        job_worker.leave()
        time.sleep(LAST_REQUESTS_SECONDS)  # `worker_exit` comes first, unless a client keeps its request open.
        os._exit(0)

    def on_sigterm(number: int, frame: FrameType | None) -> None:
        if callable(gunicorn_handler):
            gunicorn_handler(number, frame)
        threading.Thread(target=drain_and_end, daemon=True).start()

    signal.signal(signal.SIGTERM, on_sigterm)
    job_worker.start()


def worker_exit(_arbiter: Any, gunicorn_worker: Any) -> None:
    """Hands the jobs over and ends the process. gunicorn may also call this in its main process, which must go on."""
    app = getattr(gunicorn_worker, "wsgi", None)  # A worker that failed to start has none.
    if app and gunicorn_worker.pid == os.getpid():
        worker_of(app).leave()
        os._exit(0)  # An ordinary exit would wait for the threads of jobs that are no longer ours.


OPTIONS = {
    "worker_class": "gthread",
    "threads": 8,
    "graceful_timeout": LONGEST_DRAIN_SECONDS + 2 * LAST_REQUESTS_SECONDS,  # The worker ends itself in time.
    "on_starting": on_starting,
    "control_socket_disable": True,
    "post_worker_init": post_worker_init,
    "worker_exit": worker_exit,
}


def serve(app: Flask, host: str, port: int) -> None:
    """Runs gunicorn with one worker process, until it is told to stop."""
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    options = OPTIONS | {"bind": address, "workers": 1}

    class Server(BaseApplication):  # type: ignore[misc]
        def load_config(self) -> None:
            for name, value in options.items():
                self.cfg.set(name, value)

        def load(self) -> Flask:
            return app

    gc.freeze()
    Server().run()
