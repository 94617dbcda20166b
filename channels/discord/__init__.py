"""The Discord channel. Reading its settings does not import discord.py."""
