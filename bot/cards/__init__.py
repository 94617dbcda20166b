"""Turns what happened into what people see."""
