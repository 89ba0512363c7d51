import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import requests

from tests.fakes.processes import CHECKREIN, free_port, wait_for
from tests.fakes.scripts import BROKEN, PROJECT, Pause, Reviewing

ROOT = Path(__file__).parents[2]
GUNICORN = [sys.executable, "-m", "gunicorn", "app:app", "--config", ROOT / "gunicorn.conf.py", "--pythonpath", ROOT]


@pytest.fixture
def gunicorn(serve):
    """Starts the server in half the time of `checkrein serve`, which loads the app twice."""

    def gunicorn(port=None, **variables):
        port = port or free_port()
        return serve(port, [*GUNICORN, "--bind", f"127.0.0.1:{port}"], **variables)

    return gunicorn


@pytest.mark.parametrize(("command", "status"), [([CHECKREIN, "serve"], 2), ([*GUNICORN, "--bind", "127.0.0.1:0"], 4)])
def test_a_wrong_setting_ends_the_server(command, status):
    environment = os.environ | {"CHECKREIN_MAX_TURNS": "0"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr.count("checkrein: CHECKREIN_MAX_TURNS")) == (status, 1)


def test_a_worker_that_cannot_start_again_is_tried_until_it_can(gunicorn, tmp_path):
    server = gunicorn()
    worker = re.search(r"Booting worker with pid: (\d+)", server.log)[1]
    (tmp_path / ".env").write_text("CHECKREIN_MAX_TURNS=0\n")
    os.kill(int(worker), signal.SIGKILL)
    wait_for(lambda: "checkrein: CHECKREIN_MAX_TURNS" in server.log)
    (tmp_path / ".env").unlink()
    assert wait_for(server.is_up)


def test_gunicorns_main_process_holds_none_of_the_apps_libraries():
    listing = "import sys, bot.cli.main, bot.server.process; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", listing], text=True).split()
    assert "gunicorn" in loaded and {"pydantic", "flask", "sqlalchemy", "anthropic"}.isdisjoint(loaded)


def test_a_missed_event_is_asked_for_and_a_kill_costs_only_the_call_in_flight(gunicorn, github, pr, claude):
    claude.script = Pause(Reviewing(), when=lambda asked: asked.turn == 2)
    port = free_port()
    assert github.deliver(pr.opened(), f"http://127.0.0.1:{port}/webhook") == 0
    server = gunicorn(port)
    assert claude.script.reached.wait(30)
    server.kill()
    claude.script.resume.set()
    server = gunicorn()
    assert wait_for(lambda: pr.verdict) == ("Complete", "neutral")
    assert [asked.turn for asked in claude.asked] == [0, 1, 2, 2, 0]
    assert (len(pr.comments), len(pr.reviews), len(pr.checks)) == (1, 1, 1)
    wait_for(lambda: f'"delivery": "{github.deliveries[0]["guid"]}", "pull": "acme/store#1"' in server.log)


def test_on_sigterm_another_server_goes_on_and_without_its_database_it_says_so(gunicorn, postgres, github, pr, claude):
    claude.script = Pause(Reviewing(), when=lambda asked: asked.turn == 1)
    shared = {"DATABASE_URL": postgres.new_database(), "CHECKREIN_LEASE_SECONDS": "600"}
    first = gunicorn(**shared)
    github.deliver(pr.opened())
    assert claude.script.reached.wait(30)
    second = gunicorn(**shared)
    first.process.send_signal(signal.SIGTERM)
    wait_for(lambda: "ending, within 25 s" in first.log)
    claude.script.resume.set()
    assert first.process.wait(30) == 0
    assert wait_for(lambda: pr.verdict) == ("Complete", "neutral") and len(pr.checks) == 1
    assert [asked.turn for asked in claude.asked] == [0, 1, 2, 0]
    postgres.stop()
    try:
        assert github.deliver(pr.comment("/review")) == 503 == requests.get(f"{second.url}/healthz").status_code
    finally:
        postgres.start()


def test_stop_does_not_wait_in_line_and_a_burst_starves_no_other_repository(gunicorn, github, pr, claude):
    claude.script = Pause(Reviewing(), when=lambda asked: asked.turn == 1)
    gunicorn(CHECKREIN_CONCURRENCY="1")
    github.deliver(pr.opened())
    assert claude.script.reached.wait(30)
    burst, other = [pr.repo.open(BROKEN) for _ in range(20)], github.repository("acme/other", PROJECT).open(BROKEN)
    for event in (*(each.opened() for each in burst), other.opened(), pr.comment("/review stop")):
        github.deliver(event)
    wait_for(lambda: pr.reactions)
    assert len(claude.asked) == 2
    claude.script.resume.set()
    assert wait_for(lambda: pr.verdict) == ("Stopped", "cancelled") and len(pr.items()) == 1
    wait_for(lambda: other.checks)
    assert not burst[-1].verdict
