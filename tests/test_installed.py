"""`.ci/check-package` runs these against an installed wheel, through CHECKREIN_COMMAND."""

import subprocess

import requests

from tests.fakes.processes import CHECKREIN, wait_for


def test_the_command_reviews_a_pull_request_and_shows_it(serve, github, pr):
    server = serve(CHECKREIN_ADMIN_TOKEN="a-password")
    assert github.deliver(pr.opened()) == 202
    assert wait_for(lambda: pr.verdict) == ("Complete", "neutral")
    assert "acme/store" in requests.get(server.url, auth=("", "a-password")).text
    assert requests.get(f"{server.url}/static/base.css").ok


def test_help_and_version_import_no_heavy_library(variables):
    for flag in ("--help", "--version"):
        done = subprocess.run(
            [CHECKREIN, flag], env=variables | {"PYTHONPROFILEIMPORTTIME": "1"}, capture_output=True, text=True
        )
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert "checkrein" in done.stdout and "click" in imported
        assert not imported & {"anthropic", "dbos", "flask", "github", "pydantic", "sqlalchemy"}
