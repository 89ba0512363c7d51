"""`checkrein serve`."""

import errno
import socket
import time
from typing import Any

import click

from bot.cli.exits import exit_on_wrong_use
from bot.usage import UsageProblem

INVITATION = """
Checkrein has no GitHub App yet. To create one, open this link. Keep it to yourself: it works until the App exists.

  http://{host}:{port}{path}

On a host or behind a tunnel, put the public address in place of this one, and keep the rest of the link.
If you have an App, set GITHUB_APP_ID, GITHUB_PRIVATE_KEY, GITHUB_WEBHOOK_SECRET and ANTHROPIC_API_KEY instead.
"""


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(1, 65535), help="The port.  [default: PORT, else 8000]")
def serve(host: str, port: int | None) -> None:
    """Run the GitHub App: its webhook, its job workers and its dashboard."""
    from bot.server import process

    app = build_app(host, port)
    with exit_on_wrong_use():
        _check_address(host, app.config["PORT"])
    process.serve(app, host, app.config["PORT"])


def _check_address(host: str, port: int) -> None:
    """A server that is just ending may hold the port a moment longer."""
    deadline = time.monotonic() + 5
    while True:
        try:
            return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
        except OSError as error:
            if error.errno != errno.EADDRINUSE or time.monotonic() > deadline:
                raise UsageProblem(f"--host, or --port or PORT: {error.strerror}") from None
            time.sleep(0.2)


def build_app(host: str = "127.0.0.1", port: int | None = None) -> Any:
    from bot.server.app import create_app
    from bot.settings import load_server_settings

    with exit_on_wrong_use():
        settings = load_server_settings()
        app = create_app(settings)
    app.config["PORT"] = port or settings.port
    if path := app.config["SETUP_PATH"]:
        click.echo(INVITATION.format(host=_in_a_link(host), port=app.config["PORT"], path=path), err=True)
    return app


def _in_a_link(host: str) -> str:
    """No browser opens the address that means all interfaces."""
    reachable = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"[{reachable}]" if ":" in reachable else reachable
