"""`checkrein serve`."""

from typing import Any

import click

from bot.cli.exits import exit_on_wrong_use


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(1, 65535), help="The port.  [default: PORT, else 8000]")
def serve(host: str, port: int | None) -> None:
    """Run the GitHub App: its webhook, its job workers and its dashboard."""
    from bot.server import process

    app = build_app(host, port)
    process.serve(app, host, app.config["PORT"])


def build_app(host: str = "127.0.0.1", port: int | None = None) -> Any:
    from bot.server.app import create_app
    from bot.settings import load_server_settings

    with exit_on_wrong_use():
        settings = load_server_settings()
        app = create_app(settings)
    app.config["PORT"] = port or settings.port
    return app
