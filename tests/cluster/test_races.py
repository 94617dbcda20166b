"""Real processes race each other on real Postgres. tests/cluster/racing.py says how."""

import asyncio
from collections import Counter
from contextlib import AsyncExitStack, closing

import pytest
from sqlalchemy import delete, select

from benchmarks.rig import MODEL, RUN, Chats
from channels.messages import Command, Press
from channels.settings import ChannelSettings
from engine.events import Answered, RunEnded
from engine.money import micro
from engine.schema.question import Question
from engine.store import jobs, tables
from engine.store.opening import open_store
from engine.values import new_id
from tests.cluster.racer import person
from tests.cluster.racing import Racers

pytestmark = pytest.mark.slow

MOST_RUNS = 2
TOTAL, TEAM = micro(10), micro(5)  # the daily limits
EVERYONE, IN_THE_TEAM = ("ada", "ben", "cy"), ("tia", "tom")
SHORT_OF_MONEY = ("pat", "pia")  # their budget has no room for any call
LONG = "Compare the offers. " * 1000  # its first call needs a larger raise than a short objective's
ASKING = r"questions|^UPDATE jobs SET active"  # a turn's statements from its question until it is released
RAISING = r"^UPDATE (accounts|questions|jobs)|^COMMIT"
SETTINGS = {
    "timezone": "UTC",
    "cluster": {"temporal": "127.0.0.1:1"},  # never connected to: the tests hand out the turns
    "channels": {Chats.name: ChannelSettings(admins=["olga", "otto"])},
    "models": {"default": MODEL | {"input_usd_per_mtok": 10}},
    "limits": {"total_daily_usd": 10, "total_monthly_usd": 1e6, "max_runs_per_user": MOST_RUNS},
    "budgets": {
        "team": {"people": [*map(person, IN_THE_TEAM)], "daily_usd": 5},
        "tiny": {"people": [*map(person, SHORT_OF_MONEY)], "daily_usd": 0.001},
    },
    "blueprints": {"quick": {"pipeline": "direct", "execute": {"tools": []}}},
}


class Database:
    """The tests' own view, which goes through no relay."""

    def __init__(self, folder, url):
        self._loop, self._stack = asyncio.new_event_loop(), AsyncExitStack()
        self._store = self._loop.run_until_complete(self._stack.enter_async_context(open_store(folder, url)))

    def close(self):
        self._loop.run_until_complete(self._stack.aclose())
        self._loop.close()

    def read(self, work):
        return self._loop.run_until_complete(self._store.read(work))

    def rows(self, table, **where):
        return self.read(lambda connection: connection.execute(select(table).filter_by(**where)).all())

    def job(self, run):
        [job] = self.rows(tables.jobs, id=run)
        return job

    def events(self, run, kind=object):
        return [event for _, event in self.read(lambda c: jobs.read(c, run)) if isinstance(event, kind)]

    def questions(self):
        return [Question.model_validate_json(row.data) for row in self.rows(tables.questions)]

    def raised(self):
        return sum(account.raised for account in self.rows(tables.accounts))

    def forget_all_work(self):
        def forget(connection):
            for name in ("jobs", "events", "runs", "questions", "calls", "accounts", "waiters", "inbox", "outbox"):
                connection.execute(delete(tables.metadata.tables[name]))

        self._loop.run_until_complete(self._store.write(forget))

    def assert_accounts_add_up(self):
        expected = Counter()
        for call in self.rows(tables.calls):
            parts = {"held": call.reserved, "open_calls": 1} if call.state == "open" else {"settled": call.cost}
            expected.update({(key, part): amount for key in call.accounts for part, amount in parts.items()})
        accounts, parts = self.rows(tables.accounts), ("settled", "held", "open_calls")
        assert Counter({(row.key, part): getattr(row, part) for row in accounts for part in parts}) == expected


@pytest.fixture(scope="module")
def shared(servers, new_database, tmp_path_factory):
    folder, url = tmp_path_factory.mktemp("races"), servers.database_url(name := new_database())
    racers = Racers(url, 3)
    try:
        racers.start(SETTINGS | {"data_dir": folder})
        with closing(Database(folder, url)) as database:
            yield racers, database
    finally:
        racers.end()
        servers.sql(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def db(shared):
    return shared[1]


@pytest.fixture
def children(shared):
    return shared[0].children


@pytest.fixture
def rounds(shared, db):
    """`Racers.rounds`, with no work left over from the round before."""

    def afresh(**options):
        for race in shared[0].rounds(**options):
            db.forget_all_work()
            yield race

    return afresh


def claimed(child, name):
    run = child.start(name)()
    assert child.claim(run)() == 1
    return run


def parked(child, name, *objective, **options):
    run = child.start(name, *objective, **options)()
    child.take_turn(run)()
    return run


def assert_goes_on(db, child, run):
    """The run has made its call, or is due and makes it in its next turn."""
    if not db.rows(tables.calls, job_id=run):
        assert db.job(run).wake_at <= 0, "it is parked, and nothing will wake it"
        child.take_turn(run, 2)()
        assert db.rows(tables.calls, job_id=run)


@pytest.mark.parametrize(
    ("people", "limit", "spent"),
    [(EVERYONE, TOTAL, 1000), (IN_THE_TEAM, TEAM, 1000), (EVERYONE, TOTAL, 0)],
    ids=["the total", "a team's", "the day's first calls"],
)
def test_two_calls_for_the_last_of_a_limit(rounds, children, db, people, limit, spent):
    a, b, _ = children
    for race in rounds(held=[0], at="accounts"):
        one, other = claimed(a, people[0]), claimed(b, people[1])
        if spent:
            assert a.spend(one, spent)() == "paid"
        most = limit * 3 // 5
        assert sorted(race(a.spend(one, most), b.spend(other, most))) == ["OutOfBudget", "paid"]
        assert b.spend(other, limit - spent - most)() == "paid"
        assert a.spend(one, 1)() == "OutOfBudget"
        db.assert_accounts_add_up()


def test_a_crowd_spends_a_limit_to_its_end_and_no_further(rounds, children, db):
    for race in rounds(held=[]):
        runs = [claimed(child, name) for child, name in zip(children, EVERYONE, strict=True)]
        amount, cost = TOTAL // 5, TOTAL // 10
        paid = race(*(child.spend_all(run, amount, cost) for child, run in zip(children, runs, strict=True)))
        assert sum(paid) == 9  # the tenth call's worst case doesn't fit
        assert sum(call.cost for call in db.rows(tables.calls)) == 9 * cost
        assert not db.rows(tables.waiters)
        db.assert_accounts_add_up()


def test_two_workers_with_one_ticket_make_one_claim(rounds, children, db):
    a, b, _ = children
    for race in rounds(held=[0]):
        run = a.start("ada")()
        assert Counter(race(a.claim(run), b.claim(run))) == {1: 1, None: 1}
        assert db.job(run).fence == 1


def test_of_two_workers_the_one_with_the_newer_ticket_keeps_the_job(rounds, children, db):
    a, b, _ = children
    for race in rounds():
        run = a.start("ada")()
        older, newer = race(a.claim(run, 1), b.claim(run, 2))
        assert (older, newer) in [(None, 1), (1, 2)]
        assert (db.job(run).fence, db.job(run).ticket) == (newer, 2)


@pytest.mark.parametrize(("name", "cap_usd"), [("ada", 0.001), ("pat", 100)], ids=["a cap", "a daily limit"])
def test_two_presses_on_one_question_give_one_answer_and_one_raise(rounds, children, db, name, cap_usd):
    a, b, _ = children
    for race in rounds(held=[0], at="questions|accounts"):
        run = parked(a, name, cap_usd=cap_usd)
        [question] = db.questions()
        press = Press(payload=f"answer:{question.id}:approve")
        race(a.message("olga", press), b.message("otto", press))
        assert len(db.events(run, Answered)) == 1
        assert db.raised() == question.amount > 0
        assert db.job(run).wake_at <= 0


def test_a_press_on_a_question_that_is_just_being_asked_wakes_the_run(rounds, children, db):
    a, b, _ = children
    for race in rounds(together=0, held=[0], at=ASKING):
        run = a.start("ada", cap_usd=0.001)()
        _, pressed = race(a.take_turn(run), b.approve("ada", run))
        assert pressed or b.approve("ada", run)()
        assert len(db.events(run, Answered)) == 1
        assert_goes_on(db, a, run)


def test_two_jobs_that_reach_one_limit_share_one_question(rounds, children, db):
    a, b, c = children
    for race in rounds(held=[0], at="questions"):
        runs = a.start("pat", LONG)(), b.start("pia")()
        race(a.take_turn(runs[0]), b.take_turn(runs[1]))
        one, other = db.questions()
        assert (one.id, one.amount) == (other.id, other.amount)
        assert c.approve("olga", runs[0])()
        assert db.raised() == one.amount
        assert [(len(db.events(run, Answered)), db.job(run).wake_at <= 0) for run in runs] == [(1, True)] * 2


@pytest.mark.parametrize(
    ("held", "at"),
    [(0, ASKING), (1, RAISING)],
    ids=["the job held", "the raise held"],
)
def test_a_raise_leaves_no_job_parked_that_was_just_asking(rounds, children, db, held, at):
    a, b, _ = children
    for race in rounds(together=1, held=[held], at=at):
        first, second = parked(a, "pat", LONG), a.start("pia")()
        [question] = db.questions()
        assert race(a.take_turn(second), b.approve("olga", first))[1]
        assert db.raised() == question.amount
        assert db.job(first).wake_at <= 0
        assert_goes_on(db, a, second)


def assert_presented(db, run, *problems):
    shown = [row.message for row in db.rows(tables.outbox)]
    assert [sum(problem in message for message in shown) for problem in problems] == [1] * len(problems)
    job = db.job(run)
    assert (job.presented_seq, job.unpresented) == (job.last_seq, None)


def test_an_event_that_comes_while_its_job_is_presented_is_presented_once(rounds, children, db):
    a, b, _ = children
    for race in rounds():
        run = claimed(a, "ada")
        a.report(run, "the earlier problem")()
        race(a.report(run, "the later problem"), b.present())
        b.present()()
        assert_presented(db, run, "the earlier problem", "the later problem")


def test_two_presenters_present_an_event_once(rounds, children, db):
    a, b, _ = children
    for race in rounds(held=[0]):
        run = claimed(a, "ada")
        a.report(run, "the only problem")()
        race(a.present(), b.present())
        assert_presented(db, run, "the only problem")


@pytest.mark.parametrize(("content", "runs"), [(RUN, 1), (Command(name="runs"), 0)], ids=["a run", "a reply"])
def test_a_message_that_reaches_two_gateways_is_handled_once(rounds, children, db, content, runs):
    a, b, _ = children
    for race in rounds(held=[0], at="inbox|INTO outbox"):
        race(a.message("ada", content, key=(key := new_id())), b.message("ada", content, key=key))
        assert [row.state for row in db.rows(tables.inbox)] == ["done"]
        assert len(db.rows(tables.runs)) == runs
        assert len(db.rows(tables.outbox)) == 1


def test_a_request_that_is_repeated_under_its_key_starts_one_run(rounds, children, db):
    a, b, _ = children
    for race in rounds(held=[0], at="(FROM|INTO) jobs"):
        started = race(a.start("ada", key=(key := new_id())), b.start("ada", key=key))
        [run] = db.rows(tables.runs)
        assert started == [run.id, run.id]
        assert len(db.rows(tables.outbox)) == 1


def test_a_person_in_two_chats_and_the_api_gets_no_more_live_runs_than_the_limit(rounds, children, db):
    a, b, c = children
    for race in rounds(at="(FROM|INTO) runs"):
        for _ in range(MOST_RUNS - 1):
            a.start("ada")()
        _, by_api, _ = race(a.message("ada", RUN, group="one"), b.start("ada"), c.message("ada", RUN, group="two"))
        assert len(db.rows(tables.runs)) == MOST_RUNS
        refusals = sum("unfinished runs" in row.message for row in db.rows(tables.outbox))
        assert refusals + (by_api == "too_many_runs") == 2


def assert_stopped(db, run):
    assert [row.state for row in db.rows(tables.runs)] == ["stopped"]
    assert db.events(run, RunEnded) == db.events(run)[-1:]
    assert not db.rows(tables.calls, state="open")
    db.assert_accounts_add_up()


def test_stop_leaves_no_reservation_open(rounds, children, db):
    a, b, _ = children
    for race in rounds(at="calls|^UPDATE jobs|^COMMIT"):
        run = claimed(a, "ada")
        outcome, _ = race(a.reserve(run, 500), b.stop(run))
        assert_stopped(db, run)
        assert [call.cost for call in db.rows(tables.calls)] == {"reserved": [500], "Fenced": []}[outcome]
        if outcome == "reserved":
            assert a.settle(run, 200)() == "Fenced"


def test_a_call_that_is_settled_during_a_stop_counts_once_at_its_real_cost(rounds, children, db):
    a, b, _ = children
    for race in rounds(at="calls|^UPDATE jobs|^COMMIT"):
        run = claimed(a, "ada")
        assert a.reserve(run, 500)() == "reserved"
        race(a.settle(run, 200), b.stop(run))
        assert_stopped(db, run)
        assert [(call.state, call.cost) for call in db.rows(tables.calls)] == [("billed", 200)]
