"""`/review ask`: the model answers a maintainer's question from the code."""

from dataclasses import replace

from bot.agent import ModelSetupError, Outcome, Result
from bot.code.source import SourceError
from bot.pulls import obstacles
from bot.pulls.checklist.render import dollars
from bot.pulls.decision import Answer, Question
from bot.pulls.posts import inert
from bot.pulls.posts.sizes import MAX_BODY_BYTES, bytes_of
from bot.pulls.publish import Publisher
from bot.pulls.work.background import context_of
from bot.pulls.work.paid_work import PaidWork
from bot.review.assignment import Assignment
from bot.review.roles.answerer import ask
from bot.review.state import State

LONGEST_ANSWER = 12_000  # characters


def answer_question(question: Question, state: State, work: PaidWork, publisher: Publisher) -> State:
    if publisher.has_answered(question.key):
        return state
    context = replace(context_of(work.snapshot), failing_checks=())
    assignment = Assignment(work.source, work.snapshot.tip, context, state)
    try:
        reviewer = work.reviewer()
        state = work.pay_in_advance(state, publisher.save)
        result = ask(f"ask-{question.key}", question.text, assignment, reviewer)
        if not result.text:
            publisher.note_obstacle(obstacles.no_answer(result, reviewer.limits))
        text = _text_of(result, work)
    except SourceError as error:
        publisher.note_obstacle(obstacles.unreadable_for_answer(error))
        text = f"No answer: the change could not be read: {error}."
    except ModelSetupError:
        text = "No answer: the model is not set up. `checkrein doctor` tells the operator why."
    publisher.answer(Answer(question.key, text))
    return state


def _text_of(result: Result, work: PaidWork) -> str:
    limit = inert.inline(work.reviewer().limits.explain(result.outcome, result.reason))
    if not result.text:
        return f"No answer: {limit or 'the model gave none'}."
    said = work.reviewer().secrets(result.text)[:LONGEST_ANSWER]
    if len(result.text) > LONGEST_ANSWER:
        said += " […]"
    text = inert.paragraphs(said)
    if bytes_of(text) > MAX_BODY_BYTES - 1000:  # escaping can make it many times longer
        text = inert.inline(text, 5000)

    blocks = [text]
    if result.outcome != Outcome.DONE:
        blocks.append(f"This answer was cut short: {limit}.")
    cost = dollars(result.cost_usd, is_at_most=work.cost_is_at_most)
    blocks.append(f"<sub>At {work.snapshot.head[:7]} · {cost}</sub>")
    return "\n\n".join(blocks)
