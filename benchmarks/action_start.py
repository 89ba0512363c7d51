"""`python -m benchmarks.action_start`: the Action's own two steps on an empty machine. It needs `uv` and a registry."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import click
import yaml

from tests.fakes import processes
from tests.fakes.claude import FakeClaude
from tests.fakes.github import FakeGitHub
from tests.fakes.scripts import BROKEN, PROJECT, Reviewing

ROOT = Path(__file__).parents[1]
RUNS = 5


def seconds_of_step(name, action, variables):
    steps = yaml.safe_load((action / "action.yml").read_text())["runs"]["steps"]
    (script,) = [step["run"] for step in steps if step.get("name") == name]
    start = time.monotonic()
    subprocess.run(["bash", "-ec", script], cwd=action, env=variables, check=True, capture_output=True)
    return time.monotonic() - start


def cold_start(revision, folder):
    action = folder / "action"
    action.mkdir()
    archive = subprocess.check_output(["git", "archive", revision], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=action, check=True)
    runner = {"RUNNER_TEMP": str(folder), "UV_CACHE_DIR": str(folder / "downloads")}
    install = seconds_of_step("Install Checkrein", action, os.environ | runner)
    installed = [path for path in (folder / "checkrein" / "lib").rglob("*") if "__pycache__" not in path.parts]

    with FakeGitHub() as github, FakeClaude(Reviewing()) as claude:
        pull = github.repository("acme/store", PROJECT).open(BROKEN)
        name, payload = pull.opened()
        (folder / "event.json").write_text(json.dumps(payload))
        event = {"GITHUB_EVENT_NAME": name, "GITHUB_EVENT_PATH": str(folder / "event.json")}
        variables = processes.environment(folder, github, claude) | runner | event | {"GITHUB_TOKEN": github.token()}
        review = seconds_of_step("Review", action, variables)
        assert pull.verdict[0] == "Complete"
    return {
        "packages": sum(path.suffix == ".dist-info" for path in installed),
        "MB installed": sum(path.stat().st_size for path in installed) / 1e6,
        "seconds to install": install,
        "seconds to start and review one file": review,
    }


@click.command()
@click.argument("revision", default="HEAD")
def main(revision):
    """Prints the medians of five cold starts of this commit."""
    runs = []
    for _ in range(RUNS):
        with tempfile.TemporaryDirectory() as name:
            runs.append(cold_start(revision, Path(name)))
    for figure in runs[0]:
        click.echo(f"{figure:40}{statistics.median(run[figure] for run in runs):8.1f}")


if __name__ == "__main__":
    main()
