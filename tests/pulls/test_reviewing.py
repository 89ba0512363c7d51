from bot.pulls.checklist.markers import unpack
from tests.fakes.claude import Fail
from tests.fakes.forge import ALWAYS
from tests.fakes.scripts import (
    LAST_ITEM,
    MENDED,
    RIGHT,
    STOCK,
    Reviewing,
    modules,
)


def test_an_opened_pull_request_gets_a_checklist_a_thread_and_a_check_run(run, pr, claude):
    handled = run(pr.opened())
    (item,) = pr.items()
    assert item.startswith(f"- [ ] (high) [{STOCK}:5](") and item.endswith(f"#L5) : {LAST_ITEM['risk']} · F1")
    assert [(thread["path"], thread["line"], thread["side"]) for thread in pr.threads] == [(STOCK, 5, "RIGHT")]
    assert pr.verdict == ("Complete", "neutral")
    assert "Tightens the stock check." in pr.checklist and "An aside" not in pr.checklist
    assert abs(handled.cost_usd - claude.bill) < 1e-9


def test_a_clean_change_is_green_and_notifies_nobody(run, repo):
    pr = repo.open(MENDED)
    run(pr.opened())
    assert (pr.verdict, pr.reviews) == (("Complete", "success"), [])


def test_a_key_that_a_finding_quotes_is_masked_everywhere(run, repo, claude):
    key = "ghp_" + "k" * 36
    leak = {"quote": key, "risk": f"{key} is committed", "detail": key, "suggestion": f"TOKEN = '{key}' or None"}
    claude.script = Reviewing([LAST_ITEM | {"path": "conf.py"} | leak], summary=f"Adds {key}.")
    run((pr := repo.open({"conf.py": f"TOKEN = '{key}'\n"})).opened())
    hidden = unpack(pr.checklist_comment["body"]).model_dump_json()
    assert key not in str([pr.comments, pr.reviews, pr.threads, pr.checks, hidden])
    assert "```suggestion" not in pr.threads[0]["body"]


def test_a_model_that_fails_is_named_on_the_pull_request_and_never_green(run, pr, claude):
    claude.script = lambda asked: Fail(401)
    run(pr.opened())
    assert pr.verdict == ("Failed", "neutral") and "ANTHROPIC" in pr.checklist


def test_the_pull_requests_cap_holds_over_its_life(run, pr, claude):
    claude.script = Reviewing(output_tokens=4000)
    for _ in range(6):
        run(pr.comment("/review full"), settings={"max_pr_budget_usd": 1})
    assert claude.bill <= 1 and "`CHECKREIN_MAX_PR_BUDGET_USD` raises it" in pr.checklist


def test_a_finding_in_the_diff_is_kept_when_its_file_cannot_be_fetched(run, pr, forge, claude):
    claude.script = Reviewing([LAST_ITEM | {"suggestion": f"    {RIGHT}"}])
    forge.fail("blob", times=ALWAYS)
    run(pr.opened())
    assert len(pr.items()) == 1 and "```suggestion" not in pr.threads[0]["body"]


def test_the_check_run_names_the_files_that_the_checklist_has_no_room_for(run, repo):
    run((pr := repo.open(modules(290, 1))).opened(), settings={"max_budget_usd": 0.01})
    assert all(f"`{path}`" in str(pr.checks[0]["output"]) for path in modules(290, 1))
