"""The [learning] section of the config."""

from pydantic import Field

from engine.money import PositiveUsd, Usd
from engine.values import Settings


class LearningSettings(Settings):
    background: bool = False  # whether `purser serve` learns by itself
    every_minutes: float = Field(60, gt=0)
    model: str = "default"  # writes drafts and reviews their safety; a replay uses the models of its run
    max_tokens: int = Field(4000, ge=1)
    cap_usd: PositiveUsd = 1.0  # for one draft, with its reports
    monthly_usd: Usd = 5.0
    cases: int = Field(3, ge=0, le=20)  # the most stored tasks that one evaluation replays
