import pytest

from bot.pulls.forge import AnchorRefused
from tests.fakes.scripts import BROKEN, CARD, LAST_ITEM, ORDERS, RIGHT, STOCK, THE_CALLER, WRONG, Reviewing, modules


def test_a_suggestion_is_posted_as_one_click(run, pr, claude):
    claude.script = Reviewing([LAST_ITEM | {"suggestion": f"    {RIGHT}"}])
    run(pr.opened())
    assert pr.threads[0]["body"].endswith(f"```suggestion\n    {RIGHT}\n```")


def test_a_finding_on_removed_code_is_anchored_on_the_left(run, pr, claude):
    claude.script = Reviewing([LAST_ITEM | {"quote": "if count <= item.left:", "side": "base"}])
    run(pr.opened())
    assert pr.threads[0]["side"] == "LEFT" and f"/blob/{pr.repo.main}/" in pr.checklist


def test_a_quote_that_runs_past_the_diff_is_anchored_on_its_part_inside(run, pr, claude):
    head = "".join(BROKEN[STOCK].splitlines(keepends=True)[:5])
    claude.script = Reviewing([LAST_ITEM | {"cue": WRONG, "quote": head, "suggestion": head.replace(WRONG, RIGHT)}])
    run(pr.opened())
    (thread,) = pr.threads
    assert (thread["start_line"], thread["line"]) == (2, 5)
    assert "Suggested in place of lines 1-5:" in thread["body"] and "```suggestion" not in thread["body"]


def test_a_finding_outside_the_diff_stands_in_the_reviews_body(run, pr, claude):
    claude.script = Reviewing([LAST_ITEM | THE_CALLER | {"cue": WRONG}])
    run(pr.opened())
    assert pr.threads == [] and f"[{ORDERS}:4]" in pr.reviews[0]["body"]


def test_a_link_to_an_odd_path_works(run, repo, claude):
    claude.script = Reviewing([LAST_ITEM | {"path": "a b/é#1.py"}])
    run((pr := repo.open({"a b/é#1.py": f"\x0c\r\n{WRONG}\r\n"})).opened())
    assert f"/blob/{pr.head}/a%20b/%C3%A9%231.py#L2)" in pr.checklist


def test_many_findings_get_thirty_threads_worst_first_and_all_are_listed(run, repo, claude):
    ((path, code),) = modules(1, lines=150).items()
    bugs = [
        CARD | {"path": path, "quote": line, "risk": "語" * 290, "detail": "語" * 2000} for line in code.splitlines()
    ]
    claude.script = Reviewing([*bugs[:-1], bugs[-1] | {"severity": "critical"}])
    run((pr := repo.open({path: code})).opened())
    output = pr.checks[0]["output"]
    assert len(pr.threads) == 30 and pr.threads[0]["line"] == 150 and "(critical)" in pr.items()[0]
    assert f"{150 - len(pr.items())} more did not fit" in pr.checklist
    assert max(len(post["body"].encode()) for post in [pr.checklist_comment, *pr.reviews]) < 65_536
    assert f"{output['summary']}{output['text']}".count("- [ ] ") > len(pr.items())


@pytest.mark.parametrize(("after", "threads"), [(False, 0), (True, 1)])
def test_a_refused_anchor_leaves_one_review_that_holds_the_finding(run, pr, forge, after, threads):
    forge.fail("post_review", AnchorRefused("no such line"), after=after)
    run(pr.opened())
    assert (len(pr.reviews), len(pr.threads)) == (1, threads)
    assert LAST_ITEM["risk"] in [*pr.reviews, *pr.threads][-1]["body"]
