"""Turns accepted runs into drafts of skills, and reports on drafts. It never publishes."""
