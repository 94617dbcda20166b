"""Telegram, through aiogram. Importing `settings` does not load aiogram, which takes seconds."""
