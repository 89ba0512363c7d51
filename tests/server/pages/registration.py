"""A fake GitHub that also creates an App from a manifest."""

import html
import json
import re
from urllib.parse import parse_qs, urlencode

from tests.fakes.app import APP_ID, WEBHOOK_SECRET, private_key
from tests.fakes.github import FakeGitHub
from tests.fakes.loopback import Answer

CODE = "a1b2c3d4e5f6"


class RegisteringGitHub(FakeGitHub):
    def __init__(self):
        super().__init__()
        self.manifest = None
        self.owner = None
        self.converted = False
        self.webhook_secret = WEBHOOK_SECRET

    def _route(self, line, received):
        if found := re.fullmatch(r"POST (?:/organizations/([^/]+))?/settings/apps/new", line):
            self.owner = found[1]
            self.manifest = json.loads(parse_qs(received.raw.decode())["manifest"][0])
            back = f"{self.manifest['redirect_url']}?{urlencode({'code': CODE, 'state': received.query['state']})}"
            return _page(f'<a href="{html.escape(back)}">Create GitHub App</a>')
        if found := re.fullmatch(r"POST /app-manifests/(.+)/conversions", line):
            if found[1] != CODE or self.converted:
                return Answer(404, {"message": "Not Found"})
            self.converted = True
            app = {"id": int(APP_ID), "name": "Checkrein acme", "html_url": f"{self.url}/apps/checkrein-acme"}
            return Answer(201, app | {"pem": private_key(), "webhook_secret": self.webhook_secret})
        if line == "PATCH /app/hook/config":
            self.webhook_secret = received.json["secret"]
            return Answer(200, {})
        if line in ("GET /apps/checkrein-acme/installations/new", "GET /favicon.ico"):
            return _page("<h1>Install Checkrein acme</h1>")
        return super()._route(line, received)


def _page(body):
    return Answer(200, body.encode(), {"Content-Type": "text/html"})
