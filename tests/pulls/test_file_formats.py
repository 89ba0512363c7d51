"""Findings in files that the model is not shown as they are stored."""

import pytest

from tests.code.notebooks import PATH, line_of, notebook
from tests.fakes.scripts import Reviewing


def test_a_finding_follows_its_line_when_outputs_grow_and_that_costs_nothing(run, repo, claude):
    bug = {"path": PATH, "line": 1, "severity": "high", "risk": "It drops all", "quote": 'drop("all")'}
    claude.script = Reviewing([bug | {"suggestion": 'drop("old")'}])
    pr = repo.open({PATH: notebook(['drop("all")']) + "\n"})
    (finding,) = run(pr.opened()).state.findings
    assert (finding.anchor, finding.one_click, pr.threads) == (None, False, [])

    calls = len(claude.asked)
    rerun = notebook(['drop("all")'], plots=3)
    (finding,) = run(pr.push({PATH: rerun + "\n"})).state.findings
    assert (finding.place.line, finding.place.edited, len(claude.asked)) == (line_of(rerun, "drop("), False, calls)


@pytest.mark.parametrize(
    ("encoding", "anchor", "one_click"),
    [("utf-8", (2, 2), True), ("utf-8-sig", (2, 2), False), ("utf-16", None, False)],
)
def test_only_text_without_a_mark_gets_a_one_click_suggestion(run, repo, claude, encoding, anchor, one_click):
    bug = {"path": "a.psm1", "line": 2, "severity": "high", "risk": "It drops all", "quote": "drop all"}
    claude.script = Reviewing([bug | {"suggestion": "drop old"}])
    (finding,) = run(repo.open({"a.psm1": "# Größe\ndrop all\n".encode(encoding)}).opened()).state.findings
    assert (finding.place.line, finding.anchor, finding.one_click) == (2, anchor, one_click)
