"""Joins the channels to the engine: config, access, inbox, commands, cards, outbox and the command line."""
