import pytest

from bot.github.app.auth import app_api
from bot.pulls.forge import ForgeError
from bot.server.policies import Policies
from bot.settings import load_settings
from tests.fakes import processes


@pytest.fixture
def policies(github, monkeypatch, tmp_path, no_waits):
    (tmp_path / "defaults.yml").write_text("drafts: true")
    for name, value in (processes.app_environment() | {"CHECKREIN_DEFAULT_CONFIG": "defaults.yml"}).items():
        monkeypatch.setenv(name, value)
    settings = load_settings()
    return Policies(settings, app_api(settings))


def above(policies, repo="acme/store", will_retry=False):
    return policies.above(repo, 1, will_retry=will_retry)


def test_a_policy_holds_for_its_owner_alone_and_is_read_again_after_a_while(policies, github, monkeypatch):
    policy = github.repository("acme/.github", {"checkrein.yml": "fail_on: high"})
    assert [above(policies, repo).config.fail_on for repo in ("acme/store", "globex/store")] == ["high", None]
    policy.commit({"checkrein.yml": "fail_on: low"})
    requests = len(github.requests)
    assert above(policies, "acme/other").config.fail_on == "high" and len(github.requests) == requests
    monkeypatch.setattr("bot.server.policies.monotonic", lambda: float("inf"))
    assert above(policies).config.fail_on == "low"


def test_an_owner_without_a_policy_has_the_operators_config_as_it_is_now(policies, tmp_path):
    assert above(policies).config.drafts and not above(policies).gate_is_unknown
    (tmp_path / "defaults.yml").write_text("fail_on: low")
    assert above(policies).config.fail_on == "low"
    (tmp_path / "defaults.yml").unlink()
    assert above(policies).gate_is_unknown


def test_in_an_outage_the_job_waits_or_else_the_gate_stays_shut(policies, github):
    github.repository("acme/.github", {"checkrein.yml": "fail_on: high"})
    github.fail("POST /graphql", times=8)
    with pytest.raises(ForgeError):
        above(policies, will_retry=True)
    assert above(policies).gate_is_unknown and not above(policies).gate_is_unknown
