"""All requests to GitHub's API. PyGithub sends them; its retries are off, since they would repeat a POST."""

import json
import logging
import queue
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from time import sleep, time
from typing import Any, Protocol
from urllib.parse import urlsplit

import requests
from github.Requester import Requester

from bot import __version__
from bot.pulls.forge import ForgeError
from bot.settings import Settings

Json = dict[str, Any]
TRIES = 4
LONGEST_WAIT = 65  # seconds; a longer rate limit is the caller's to wait out
log = logging.getLogger(__name__)


class GitHubError(ForgeError):
    def __init__(
        self, message: str, status: int = 0, *, is_transient: bool = False, retry_after: float | None = None
    ) -> None:
        super().__init__(message, is_transient=is_transient, retry_after=retry_after)
        self.status = status  # HTTP's, or 0 if GitHub gave no answer


class Credential(Protocol):
    def token(self, lapsed: str | None = None) -> str:
        """A token; another than `lapsed`, if one can be had."""


@dataclass(frozen=True)
class Response:
    status: int
    headers: dict[str, str]
    data: Any


class Connections:
    """Open connections, lent to one thread at a time: a Requester keeps each request's details on itself."""

    def __init__(self, settings: Settings) -> None:
        self.base_url = settings.github_api_url
        self.verify: bool | str = str(settings.ca_bundle) if settings.ca_bundle else True
        self.graphql_url = f"{self.base_url.removesuffix('/v3')}/graphql"
        self._idle: queue.LifoQueue[Requester] = queue.LifoQueue()

    def send(self, verb: str, url: str, token: str, parameters: Json | None, body: Json | None) -> Response:
        try:
            requester = self._idle.get_nowait()
        except queue.Empty:
            requester = self._connect()
        headers = {"Accept": "application/vnd.github+json"} | ({"Authorization": f"Bearer {token}"} if token else {})
        try:
            status, answered, text = requester.requestJson(verb, url, parameters, headers, body)
        except requests.exceptions.SSLError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise GitHubError("GitHub's TLS certificate could not be verified: set CHECKREIN_CA_BUNDLE") from error
            raise GitHubError("the TLS connection to GitHub failed", is_transient=True) from error
        except requests.exceptions.InvalidHeader:
            raise GitHubError("the GitHub token holds a character that no token has", 401) from None
        except requests.RequestException as error:
            raise GitHubError("the connection to GitHub failed", is_transient=True) from error
        except (RuntimeError, AssertionError) as error:  # how PyGithub refuses a URL
            raise GitHubError("GitHub pointed to another host: check GITHUB_API_URL") from error
        self._idle.put(requester)
        try:
            return Response(status, answered, json.loads(text) if text else None)
        except ValueError:
            return Response(502 if status < 300 else status, answered, None)

    def _connect(self) -> Requester:
        return Requester(
            auth=None,
            base_url=self.base_url,
            timeout=30,
            user_agent=f"checkrein/{__version__}",
            per_page=100,
            verify=self.verify,
            retry=None,
            pool_size=None,
            seconds_between_requests=None,
            seconds_between_writes=None,
            api_version="2022-11-28",
        )


@dataclass(frozen=True)
class Api:
    connections: Connections
    credential: Credential
    before_write: Callable[[], object] = lambda: None  # raises if this worker may no longer post

    def get(self, path: str, **parameters: Any) -> Any:
        return self.request("GET", path, parameters).data

    def pages(self, path: str, most: int, **parameters: Any) -> Iterator[Any]:
        response = self.request("GET", path, {"per_page": 100} | parameters)
        yield response.data
        for _ in range(most - 1):
            if not (following := re.search(r'<([^>]+)>; rel="next"', response.headers.get("link", ""))):
                return
            response = self.request("GET", following[1])
            yield response.data

    def graphql(self, query: str, optional: tuple[str, ...] = (), **variables: Any) -> Any:
        """An error under one of the `optional` fields leaves that field null."""
        if query.lstrip().startswith("mutation"):
            self.before_write()
        answer = self.request("POST", self.connections.graphql_url, body={"query": query, "variables": variables}).data
        errors = [error for error in answer.get("errors") or [] if not set(optional) & set(error.get("path") or [])]
        if errors or not answer.get("data"):
            kind = errors[0].get("type") if errors else None
            status = {"NOT_FOUND": 404, "FORBIDDEN": 403}.get(kind or "", 0)
            log.info("GraphQL refused a query: %.300s", errors)
            raise GitHubError(
                _meaning(status) if status else "GitHub could not answer a query", status, is_transient=not status
            )
        return answer["data"]

    def write(self, verb: str, path: str, body: Json | None = None, stored: Callable[[], Any] | None = None) -> Any:
        """A write that must not happen twice gives `stored`, which looks whether a failed try made it."""
        return self.request(verb, path, body=body, stored=stored, guard=self.before_write).data

    def request(
        self,
        verb: str,
        url: str,
        parameters: Json | None = None,
        body: Json | None = None,
        stored: Callable[[], Any] | None = None,
        guard: Callable[[], object] = lambda: None,
    ) -> Response:
        token = self.credential.token()
        for tries in range(1, TRIES + 1):
            guard()
            try:
                response = self.connections.send(verb, url, token, parameters, body)
                if response.status in (307, 308) and self._is_ours(response.headers.get("location", "")):
                    url = response.headers["location"]  # a renamed repository; PyGithub would take it for success
                    response = self.connections.send(verb, url, token, parameters, body)
                return _checked(response, verb)
            except GitHubError as error:
                log.info("%s %s failed: %s", verb, urlsplit(url).path, error)
                if error.status == 401 and tries < TRIES and (renewed := self.credential.token(token)) != token:
                    token = renewed
                    continue
                wait = 0.25 * 2**tries if error.retry_after is None else error.retry_after
                if not error.is_transient or wait > LONGEST_WAIT:
                    raise
                if tries < TRIES:
                    sleep(wait)
                if stored and error.retry_after is None and (found := stored()):
                    return Response(200, {}, found)
                if tries == TRIES:
                    raise
        raise AssertionError("the last try returns or raises")

    def _is_ours(self, url: str) -> bool:
        return urlsplit(url)[:2] == urlsplit(self.connections.base_url)[:2]


def _checked(response: Response, verb: str) -> Response:
    status, headers = response.status, response.headers
    data = response.data if isinstance(response.data, dict) else {}
    errors = data.get("errors") or []
    exhausted = headers.get("x-ratelimit-remaining") == "0"
    said_so = "rate limit" in str(data.get("message")).lower() or "retry-after" in headers
    if status == 429 or (status == 403 and (exhausted or said_so)) or (status == 200 and "'RATE_LIMIT" in str(errors)):
        wait = 60.0
        if headers.get("retry-after", "").isdigit():
            wait = float(headers["retry-after"])
        elif exhausted and headers.get("x-ratelimit-reset", "").isdigit():
            wait = max(1, float(headers["x-ratelimit-reset"]) - time() + 1)
        raise GitHubError("GitHub's rate limit is reached", status, is_transient=True, retry_after=wait)
    if status >= 500 or (status == 422 and "internal error" in str(errors)):
        raise GitHubError(f"GitHub is unavailable ({status})", status, is_transient=True)
    if status >= 300 and not (status == 302 and verb == "GET"):
        log.info("GitHub answered %s: %.300s", status, data)
        raise GitHubError(_meaning(status), status)
    return response


def _meaning(status: int) -> str:
    return {
        401: "GitHub refused the credentials (401)",
        403: "GitHub denied access (403): a permission is missing, or the repository or conversation is read-only",
        404: "GitHub did not find it, or the token may not see it (404)",
    }.get(status, f"GitHub refused the request ({status})")
