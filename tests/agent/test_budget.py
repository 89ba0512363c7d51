from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.agent import Agent, Budget, ModelCall, ModelSetupError, Outcome, PriceTable, Usage
from bot.agent.loop import WRAP_UP
from tests.fakes.claude import Fail, Say
from tests.fakes.scripts import in_turn


def read(size: int) -> str:
    """Returns so many characters."""
    return "é" * size


tokens = st.sampled_from([1, 500, 8_000, 100_000])
reads = st.lists(st.sampled_from([0, 300, 40_000]).map(lambda size: ("read", {"size": size})), min_size=1, max_size=3)
replies = st.one_of(
    st.builds(Say, calls=reads, output_tokens=tokens),
    st.builds(Say, calls=reads, output_tokens=tokens, cut=st.booleans()),
    st.builds(Say, st.just("Text."), stop=st.sampled_from(["max_tokens", "pause_turn", None]), output_tokens=tokens),
    st.builds(Say, error_in_stream=st.just("overloaded_error"), output_tokens=tokens),
    st.builds(Fail, st.sampled_from([0, 429, 529])),
)


@settings(max_examples=40)
@given(script=st.lists(replies, max_size=14), usd=st.floats(0.1, 3), at_once=st.integers(1, 4), counts=st.booleans())
def test_the_bill_never_passes_the_budget(model, claude, no_waits, script, usd, at_once, counts):
    claude.__init__(in_turn(*script, then=lambda asked: Say(calls=[("read", {"size": 9000})], output_tokens=100_000)))
    claude.counts_tokens, model.counts_tokens = counts, True
    agent = Agent(model, Budget(usd), "Read.", [read], max_turns=6)
    with ThreadPoolExecutor(at_once) as pool:
        results = list(pool.map(lambda number: list(agent.run(f"Task {number}"))[-1], range(at_once)))
    assert claude.bill <= agent.budget.spent + 1e-9 and agent.budget.spent <= usd
    assert sum(result.cost_usd for result in results) == pytest.approx(agent.budget.spent)
    assert all(asked.body["max_tokens"] >= 8_000 for asked in claude.asked) and not claude.refused


def test_max_tokens_is_lowered_to_fit_the_money_left(model, claude):
    (call,) = (event for event in Agent(model, Budget(0.25)).run("Hello") if isinstance(event, ModelCall))
    assert 8_000 < call.max_tokens < 16_000 and 0.249 < call.reserved_usd <= 0.25


def test_too_little_money_makes_no_call_and_names_the_limit(model, claude):
    *_, result = Agent(model, Budget(5, "the allowance"), kept_back_usd=4.9).run("Hello")
    assert (result.outcome, result.reason, claude.asked) == (Outcome.BUDGET, "the allowance", [])


def test_the_model_is_warned_before_the_money_runs_out(model, claude):
    claude.script = lambda asked: Say(calls=[("read", {"size": 10})], output_tokens=7_000)
    *_, result = Agent(model, Budget(1), tools=[read]).run("Read")
    assert (result.outcome, claude.asked[-1].notices) == (Outcome.BUDGET, [WRAP_UP])


def test_anothers_reservation_only_makes_a_call_wait(model, claude):
    agent = Agent(model, Budget(0.5))  # one reservation at a time
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda task: list(agent.run(task))[-1].outcome, "abcd")) == {Outcome.DONE}


def test_each_kind_of_token_has_its_price():
    price = PriceTable.load().price_of("claude-opus-5-6")
    assert price.cost(Usage(input=1, output=10, write_5m=100, write_1h=1000, read=10_000)) == pytest.approx(0.010704)


def test_a_model_without_a_price_is_refused_until_the_operator_adds_one(tmp_path):
    with pytest.raises(ModelSetupError, match="CHECKREIN_PRICES"):
        PriceTable.load().price_of("ours")
    (tmp_path / "prices.yml").write_text("models:\n  ours: {input: 1, output: 2, write_5m: 1, write_1h: 2, read: 0}")
    assert PriceTable.load(tmp_path / "prices.yml").price_of("ours").output == 2
