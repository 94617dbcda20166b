"""One breaker for a whole cluster. A healthy model's calls never touch its row."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from engine.model.breaker import Breaker, Circuit
from engine.model.cluster.replica import Member, Replica
from engine.model.cluster.rows import Lease, Row, Shared
from engine.model.messages import ModelError


class SharedBreaker(Replica[Circuit], Breaker):
    def __init__(self, member: Member, name: str, row: Row | None) -> None:
        Breaker.__init__(self)
        Replica.__init__(self, member, name, Circuit, row)
        self.circuit = self.shared.state

    def may_probe(self, now: float) -> bool:
        return super().may_probe(now) and not self.shared.leases

    @asynccontextmanager
    async def turn_to_probe(self, now: float) -> AsyncIterator[bool]:
        async with super().turn_to_probe(now) as is_first_here:
            if not is_first_here:
                yield False
                return
            try:
                await self.change_for_all(partial(self._take_lease, now))
                yield self.process in self.shared.leases
            finally:
                self.change(lambda shared: shared.leases.pop(self.process, None))

    def failed(self, error: ModelError, now: float, *, probe: bool = False) -> None:
        error = self._member.storable(error)
        self.change(lambda shared: shared.state.failed(error, now, probe=probe))

    def answered(self, now: float, *, probe: bool = False) -> None:
        if probe or self.circuit.failures or self.circuit.pauses:
            self.change(lambda shared: shared.state.answered(now, probe=probe))
        else:
            self.circuit.answered(now)

    def forget(self) -> None:
        self.change(lambda shared: vars(shared.state).update(vars(Circuit())))

    def _take_lease(self, now: float, shared: Shared[Circuit]) -> None:
        """Takes the right to probe, unless another process has it or has probed since this one last looked."""
        if not shared.leases and not shared.state.is_proven and now >= shared.state.probe_at:
            shared.leases[self.process] = Lease()

    def _show(self) -> None:
        super()._show()
        self.circuit = self.shared.state
