import time

import pytest

from bot.github.answers import GitHubError
from bot.github.api import Api, Connections
from bot.github.app.auth import InstallationToken, app_api, token_api
from bot.settings import load_settings
from tests.fakes.processes import app_environment

WRITES = ["POST .*/check-runs", "POST .*/reviews", "POST .*/comments", "PATCH .*/check-runs"]


@pytest.mark.parametrize("request_", [*WRITES, "POST /graphql", "GET .*/compare"])
@pytest.mark.parametrize(("status", "stored"), [(502, False), (502, True), (0, False), (0, True)])
def test_a_request_that_fails_before_or_after_it_took_effect_happens_once(run, pr, github, request_, status, stored):
    github.fail(request_, status, stored=stored, times=2)
    run(pr.opened())
    assert (len(pr.comments), len(pr.reviews), len(pr.threads), len(pr.checks)) == (1, 1, 1, 1)
    assert pr.verdict == ("Complete", "neutral")


@pytest.mark.parametrize(
    ("status", "headers", "wait"),
    [(429, lambda: {"retry-after": 7}, 7), (403, lambda: {}, 60), (403, lambda: exhausted_for(30), 31)],
)
def test_both_kinds_of_rate_limit_are_waited_out(run, pr, github, no_waits, status, headers, wait):
    github.fail("POST /graphql", status, {"message": "You have exceeded a rate limit"}, headers())
    run(pr.opened())
    assert no_waits == [pytest.approx(wait, abs=5)] and pr.verdict == ("Complete", "neutral")


def exhausted_for(seconds):
    return {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + seconds}


def test_a_long_rate_limit_is_left_to_the_caller(run, pr, github, no_waits):
    github.fail("POST /graphql", 403, headers=exhausted_for(3000))
    with pytest.raises(GitHubError) as error:
        run(pr.opened(), will_retry=True)
    assert error.value.retry_after > 2900 and no_waits == []


def test_a_write_follows_a_redirect(run, pr, github):
    github.fail("POST .*/comments", 307, headers={"Location": f"{github.url}/repos/acme/store/issues/1/comments"})
    run(pr.opened())
    assert len(pr.items()) == 1


@pytest.mark.parametrize(("status", "body"), [(200, b""), (202, b"<html>")])
def test_a_success_without_json_is_tried_again(run, pr, github, status, body):
    github.fail("POST /graphql", status, body)
    run(pr.opened())
    assert pr.verdict == ("Complete", "neutral")


def test_a_redirect_to_a_sign_in_page_is_no_success(github):
    github.fail("GET /user", 302, headers={"Location": f"{github.url}/sign-in"})
    with pytest.raises(GitHubError, match="check GITHUB_API_URL"):
        token_api(load_settings()).get("/user")


def test_a_token_that_lapses_is_renewed(pr, github, monkeypatch):
    for name, value in app_environment().items():
        monkeypatch.setenv(name, value)
    settings = load_settings()
    api = Api(Connections(settings), InstallationToken(app_api(settings), 1, pr.repo.id))
    for _ in range(2):
        assert api.get("/repos/acme/store/collaborators/owner/permission") == {"permission": "write"}
        github.tokens.clear()
    assert github.count("access_tokens") == 2
