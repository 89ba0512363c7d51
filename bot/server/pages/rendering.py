"""Turns templates into responses, in which all text stays text, and serves the pages' own assets."""

import time
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import jinja2
from flask import Blueprint, Response, url_for

from bot import __version__
from bot.masking import printable
from bot.server.pages.formats import FILTERS

POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; frame-ancestors 'none'; form-action 'self'"
)


class Templates:
    """Each value that a template shows goes through `mask` and is escaped, so no template can forget either."""

    def __init__(self, mask: Callable[[str], str] = str) -> None:
        def shown(value: Any) -> Any:
            is_text = isinstance(value, str) and not hasattr(value, "__html__")
            return printable(mask(value)) if is_text else value

        self._environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            finalize=shown,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        # Masked before it is quoted, which would hide a key's shape.
        self._environment.filters.update(FILTERS, url_path=lambda path: quote(mask(path), errors="replace"))
        self._environment.globals.update(url_for=url_for, version=__version__, now=time.time)

    def page(self, name: str, http_status: int = 200, /, **values: Any) -> Response:
        html = self._environment.get_template(f"{name}.html").render(values)
        return Response(html, http_status, mimetype="text/html")

    def notice(self, http_status: int, heading: str, *paragraphs: str, leads_home: bool = False) -> Response:
        return self.page("notice", http_status, heading=heading, paragraphs=paragraphs, leads_home=leads_home)


def protect(response: Response) -> Response:
    response.headers.setdefault("Content-Security-Policy", POLICY)
    response.headers.setdefault("Cache-Control", "no-store")
    response.headers["Referrer-Policy"] = "strict-origin"  # the set-up link's token must not travel on
    response.headers["X-Content-Type-Options"] = "nosniff"
    return response


def asset_routes() -> Blueprint:
    routes = Blueprint("assets", __name__, static_folder="static", static_url_path="/static")
    routes.after_request(protect)
    return routes
