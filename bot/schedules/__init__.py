"""Runs that start by themselves, once or again and again."""
