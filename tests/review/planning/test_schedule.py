from tests.fakes.claude import Fail, Say
from tests.fakes.scripts import Reviewing, finder_does, modules


def test_a_large_change_is_read_once_with_one_outline_and_one_summary(reviewed, claude):
    files = modules(120)
    claude.script = lambda asked: Say("Done." if "written elsewhere" in asked.task else "Adds many units.")
    state = reviewed({}, files)
    tasks = claude.finder_tasks
    assert (state.run.status, state.summary) == ("complete", "Adds many units.") and len(tasks) > 1
    assert all(sum(f'<diff path="{path}"' in task for task in tasks) == 1 for path in files)
    assert len({task.partition("</files>")[0] for task in tasks}) == 1


def test_with_too_little_money_some_parts_are_finished_and_the_rest_named(reviewed, claude):
    claude.script = Reviewing(output_tokens=5000)
    files = modules(200)
    run = reviewed({}, files, max_budget_usd=1.5).run
    unread = {path for path in files if not any(f'<diff path="{path}"' in task for task in claude.finder_tasks)}
    assert run.status == "partial" and 0 < run.files_reviewed < 200 and claude.bill <= 1.5
    assert {gap.path for gap in run.unreviewed} == unread
    assert "`max_budget_usd` raises it" in run.unreviewed[0].reason


def test_a_conversation_that_hit_its_turn_limit_has_not_reviewed_its_files(reviewed, claude):
    claude.script = finder_does(forever=Say(calls=[("list_files", {})]))
    run = reviewed({}, modules(2), max_turns=3).run
    assert (run.status, run.files_reviewed) == ("partial", 0) and "limit of 3 turns" in run.unreviewed[0].reason


def test_parts_that_turn_out_dear_are_not_all_left_half_done(reviewed, claude):
    claude.script = finder_does(*[Say(calls=[("list_files", {"glob": "*.md"})], output_tokens=3000)] * 12)
    run = reviewed({}, modules(300)).run
    assert run.status == "partial" and run.files_reviewed >= 120


def test_a_part_that_the_content_filter_blocks_holds_up_no_other(reviewed, claude):
    blocked = Fail(400, "invalid_request_error", "Output blocked by content filtering policy")
    claude.script = lambda asked: blocked if '<diff path="lib/group0/unit0.py"' in asked.task else Say("Done.")
    assert reviewed({}, modules(120)).run.files_reviewed == 60
