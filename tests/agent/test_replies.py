"""Replies that say nothing, wholly or in one block."""

import pytest

from bot.agent import Agent, Budget, Outcome, Usage
from bot.agent.history import History, opening
from bot.agent.loop import WAS_EMPTY
from bot.agent.reply import FILLER, Reply
from tests.agent.test_loop import ADD, MemoryLedger, add
from tests.fakes.claude import Fail, Say
from tests.fakes.scripts import Reviewing, in_turn, modules

pytestmark = pytest.mark.usefixtures("no_waits")


def result_of(model, ledger=None, **limits):
    *_, result = Agent(model, Budget(10, ledger=ledger or MemoryLedger()), tools=[add], **limits).run("Sum.")
    return result


@pytest.mark.parametrize("before", [[], [ADD], [Say("So far.", stop="pause_turn")]], ids=["first", "tool", "pause"])
@pytest.mark.parametrize("empty", [Say(), Say(" \n"), Say(stop="stop_sequence")])
def test_an_empty_reply_is_asked_for_once_more(model, claude, before, empty):
    claude.script = in_turn(*before, empty, Say("It is 3."))
    result = result_of(model)
    assert (result.outcome, result.text) == (Outcome.DONE, "It is 3.")
    assert claude.asked[-1].turn == len(before)
    assert claude.asked[-1].body["messages"][-1]["content"][-1]["text"] == WAS_EMPTY


def test_a_second_empty_reply_is_not_done_and_both_are_paid_for(model, claude):
    claude.script = lambda asked: Say()
    result = result_of(model)
    assert (result.outcome, result.reason, len(claude.asked)) == (
        Outcome.EMPTY,
        "the model gave an empty reply twice",
        2,
    )
    assert result.cost_usd == pytest.approx(claude.bill)


def test_work_between_two_empty_replies_earns_another_try(model, claude):
    claude.script = in_turn(Say(), ADD, Say(), Say("It is 3."))
    assert result_of(model).outcome == Outcome.DONE


@pytest.mark.parametrize(("replies", "max_turns"), [([Say()], 1), ([ADD, Say()], 3)])
def test_an_empty_reply_at_a_limit_ends_with_that_limit(model, claude, replies, max_turns):
    claude.script = in_turn(*replies)
    assert (result_of(model, max_turns=max_turns).outcome, len(claude.asked)) == (Outcome.MAX_TURNS, len(replies))


@pytest.mark.parametrize("stored", [1, 2, 3, 4])
def test_resuming_sends_the_same_prompts_with_one_reminder(model, claude, stored):
    replies = [Say(), Fail(500), ADD, Say("It is 3.")]
    claude.script = in_turn(*replies)
    ledger = MemoryLedger()
    result_of(model, ledger)
    prompts = [asked.body["messages"] for asked in claude.asked]
    assert str(prompts[-1]).count(WAS_EMPTY) == 1

    del ledger.attempts[stored:]
    claude.asked.clear()
    claude.script = in_turn(*replies[stored:])
    assert result_of(model, ledger).text == "It is 3."
    assert [asked.body["messages"] for asked in claude.asked] == prompts[stored:]


def test_a_part_that_gets_empty_replies_is_unreviewed_and_stops_no_other(reviewed, claude, monkeypatch):
    monkeypatch.setattr("bot.review.planning.schedule.PARTS_AT_ONCE", 1)
    claude.script = in_turn(Say(), Say(), then=Reviewing())
    files = modules(40, 100)
    run = reviewed({"README.md": "Hello\n"}, files).run
    assert run.status == "partial" and 0 < len(run.unreviewed) < len(files)
    assert {gap.reason for gap in run.unreviewed} == {"the model gave an empty reply twice"}


THINKING = {"type": "thinking", "thinking": "", "signature": "signed"}
REDACTED = {"type": "redacted_thinking", "data": "sealed"}
CALL = {"type": "tool_use", "id": "toolu_1", "name": "add", "input": {}}


def text(words):
    return {"type": "text", "text": words}


@pytest.mark.parametrize(
    ("content", "sent_back"),
    [
        ([THINKING, text(""), THINKING, CALL], [THINKING, text(FILLER), THINKING, CALL]),
        ([REDACTED, CALL, text("\n\n"), THINKING, CALL], [REDACTED, CALL, text(FILLER), THINKING, CALL]),
        ([text("\n"), THINKING, text(" "), CALL], [THINKING, CALL]),
        ([text(""), CALL], [CALL]),
    ],
)
def test_blank_text_keeps_its_place_only_between_thinking_blocks(content, sent_back):
    reply = Reply(content, "tool_use", Usage())
    history = History()
    history.add({"opening": opening("", [], ["Sum."])})
    history.add_reply(reply)
    assert history.prompt["messages"][-1]["content"] == sent_back
    assert reply.texts == []
