"""Purser's own instructions to models. A blueprint adds to them and never replaces them."""

from functools import cache
from importlib.resources import files


@cache
def instructions(name: str) -> str:
    return files(__name__).joinpath(f"{name}.txt").read_text(encoding="utf-8").strip()
