import gzip
import tarfile

from bot.pulls.checklist.markers import unpack
from tests.fakes.claude import Fail, Say
from tests.fakes.scripts import (
    BROKEN,
    CARD,
    LAST_ITEM,
    MENDED,
    ORDERS,
    RIGHT,
    STOCK,
    THE_CALLER,
    WRONG,
    Reviewing,
    finder_does,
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


def test_a_review_that_reads_nothing_needs_few_requests_and_no_archive(run, repo, github):
    run(repo.open(modules(200)).opened())
    assert len(github.requests) <= 12 and not github.count("tarball")


def test_files_without_a_patch_and_past_githubs_list_are_reviewed(run, repo, claude):
    files = modules(3050, lines=1) | {"wide.py": "".join(f"name_{n} = '{'w' * 100}'\n" for n in range(2000))}
    run((pr := repo.open(files)).opened(), settings={"max_budget_usd": 25})
    shown = "".join(claude.finder_tasks)
    assert pr.verdict == ("Complete", "success") and "3051 of 3051 files" in pr.checklist
    assert shown.count("= lookup(") == 3050 and "+2000|name_1999" in shown


def test_a_truncated_tree_is_completed_or_disclosed(run, repo, github):
    repo.commit(modules(60, lines=1))
    github.tree_limit = 30
    run((whole := repo.open(BROKEN)).opened())
    github.tree_limit = 10
    run((cut := repo.open(BROKEN)).opened())
    assert ["too large to list" in pr.checklist for pr in (whole, cut)] == [False, True]


def test_search_fetches_the_archive_once_and_makes_up_for_what_it_lacks(run, repo, github, claude):
    repo.commit(modules(60, lines=1))
    repo.not_in_archive = {STOCK, *modules(60, lines=1)}
    claude.script = finder_does(Say(calls=[("search", {"pattern": "count < item"}), ("search", {"pattern": "place"})]))
    run(repo.open(BROKEN).opened())
    found = claude.asked[1].results[0][0]
    assert WRONG in found and "[10 files were not searched" in found and github.count("tarball") == 1


def test_an_archive_bomb_is_cut_off_and_the_files_come_from_their_blobs(run, pr, github, claude, caplog):
    member = tarfile.TarInfo("top/zeros")
    member.size = 10**10
    github.fail("GET /download", 200, gzip.compress(member.tobuf()) + gzip.compress(bytes(10**7)) * 1000)
    claude.script = finder_does(Say(calls=[("search", {"pattern": "place"})]))
    run(pr.opened())
    assert ORDERS in claude.asked[1].results[0][0] and "not read to its end" in caplog.text
