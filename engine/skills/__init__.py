"""Reviewed instructions that a planner can bind to a node, in the Agent Skills format."""
