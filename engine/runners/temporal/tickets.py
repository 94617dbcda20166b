"""A ticket orders a job's turns: by generation, then by Temporal's attempt.

A worker that froze before it could claim a job holds an old ticket when it wakes, so it can't take the job back.
"""

_ATTEMPTS = 1 << 24


def ticket(generation: int, attempt: int) -> int:
    return generation * _ATTEMPTS + min(attempt, _ATTEMPTS - 1)


def generation_after(newest: int | None) -> int:
    return (newest or 0) // _ATTEMPTS + 1
