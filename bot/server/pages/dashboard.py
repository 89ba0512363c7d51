"""The routes behind CHECKREIN_ADMIN_TOKEN. They only read."""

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
from bot.server.pages.passwords import PAUSE_SECONDS, PasswordCheck, SignIn
from bot.server.pages.rendering import Templates, protect
from bot.server.pages.spend import repos_by_spend, spend_of
from bot.settings import SAVED_CREDENTIALS

NO_APP_YET = "This server has no GitHub App yet. Open the set-up link that it printed at its start."
WHERE_THE_PASSWORD_IS = (
    "The password is the value of CHECKREIN_ADMIN_TOKEN in the server's environment or its .env file. "
    f"If the set-up page made it, it is in the file {SAVED_CREDENTIALS} in the server's data folder. "
    "On the server, “checkrein doctor” names the exact place."
)
REVIEW_PATH = f"/reviews/<int(max={listing.LARGEST_ID}):job_id>"
log = logging.getLogger(__name__)


class Dashboard:
    def __init__(self, credentials: Credentials, database: Database) -> None:
        self._credentials = credentials
        self._database = database
        self._passwords = PasswordCheck()
        # The mask is looked up each time, because the set-up page can add secrets while the server runs.
        self._templates = Templates(lambda text: credentials.mask(text))

    def routes(self) -> Blueprint:
        routes = Blueprint("dashboard", __name__)
        routes.before_request(self._refuse_without_password)
        routes.after_request(protect)
        routes.register_error_handler(sa.exc.SQLAlchemyError, self._database_is_away)
        routes.app_errorhandler(404)(self._no_such_page)
        routes.get("/")(self.overview)
        routes.get("/findings")(self.findings)
        routes.get(REVIEW_PATH)(self.review)
        routes.get(f"{REVIEW_PATH}/trace.jsonl")(self.download)
        routes.get("/metrics")(self.metrics)
        return routes

    def overview(self) -> Response:
        selection = self._selection()
        return self._page(
            "overview",
            setup_advice=None if self._credentials.services else NO_APP_YET,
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
        if request.args.get("seen") == progress:  # The page that follows this review is up to date.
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

    def _refuse_without_password(self) -> Response | None:
        token = self._credentials.settings.admin_token
        if not token:
            return self._dashboard_is_off()
        sign_in = self._passwords.check(_given_password(), token.get_secret_value())
        if sign_in is SignIn.RIGHT:
            return None
        # Only a 401 makes a browser forget a mistyped password and ask again.
        is_browser = request.accept_mimetypes.best == "text/html"
        if sign_in is SignIn.WRONG or (sign_in is SignIn.WRONG_TOO_OFTEN and is_browser):
            return self._ask_for_password()
        refusal = self._templates.notice(
            429, "Too many wrong passwords", "Try again in a moment.", WHERE_THE_PASSWORD_IS
        )
        refusal.headers["Retry-After"] = str(PAUSE_SECONDS)
        return refusal

    def _ask_for_password(self) -> Response:
        advice = "Reload this page, and give any user name with the dashboard's password."
        refusal = self._templates.notice(401, "Sign in", advice, WHERE_THE_PASSWORD_IS)
        refusal.headers["WWW-Authenticate"] = 'Basic realm="Checkrein", charset="UTF-8"'
        return refusal

    def _dashboard_is_off(self) -> Response:
        advice = []
        if not self._credentials.services:
            advice.append(NO_APP_YET)
        advice.append("To turn it on, set CHECKREIN_ADMIN_TOKEN to a long random password and restart the server.")
        return self._templates.notice(404, "The dashboard is off", *advice)

    def _page(self, name: str, **values: Any) -> Response:
        return self._templates.page(name, settings=self._credentials.settings, **values)

    def _selection(self) -> listing.Selection:
        """The filters and the page that the query string asks for."""
        given = {name: value for name, value in request.args.items() if value}
        try:
            return listing.Selection.model_validate(given)
        except ValidationError as error:
            name = error.errors()[0]["loc"][0]
            explanation = f"Its value for “{name}” is not valid."
            abort(self._templates.notice(400, "This link is broken", explanation, leads_home=True))

    def _job(self, job_id: int) -> sa.Row[Any]:
        job = record.find_job(self._database, job_id)
        if not job:
            abort(self._templates.notice(404, "No such review", f"There is no job number {job_id}.", leads_home=True))
        return job

    def _no_such_page(self, _: Exception) -> Response:
        return protect(self._templates.notice(404, "No such page", "Check the address.", leads_home=True))

    def _database_is_away(self, error: Exception) -> Response:
        log.error("a page could not read the database: %s", type(error).__name__)
        return self._templates.notice(503, "The database is not available", "Try again in a moment.")


def _given_password() -> str:
    """A browser sends the password with any user name. A program, such as Prometheus, can send it as a bearer token."""
    authorization = request.authorization
    if not authorization:
        return ""
    if authorization.type == "basic":
        return authorization.password or ""
    if authorization.type == "bearer":
        # The header is read by hand, because Werkzeug would take a token with `=` in it for a list of parameters.
        return request.headers["Authorization"].partition(" ")[2].strip()
    return ""
