"""The routes behind CHECKREIN_ADMIN_TOKEN. They only read."""

import hmac
import logging
from typing import Any

import sqlalchemy as sa
from flask import Blueprint, Response, abort, request
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from pydantic import ValidationError

from bot.server.credentials import Credentials
from bot.server.database import Database
from bot.server.pages import listing, record, trace
from bot.server.pages.metrics import Metrics
from bot.server.pages.outcomes import outcomes_of
from bot.server.pages.rendering import Templates, protect
from bot.server.pages.spend import repos_by_spend, spend_of

REVIEW = f"/reviews/<int(max={listing.LARGEST_ID}):job_id>"
log = logging.getLogger(__name__)


class Dashboard:
    def __init__(self, credentials: Credentials, database: Database) -> None:
        self._credentials, self._database = credentials, database
        self._templates = Templates(lambda text: credentials.mask(text))

    def routes(self) -> Blueprint:
        routes = Blueprint("dashboard", __name__)
        routes.before_request(self._admit)
        routes.after_request(protect)
        routes.register_error_handler(sa.exc.SQLAlchemyError, self._database_is_away)
        routes.app_errorhandler(404)(self._no_such_page)
        routes.get("/")(self.overview)
        routes.get("/findings")(self.findings)
        routes.get(REVIEW)(self.review)
        routes.get(f"{REVIEW}/trace.jsonl")(self.download)
        routes.get("/metrics")(self.metrics)
        return routes

    def overview(self) -> Response:
        selection = self._selection()
        return self._page(
            "overview",
            selection=selection,
            statuses=listing.STATUS_FILTERS,
            repos=repos_by_spend(self._database),
            spend=spend_of(self._database, selection.repo),
            outcomes=outcomes_of(self._database, selection.repo),
            queue=listing.queue_of(self._database),
            page=listing.page_of(self._database, selection),
        )

    def findings(self) -> Response:
        selection = self._selection()
        outcomes = outcomes_of(self._database, selection.repo)
        return self._page("findings", selection=selection, repos=repos_by_spend(self._database), outcomes=outcomes)

    def review(self, job_id: int) -> Response:
        job = self._job(job_id)
        progress = f"{job.state}-{job.progress}"
        if request.args.get("seen") == progress:  # a page that follows the review has all there is
            return Response(status=204)
        chosen = request.args.get("conversation")
        return self._page(
            "review",
            job=job,
            progress=progress,
            record=record.record_of(self._database, job_id),
            conversations=trace.conversations_of(self._database, self._credentials.mask, job_id, chosen),
            others=record.reviews_of_same_pull(self._database, job),
        )

    def download(self, job_id: int) -> Response:
        lines = trace.export(self._database, self._credentials.mask, self._job(job_id))
        headers = {"Content-Disposition": f"attachment; filename=checkrein-trace-{job_id}.jsonl"}
        return Response(lines, mimetype="application/x-ndjson", headers=headers)

    def metrics(self) -> Response:
        text = generate_latest(Metrics(self._database, self._credentials.settings))
        return Response(text, content_type=CONTENT_TYPE_PLAIN_0_0_4)

    def _admit(self) -> Response | None:
        if not (token := self._credentials.settings.admin_token):
            advice = ["To turn it on, set CHECKREIN_ADMIN_TOKEN to a long random password and restart the server."]
            if not self._credentials.services:
                advice.insert(
                    0, "This server has no GitHub App yet. Open the set-up link that it printed at its start."
                )
            return self._templates.notice(404, "The dashboard is off", *advice)
        given = request.authorization
        password = given and {"basic": given.password, "bearer": _bearer()}.get(given.type)
        if hmac.compare_digest((password or "").encode(errors="replace"), token.get_secret_value().encode()):
            return None
        refusal = self._templates.notice(
            401, "Sign in", "Give any user name, and CHECKREIN_ADMIN_TOKEN as the password."
        )
        refusal.headers["WWW-Authenticate"] = 'Basic realm="Checkrein", charset="UTF-8"'
        return refusal

    def _page(self, name: str, **values: Any) -> Response:
        has_app = bool(self._credentials.services)
        return self._templates.page(name, settings=self._credentials.settings, has_app=has_app, **values)

    def _selection(self) -> listing.Selection:
        try:
            return listing.Selection.model_validate({name: value for name, value in request.args.items() if value})
        except ValidationError as error:
            name = error.errors()[0]["loc"][0]
            abort(
                self._templates.notice(
                    400, "This link is broken", f"Its value for “{name}” is not valid.", leads_home=True
                )
            )

    def _job(self, job_id: int) -> sa.Row[Any]:
        if not (job := record.find_job(self._database, job_id)):
            abort(self._templates.notice(404, "No such review", f"There is no job number {job_id}.", leads_home=True))
        return job

    def _no_such_page(self, _: Exception) -> Response:
        return protect(self._templates.notice(404, "No such page", "Check the address.", leads_home=True))

    def _database_is_away(self, error: Exception) -> Response:
        log.error("a page could not read the database: %s", type(error).__name__)
        return self._templates.notice(503, "The database is not available", "Try again in a moment.")


def _bearer() -> str:
    """Werkzeug would take a token with `=` in it for a list of parameters."""
    return request.headers["Authorization"].partition(" ")[2].strip()
