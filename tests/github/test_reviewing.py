from tests.fakes.scripts import LAST_ITEM, MENDED, STOCK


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
