"""All requests to GitHub's API. PyGithub sends them; its retries are off, since they would repeat a POST."""

import json
import logging
import queue
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum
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
LONGEST_WAIT = 65  # seconds. A longer rate limit is raised to the caller, who may wait it out.
DEFAULT_RATE_LIMIT_WAIT = 60.0  # seconds
_NEXT_PAGE = re.compile(r'<([^>]+)>; rel="next"')
_STATUS_OF_GRAPHQL_ERROR = {"NOT_FOUND": 404, "FORBIDDEN": 403}
_REFUSALS = {
    401: "GitHub refused the credentials (401)",
    403: "GitHub denied access (403): a permission is missing, or the repository or conversation is read-only",
    404: "GitHub did not find it, or the token may not see it (404)",
}
log = logging.getLogger(__name__)


class GitHubErrorKind(StrEnum):
    """What went wrong, where a status cannot say it. Choose a remedy by this, and never by an error's wording."""

    TLS_CERTIFICATE = "tls_certificate"
    TLS_CONNECTION = "tls_connection"


class GitHubError(ForgeError):
    def __init__(
        self,
        message: str,
        status: int = 0,
        *,
        is_transient: bool = False,
        retry_after: float | None = None,
        kind: GitHubErrorKind | None = None,
    ) -> None:
        super().__init__(message, is_transient=is_transient, retry_after=retry_after)
        self.status = status  # It is the HTTP status, or 0 if GitHub gave no answer.
        self.kind = kind


class Credential(Protocol):
    def token(self, refused: str | None = None) -> str:
        """A token for the next request. If GitHub has just `refused` one, it is another, if one can be had."""


@dataclass(frozen=True)
class Response:
    status: int
    headers: dict[str, str]
    data: Any


class Connections:
    """A pool of open connections. Each serves one thread at a time, since a `Requester` is not thread-safe."""

    def __init__(self, settings: Settings) -> None:
        self.base_url = settings.github_api_url
        self.verify: bool | str = str(settings.ca_bundle) if settings.ca_bundle else True
        self.graphql_url = f"{self.base_url.removesuffix('/v3')}/graphql"
        self._idle: queue.LifoQueue[Requester] = queue.LifoQueue()

    def send(
        self, verb: str, url: str, *, token: str = "", parameters: Json | None = None, body: Json | None = None
    ) -> Response:
        """Sends one request, once. It raises `GitHubError` only if no answer comes."""
        try:
            requester = self._idle.get_nowait()
        except queue.Empty:
            requester = self._connect()
        headers = {"Accept": "application/vnd.github+json"}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        try:
            status, response_headers, text = requester.requestJson(
                verb, url, parameters=parameters, headers=headers, input=body
            )
        except requests.exceptions.SSLError as error:
            raise _tls_error(error) from error
        except requests.exceptions.InvalidHeader:
            raise GitHubError("the GitHub token holds a character that no token has", 401) from None
        except requests.RequestException as error:
            raise GitHubError("the connection to GitHub failed", is_transient=True) from error
        except (RuntimeError, AssertionError) as error:  # This is how PyGithub refuses a URL.
            raise GitHubError("GitHub pointed to another host: check GITHUB_API_URL") from error
        self._idle.put(requester)
        try:
            data = json.loads(text) if text else None
        except ValueError:
            data = None
            if status < 300:
                status = 502  # A success that is not JSON comes from something between us and GitHub.
        return Response(status, response_headers, data)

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
    """Sends requests with one credential, and tries again after a transient failure. Raises `GitHubError`."""

    connections: Connections
    credential: Credential
    before_write: Callable[[], object] = lambda: None  # It raises if this worker may no longer post.

    def get(self, path: str, **parameters: Any) -> Any:
        return self.request("GET", path, parameters).data

    def pages(self, path: str, most: int, **parameters: Any) -> Iterator[Any]:
        """The pages of a list, up to `most` of them. Each is fetched only when it is needed."""
        response = self.request("GET", path, {"per_page": 100} | parameters)
        yield response.data
        for _ in range(most - 1):
            next_page = _NEXT_PAGE.search(response.headers.get("link", ""))
            if not next_page:
                return
            response = self.request("GET", next_page[1])
            yield response.data

    def graphql(self, query: str, optional: tuple[str, ...] = (), **variables: Any) -> Any:
        """An error under one of the `optional` fields leaves that field null."""
        if query.lstrip().startswith("mutation"):
            self.before_write()
        body = {"query": query, "variables": variables}
        answer = self.request("POST", self.connections.graphql_url, body=body).data
        all_errors = answer.get("errors") or []
        errors = [error for error in all_errors if set(optional).isdisjoint(error.get("path") or [])]
        if errors or not answer.get("data"):
            log.info("GraphQL refused a query: %.300s", errors)
            raise _graphql_error(errors)
        return answer["data"]

    def write(self, verb: str, path: str, body: Json | None = None, stored: Callable[[], Any] | None = None) -> Any:
        """GitHub may store a write and still answer with an error.

        So a write that must not happen twice gives `stored`, which looks for it after a failed try. Whatever that
        finds is returned, and the write is not sent again.
        """
        return self.request(verb, path, body=body, stored=stored, before_each_try=self.before_write).data

    def request(
        self,
        verb: str,
        url: str,
        parameters: Json | None = None,
        body: Json | None = None,
        *,
        stored: Callable[[], Any] | None = None,
        before_each_try: Callable[[], object] = lambda: None,
    ) -> Response:
        token = self.credential.token()
        for try_number in range(1, TRIES + 1):
            is_last_try = try_number == TRIES
            before_each_try()
            try:
                response = self.connections.send(verb, url, token=token, parameters=parameters, body=body)
                if self._has_moved(response):
                    url = response.headers["location"]
                    response = self.connections.send(verb, url, token=token, parameters=parameters, body=body)
                _raise_for_status(response, verb)
                return response
            except GitHubError as error:
                log.info("%s %s failed: %s", verb, urlsplit(url).path, error)
                if error.status == 401 and not is_last_try:
                    new_token = self.credential.token(refused=token)
                    if new_token != token:
                        token = new_token
                        continue
                if found := _wait_and_look(error, try_number, stored):
                    return Response(200, {}, found)
                if is_last_try:
                    raise
        raise AssertionError("the last try returns or raises")

    def _has_moved(self, response: Response) -> bool:
        """Whether it redirects to the same API, as for a renamed repository. PyGithub does not follow these."""
        if response.status not in (307, 308):
            return False
        target = urlsplit(response.headers.get("location", ""))
        api = urlsplit(self.connections.base_url)
        return target.scheme == api.scheme and target.netloc == api.netloc


def _wait_and_look(error: GitHubError, try_number: int, stored: Callable[[], Any] | None) -> Any:
    """Waits for the next try, and returns the write if the failed try stored it. Raises if waiting will not help."""
    seconds = 0.25 * 2**try_number if error.retry_after is None else error.retry_after
    if not error.is_transient or seconds > LONGEST_WAIT:
        raise error
    if try_number < TRIES:
        sleep(seconds)
    was_rate_limited = error.retry_after is not None  # Then GitHub did nothing with the request.
    if stored and not was_rate_limited:
        return stored()
    return None


def _raise_for_status(response: Response, verb: str) -> None:
    status = response.status
    data = response.data if isinstance(response.data, dict) else {}
    if _is_rate_limited(response, data):
        seconds = _rate_limit_wait(response.headers)
        raise GitHubError("GitHub's rate limit is reached", status, is_transient=True, retry_after=seconds)
    if status >= 500 or (status == 422 and "internal error" in str(data.get("errors"))):
        raise GitHubError(f"GitHub is unavailable ({status})", status, is_transient=True)
    is_download_link = status == 302 and verb == "GET"
    if status >= 300 and not is_download_link:
        log.info("GitHub answered %s: %.300s", status, data)
        raise _refusal(status)


def _is_rate_limited(response: Response, data: Json) -> bool:
    if response.status == 200:  # GraphQL reports its limit in the body.
        return "'RATE_LIMIT" in str(data.get("errors"))
    if response.status == 403:  # A missing permission has this status too.
        says_so = "rate limit" in str(data.get("message")).lower()
        return says_so or "retry-after" in response.headers or _is_quota_used_up(response.headers)
    return response.status == 429


def _is_quota_used_up(headers: dict[str, str]) -> bool:
    return headers.get("x-ratelimit-remaining") == "0"


def _rate_limit_wait(headers: dict[str, str]) -> float:
    if headers.get("retry-after", "").isdigit():
        return float(headers["retry-after"])
    if _is_quota_used_up(headers) and headers.get("x-ratelimit-reset", "").isdigit():
        return max(1, float(headers["x-ratelimit-reset"]) - time() + 1)
    return DEFAULT_RATE_LIMIT_WAIT


def _refusal(status: int) -> GitHubError:
    return GitHubError(_REFUSALS.get(status, f"GitHub refused the request ({status})"), status)


def _graphql_error(errors: list[Json]) -> GitHubError:
    if errors and errors[0].get("type") in _STATUS_OF_GRAPHQL_ERROR:
        return _refusal(_STATUS_OF_GRAPHQL_ERROR[errors[0]["type"]])
    return GitHubError("GitHub could not answer a query", is_transient=True)


def _tls_error(error: requests.exceptions.SSLError) -> GitHubError:
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return GitHubError(
            "GitHub's TLS certificate could not be verified: set CHECKREIN_CA_BUNDLE",
            kind=GitHubErrorKind.TLS_CERTIFICATE,
        )
    return GitHubError("the TLS connection to GitHub failed", is_transient=True, kind=GitHubErrorKind.TLS_CONNECTION)
