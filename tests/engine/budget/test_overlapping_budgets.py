"""The ledger under budgets that overlap, and that are added, changed, raised and removed while calls are open."""

from collections import Counter
from datetime import UTC, date, datetime

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from sqlalchemy import create_engine, insert, select

from engine.budget import ledger, named
from engine.budget.ledger import Call, Held, Queued
from engine.budget.limits import LimitSettings, Periods
from engine.budget.named import Budget, Budgets
from engine.budget.settings import BudgetSettings
from engine.requester import Requester
from engine.run.spending import Breakdown
from engine.schema.limit import Spender, Today
from engine.store import tables as t

pytestmark = pytest.mark.slow

NAMES, PEOPLE, CHATS, BLUEPRINTS = ("a_b", "axb", "a"), ("t:1", "t:2"), ("t:-1", "t:-2"), ("code", "data")
ADMIN = Requester(person="t:0", admin=True)
START = datetime(2026, 6, 29, 12, tzinfo=UTC).timestamp()


def some(choices):
    return st.lists(st.sampled_from(choices), unique=True, max_size=2)


DEFINITIONS = st.fixed_dictionaries(
    {
        "people": some(PEOPLE),
        "chats": some(CHATS),
        "blueprints": some(BLUEPRINTS),
        "day": st.sampled_from([None, 60, 150]),
        "month": st.sampled_from([None, 100, 250]),
    }
).filter(lambda given: given["people"] or given["chats"] or given["blueprints"])


def as_settings(given):
    daily, monthly = (given[period] and given[period] / 1e6 for period in ("day", "month"))
    lists = {key: given[key] for key in ("people", "chats", "blueprints")}
    return BudgetSettings(daily_usd=daily, monthly_usd=monthly, **lists)


class Overlaps(RuleBasedStateMachine):
    """Keeps its own books of what each budget covers, allows and was billed, and holds the ledger to them."""

    def __init__(self):
        super().__init__()
        self.engine = create_engine("sqlite://")
        self.db = self.engine.connect()
        self.db.info["signals"] = []
        used = (t.accounts, t.calls, t.runs, t.waiters, t.budgets, t.budget_entries, t.blueprints, t.facts)
        t.metadata.create_all(self.db, [*used, t.people])
        self.now, self.defined, self.configured = START, {"config": {}, "console": {}}, {}
        self.raised, self.billed, self.counts_in, self.unsettled, self.waiting = Counter(), Counter(), {}, {}, {}
        self.asked = 0

    def teardown(self):
        self.db.close()
        self.engine.dispose()

    @property
    def periods(self):
        return Periods(LimitSettings(total_monthly_usd=None), UTC, budgets=Budgets(self.configured))

    @property
    def in_force(self):
        return self.defined["console"] | self.defined["config"]

    def account(self, name, period):
        day = str(self.periods.today(self.now))
        return f"budget_daily:{day}:{name}" if period == "day" else f"budget_monthly:{day[:7]}:{name}"

    @initialize(first=DEFINITIONS, second=DEFINITIONS)
    def begin(self, first, second):
        self.define(NAMES[0], "config", first)
        self.define(NAMES[1], "console", second)

    @rule(name=st.sampled_from(NAMES), where=st.sampled_from(["config", "console"]), given=st.none() | DEFINITIONS)
    def define(self, name, where, given):
        before, were = self.in_force.get(name, {}), self.periods.budgets.in_force(self.db)
        self.defined[where][name] = given
        if not given:
            del self.defined[where][name]
        self.configured = {key: as_settings(one) for key, one in self.defined["config"].items()}
        if where == "console" and given:
            named.store(self.db, Budget.of(name, as_settings(given)))
        elif where == "console":
            named.remove(self.db, name)
        named.end_raises(self.db, were, self.periods.budgets.in_force(self.db))
        for period in ("day", "month"):
            if before.get(period) != self.in_force.get(name, {}).get(period):
                self.raised[self.account(name, period)] = 0

    @rule(
        work=st.tuples(st.sampled_from(PEOPLE), st.sampled_from(CHATS), st.sampled_from([None, *BLUEPRINTS])),
        amounts=st.lists(st.integers(1, 70), min_size=1, max_size=3),
        percent=st.sampled_from([0, 40, 100, 100]),
    )
    def reserve(self, work, amounts, percent):
        person, chat, blueprint = work
        for amount in amounts:
            self.asked += 1
            job = f"j{self.asked}"
            if blueprint:
                row = {"objective": "", "state": "running", "revision": 1, "created_at": 0}
                self.db.execute(insert(t.runs).values(id=job, person=person, place=chat, blueprint=blueprint, **row))
            call = Call(job, job, blueprint and job, person, "execute", None, "m", amount, self.asked, 100, chat=chat)
            self.attempt(call, blueprint, percent)

    def attempt(self, call, blueprint, percent):
        covering = {
            name: given
            for name, given in self.in_force.items()
            if call.person in given["people"] or call.chat in given["chats"] or blueprint in given["blueprints"]
        }
        allowed = {
            (key := self.account(name, period)): None if given[period] is None else given[period] + self.raised[key]
            for name, given in covering.items()
            for period in ("day", "month")
        }
        before = {row.key: row for row in self.rows(t.accounts)}
        settled = Counter({key: row.settled for key, row in before.items()})
        never_fits = {key for key, most in allowed.items() if most is not None and settled[key] + call.reserved > most}

        limits = self.periods.limits_of(self.db, Spender(call.person, None, call.chat, call.job_id), self.now)
        verdict = ledger.reserve(self.db, call, limits, self.now, str(self.periods.today(self.now)))

        after = {row.key: row for row in self.rows(t.accounts)}
        if isinstance(verdict, Held):
            self.counts_in[call.id], self.unsettled[call.id] = set(allowed), call.reserved * percent // 100
            self.billed.update(dict.fromkeys(allowed, self.unsettled[call.id]))
            for key, most in allowed.items():
                assert most is None or self.billed[key] <= after[key].settled + after[key].held <= most
            return
        assert all(row.held <= (before[key].held if key in before else 0) for key, row in after.items())
        if isinstance(verdict, Queued):
            assert not never_fits
            assert set(verdict.accounts) <= allowed.keys()
            assert self.waiting or any(after[key].held for key in verdict.accounts), "it waits for nothing"
            self.waiting[call.id] = (call, blueprint, percent)
        else:
            key = verdict.limit.account
            assert after[key].settled + call.reserved > allowed[key]

    @precondition(lambda self: self.waiting)
    @rule(data=st.data())
    def ask_again(self, data):
        self.attempt(*self.waiting.pop(data.draw(st.sampled_from(sorted(self.waiting)))))

    @precondition(lambda self: self.unsettled)
    @rule(data=st.data(), known=st.booleans())
    def settle(self, data, known):
        call = data.draw(st.sampled_from(sorted(self.unsettled)))
        ledger.settle(self.db, call, self.unsettled.pop(call) if known else None)

    @rule(name=st.sampled_from(NAMES), period=st.sampled_from(["day", "month"]), amount=st.integers(1, 80))
    def raise_a_limit(self, name, period, amount):
        if self.in_force.get(name, {}).get(period):
            budget = self.periods.budgets.in_force(self.db)[name]
            ledger.raise_limit(self.db, budget.limit(Today(self.periods.today(self.now), UTC), period), amount)
            self.raised[self.account(name, period)] += amount

    @rule()
    def a_day_passes(self):
        self.now += 86_400

    def rows(self, table):
        return self.db.execute(select(table)).all()

    @invariant()
    def each_account_is_the_sum_of_the_calls_that_it_covered_when_they_were_made(self):
        every_call = self.rows(t.calls)
        for account in (row for row in self.rows(t.accounts) if row.key.startswith("budget_")):
            own = [call for call in every_call if account.key in self.counts_in[call.id]]
            assert account.held == sum(call.reserved for call in own if call.state == "open")
            assert account.settled == sum(call.cost for call in own if call.state != "open")

    @rule(name=st.sampled_from(NAMES))
    def the_reports_agree_with_the_ledger(self, name):
        months = [row for row in self.rows(t.accounts) if row.key.startswith("budget_monthly:")]
        counted = sum(row.settled + row.held for row in months if row.key.endswith(f":{name}"))
        whole = Breakdown.read(self.db, ADMIN, date.min, date.max)
        assert {row.key: row.cost for row in whole.by("budget")}.get(name, 0) == counted
        assert Breakdown.read(self.db, ADMIN, date.min, date.max, budget=name).total.cost == counted
        assert sum(row.cost for row in whole.by("chat")) == whole.total.cost == sum(c.cost for c in self.rows(t.calls))


TestOverlaps = Overlaps.TestCase
TestOverlaps.settings = settings(
    derandomize=True, deadline=None, database=None, max_examples=50, stateful_step_count=40
)
