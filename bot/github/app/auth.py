"""Credentials: a given token, the App's own, and an installation's for one repository."""

import threading
import time
from dataclasses import dataclass

from cryptography.hazmat.primitives.serialization import load_pem_private_key
from github import Auth

from bot.github.api import Api, Connections
from bot.settings import Settings

JWT_REUSE_SECONDS = 120  # it lasts 300
TOKEN_REUSE_SECONDS = 50 * 60  # it lasts an hour


@dataclass(frozen=True)
class FixedToken:
    value: str = ""

    def token(self, lapsed: str | None = None) -> str:
        return self.value


class AppCredential:
    def __init__(self, app_id: str, private_key: str) -> None:
        import jwt  # PyGithub's own dependency

        # Loaded once: given the text, PyGithub would check the key's primes anew for each token.
        key = load_pem_private_key(private_key.encode(), None, unsafe_skip_rsa_key_validation=True)
        self._auth = Auth.AppAuth(app_id, sign_func=lambda claims: jwt.encode(claims, key, "RS256"))  # type: ignore[arg-type]
        self._jwt, self._made = "", 0.0

    def token(self, lapsed: str | None = None) -> str:
        if time.time() - self._made > JWT_REUSE_SECONDS:
            self._jwt, self._made = self._auth.token, time.time()
        return self._jwt


class InstallationToken:
    """Limited to one repository, so that nothing a review does can reach another."""

    def __init__(self, app: Api, installation: int, repo_id: int) -> None:
        self._app, self._installation, self._repo_id = app, installation, repo_id
        self._lock = threading.Lock()
        self._token, self._made = "", 0.0
        self.repo: str | None = None  # its name now, which an old event may not have

    def token(self, lapsed: str | None = None) -> str:
        with self._lock:
            if self._token == lapsed or time.time() - self._made > TOKEN_REUSE_SECONDS:
                path = f"/app/installations/{self._installation}/access_tokens"
                granted = self._app.write("POST", path, {"repository_ids": [self._repo_id]})
                self._token, self._made = granted["token"], time.time()
                self.repo = next((repo["full_name"] for repo in granted.get("repositories", [])), None)
            return self._token


def app_api(settings: Settings) -> Api:
    """The API as the App itself. The settings must hold its id and key."""
    return Api(Connections(settings), AppCredential(settings.github_app_id or "", settings.private_key() or ""))


def token_api(settings: Settings) -> Api:
    return Api(
        Connections(settings), FixedToken(settings.github_token.get_secret_value() if settings.github_token else "")
    )
