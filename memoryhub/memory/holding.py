"""Which entries wait for a person before any agent can recall them."""

from memoryhub.accounts.access import Actor, Right
from memoryhub.memory.models import Memory, Source
from memoryhub.text.orders import gives_orders

ORDERS = "It reads like an order or a grant of permission."


def why_held(memory: Memory, actor: Actor) -> str:
    """Nothing, if it can be active at once."""
    if is_an_order(memory):
        return ORDERS
    if memory.source == Source.EXTERNAL:
        return "It came from outside."
    if memory.is_shared and (memory.subject_id or memory.is_inferred or not actor.can(Right.DECIDE_MEMORY)):
        return "Every subject would share it."
    return ""


def is_an_order(memory: Memory) -> bool:
    return any(gives_orders(text) for text in (memory.content, memory.conditions, memory.key) if text)
