"""The webhook verifies, stores the job, and answers. It calls nobody."""

import hashlib
import hmac
import json
import logging
from urllib.parse import parse_qs

import sqlalchemy as sa
from flask import Blueprint, request

from bot import logs
from bot.github.events import request_of
from bot.server.credentials import Credentials
from bot.server.jobs import Jobs
from bot.server.worker import Worker

MAX_BODY_BYTES = 25 * 2**20  # GitHub sends no more
log = logging.getLogger(__name__)


def is_signed(body: bytes, secret: str, signature: str) -> bool:
    expected = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    return hmac.compare_digest(f"sha256={expected}".encode(), signature.encode(errors="replace"))


def webhook_routes(credentials: Credentials, jobs: Jobs, worker: Worker) -> Blueprint:
    routes = Blueprint("webhook", __name__)

    @routes.post("/webhook")
    def webhook() -> tuple[str, int]:
        request.max_content_length = MAX_BODY_BYTES
        services, body = credentials.services, request.get_data()
        if not services or not (secret := services.settings.github_webhook_secret):
            return "This server has no GitHub App yet, so no signature can be right.\n", 401
        if not is_signed(body, secret.get_secret_value(), request.headers.get("X-Hub-Signature-256", "")):
            return "The signature does not match GITHUB_WEBHOOK_SECRET.\n", 401
        try:
            is_form = request.mimetype == "application/x-www-form-urlencoded"
            payload = json.loads(parse_qs(body.decode())["payload"][0] if is_form else body)
        except (ValueError, KeyError, RecursionError):
            return "The body is not JSON.\n", 400
        wanted = request_of(request.headers.get("X-GitHub-Event", ""), payload)
        if not wanted or wanted.kind == "other" or not wanted.installation:
            return "Nothing to do for this event.\n", 200
        if not services.settings.allows_owner(wanted.owner):
            log.info("ignoring %s: its owner is not in CHECKREIN_ALLOWED_OWNERS", wanted.repo)
            return "This account is not in CHECKREIN_ALLOWED_OWNERS.\n", 200
        delivery = request.headers.get("X-GitHub-Delivery", "")[:100] or hashlib.sha256(body).hexdigest()
        delay = services.settings.debounce_seconds if wanted.kind == "pushed" else 0
        try:
            is_new = jobs.add(delivery, wanted.model_copy(update={"title": services.mask(wanted.title)}), delay)
        except sa.exc.SQLAlchemyError as error:
            with logs.about(delivery=delivery, pull=f"{wanted.repo}#{wanted.number}"):
                log.error("the job could not be stored: %s", type(error).__name__)
            return "The database is not available.\n", 503
        if is_new and not delay:
            worker.wake(express_too=wanted.kind == "command")
        return ("Stored.\n", 202) if is_new else ("This delivery is known already.\n", 200)

    return routes
