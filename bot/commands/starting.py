"""Starts a run in the chat that asked for it."""

import time
from dataclasses import replace

from sqlalchemy import Connection

from bot import chats
from bot.cards import run as cards
from bot.cards.presenter import card_slot
from bot.inbox.request import Request
from bot.outbox import rows as outbox
from engine.run import lifecycle, listing
from engine.run.lifecycle import Order
from engine.run.state import RunState
from engine.values import new_id


def start_here(request: Request, order: Order, connection: Connection) -> None:
    address = request.address
    # A slash command has no message to reply under, so its card opens a thread with a conversation of its own.
    opens = request.channel.threads_under_messages and address.thread is None and not request.incoming.private
    conversation_id = new_id() if opens else chats.ensure_conversation(connection, address)
    blueprint_id = order.blueprint_id or chats.blueprint_id(connection, address)
    lifecycle.start(
        connection, request.services, replace(order, conversation_id=conversation_id, blueprint_id=blueprint_id)
    )
    card = cards.card(listing.get(connection, order.id), RunState.load(connection, order.id), time.time())
    outbox.put_once(
        connection, address, card, card_slot(order.id), job_id=order.id, opens=conversation_id if opens else None
    )
