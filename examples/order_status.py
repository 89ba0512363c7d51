"""An agent with two tools and a one-dollar budget. Needs ANTHROPIC_API_KEY.

Usage: python examples/order_status.py "Where is order 1042?"
"""

import sys

from bot.agent import Agent, Budget, Model, Result, ToolCall, ToolError

ORDERS = {1042: {"item": "Kettle", "parcel": "PX-7"}}
PARCELS = {"PX-7": "Left the Leeds depot at 06:10, due today"}


def look_up_order(number: int) -> dict[str, str]:
    """Returns an order's item and the code of its parcel."""
    if number not in ORDERS:
        raise ToolError(f"There is no order {number}. Ask the customer to check the number.")
    return ORDERS[number]


def track_parcel(code: str) -> str:
    """Returns where a parcel is now. Get its code from look_up_order."""
    return PARCELS.get(code, "The carrier has not scanned it yet")


agent = Agent(
    model=Model.connect("claude-sonnet-5-6"),
    budget=Budget(usd=1.00),
    system="You answer customers' questions about their orders, in one or two sentences.",
    tools=[look_up_order, track_parcel],
    max_turns=8,
)

for event in agent.run(" ".join(sys.argv[1:]) or "Where is order 1042?"):
    if isinstance(event, ToolCall):
        print(f"> {event.name} {event.arguments}")
    elif isinstance(event, Result):
        print(event.text or event.reason)
        print(f"{event.outcome} after {event.turns} turns, ${event.cost_usd:.4f}")
