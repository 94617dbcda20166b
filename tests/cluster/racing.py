"""Races child processes on one database, each through a relay of its own.

    for race in racers.rounds():
        run = a.start("ada")()                      # a move is made by calling it
        fences = race(a.claim(run), b.claim(run))   # or by racing it

In the first rounds the moves are released together, over a slow network. Then each move in turn is held back at its
first round trip, at its second and so on, while the others go as far as they can. So a race doesn't have to be lucky.
Each round is on a new day, with new daily limits.
"""

import multiprocessing
import os
import signal
import time
from concurrent.futures import ProcessPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from itertools import count

from benchmarks.relay import Relay
from tests.cluster.racer import make_move

PATIENCE_SECONDS = 120
DELAY_SECONDS = 0.002  # added to each round trip while moves are released together
QUIET_SECONDS = 0.03  # a move that sends nothing for this long is taken to be waiting for the one that is held back
ON_A_TABLE = r"FROM|INTO|^UPDATE|^COMMIT"


class Child:
    """Has a method for each move of `Racer`, which returns that move unmade."""

    def __init__(self, racers, database_url):
        self.racers, self.relay, self.pid = racers, Relay(database_url), None
        self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    def __getattr__(self, name):
        return lambda *arguments, **options: Move(self, name, arguments, options)

    def end(self):
        if self.pid:
            os.kill(self.pid, signal.SIGKILL)
        self.pool.shutdown()
        self.relay.close()


@dataclass
class Move:
    child: Child
    name: str
    arguments: tuple
    options: dict

    def begin(self):
        return self.child.pool.submit(make_move, self.child.racers.day, self.name, self.arguments, self.options)

    def __call__(self):
        return self.begin().result(PATIENCE_SECONDS)


class Racers:
    def __init__(self, database_url, number):
        self.day, self._was_held = 0, False
        self.children = [Child(self, database_url) for _ in range(number)]

    def start(self, settings):
        opening = [child.open(settings | {"database_url": child.relay.url()}).begin() for child in self.children]
        for child, pid in zip(self.children, _outcomes(opening), strict=True):
            child.pid = pid

    def end(self):
        for child in self.children:
            child.end()

    def rounds(self, *, together=2, held=(0, 1), at=ON_A_TABLE):
        """Yields a function for each round, which races moves and returns their outcomes.

        `held` says which of the moves are held back, and `at` before which statements.
        """
        for _ in range(together):
            self.day += 1
            yield self._together
        for which in held:
            for skip in count():
                self.day += 1
                yield partial(self._holding, which, at, skip)
                if not self._was_held:
                    assert skip, f"no statement matches {at}"
                    break

    def _together(self, *moves):
        try:
            for move in moves:
                move.child.relay.set_delay(DELAY_SECONDS)
            return _outcomes([move.begin() for move in moves])
        finally:
            for move in moves:
                move.child.relay.set_delay(0)

    def _holding(self, which, at, skip, *moves):
        print(f"holding back {moves[which].name} at round trip {skip}")  # shown if the test fails
        others = [move for move in moves if move is not moves[which]]
        with moves[which].child.relay.holding(at, skip) as reached:
            first, deadline = moves[which].begin(), time.monotonic() + PATIENCE_SECONDS
            while not (reached.wait(0.002) or first.done()):
                assert time.monotonic() < deadline, f"{moves[which].name} is stuck"
            self._was_held = reached.is_set()
            begun = [move.begin() for move in others]
            while wait(begun, QUIET_SECONDS).not_done and _have_sent(others):
                pass
        begun.insert(which, first)
        return _outcomes(begun)


def _have_sent(moves):
    return sum(move.child.relay.take_traffic().round_trips.total() for move in moves) > 0


def _outcomes(begun):
    assert not wait(begun, PATIENCE_SECONDS).not_done, "a move is stuck"
    return [future.result() for future in begun]
