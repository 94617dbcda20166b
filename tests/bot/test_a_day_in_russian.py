"""An ordinary day in Russian chats, with the real catalogue.

People and models write Greek here. So a Latin word in a chat is English that was left, and a Cyrillic one in a prompt,
the audit log or the console is a translation that leaked.
"""

import json
import re
import time

import pytest

from bot.gateway.scheduler import Scheduler
from bot.records import audit, schedules
from tests.bot.web.console.support import OLGA, client
from tests.fakes.provider import Failure, call, node, plan, verdict

FEES = "λιμάνι,τέλος\nΧίος,4170\n".encode()
SKILL = "---\nname: s1\ndescription: Τέλη\n---\nΠίνακας".encode()
NAMES = "Purser|Ada|Olga|Eve|UTC|API|default|code|data|quick|research|tight|harbour|English|Deutsch|Español"
AS_TYPED = re.compile(
    r"(?s:```.*?```|<pre>.*?</pre>)|`.*?`|<code>.*?</code>|<[^>]*>|&\w+;"  # code and markup
    r"|[\w-]*\d[\w-]*|\w+(?:[.:/]\w+)+"  # ids, files and keys of the config
    rf"|\b(?:{NAMES})\b"
)


def in_greek(seen):
    if seen.stage == "plan":
        return plan(node("n1", title="Τέλη"))
    if seen.stage == "learn":
        return verdict(feedback="καλό")
    return "Χίος 4,170, Σάμος 2,835." if seen.stage in ("execute", "compose", "chat") else None


class Day:
    """Takes one step at a time, and keeps all that the chats showed, since cards and questions change."""

    def __init__(self, purser, *people):
        self.purser, self.people, self.shown = purser, people, {}

    async def step(self, action):
        before = len(self.shown)
        await action
        await self.purser.settle()
        for person in self.people:
            for one in person.messages:
                self.shown[one.raw.id, "\n".join([one.raw.source, *one.buttons])] = None
            self.shown |= dict.fromkeys(enumerate(person.toasts))
        assert len(self.shown) > before, "nothing was said"

    async def say(self, person, *texts):
        for text in texts:
            await self.step(person.say(text))

    async def press(self, person, *verbs):
        """Presses the newest button with each verb in its payload, whatever its label is."""
        for verb in verbs:
            found = [(m, one) for m in person.messages for one in m.buttons.values() if verb in one.split(":")]
            await self.step(person.press_payload(*found[-1]))

    async def reach_the_next_schedule(self):
        ahead = min(one.next_at for one in await self.purser.read(schedules.search)) + 1 - time.time()
        self.purser.clock = lambda: time.time() + ahead
        await self.step(Scheduler(self.purser.gateway.context).catch_up())
        self.purser.clock = time.time


@pytest.mark.slow
async def test_no_english_is_left_and_no_russian_leaks(purser, provider, ada):
    provider.script = in_greek
    day = Day(purser, ada, olga := ada.other("Olga"), eve := ada.other("Eve"))
    team = {"people": [ada.person], "managers": [ada.person], "monthly_usd": 20}
    await purser.start(language="ru", budgets={"harbour": team}, blueprints={"tight": {"budget": {"cap_usd": 0.001}}})
    await day.say(ada, "/help", "/use", "/model", "/language", "/timezone", "/accounts", "/stop", "/users")

    await day.say(ada, "/use tight")
    await day.step(ada.upload("fees.csv", FEES, "/run τέλη"))
    await day.say(ada, "/status", "продолжай")
    await day.press(ada, "approve", "sources", "details", "accept", "revise")
    await day.say(ada, "ξανά", "стоп", "/use default")

    provider.next(*[verdict(False, "λάθος")] * 3, stage="verify")
    await day.step(ada.say("/run τέλη", reply_to=ada.showing("Σάμος")[-1]))
    assert ada.showing("отклонён 3 раза: λάθος")
    await day.press(ada, "details", "unverified")
    provider.next(Failure(400, "όχι"), stage="execute")
    await day.say(ada, "/quick τέλη", "/runs")
    await day.step(ada.upload("b.pdf", b"%PDF-1.4 broken", "/run τέλη"))
    await day.step(ada.upload("fees.csv", FEES, "/library add"))

    await day.say(ada, "/library", "/remind in 20 minutes νερό", "/schedule every weekday at 9 νέα")
    await day.press(ada, "save")
    await day.say(ada, "/schedule", "/new")
    await day.reach_the_next_schedule()
    await day.reach_the_next_schedule()
    assert [run.state for run in await purser.runs()] == ["succeeded", "failed", "failed", "stopped", "succeeded"]

    provider.next(call("spending"), call("schedules", action="list"), stage="chat")
    await day.say(
        ada, "πόσο;", "/memory", "/forget all", "/skills λάθος", "/budget harbour", "/budget raise harbour by 5"
    )
    await day.step(olga.upload("SKILL.md", SKILL, "/skills import"))
    await day.say(olga, "/skills", "/skills review s1")

    await day.say(eve, "γεια")
    await day.press(olga, "admit")
    await day.say(olga, "/users", "/usage", f"/users cap {ada.person} 0.0001")
    await day.say(ada, "/run τέλη", "/usage")

    lines = {line for _, text in day.shown for line in AS_TYPED.sub("", text).splitlines()}
    assert not [line for line in lines if re.search("[A-Za-z]{2}", line)]
    assert not [line for _, text in day.shown for line in text.splitlines() if re.search(r"\$\d|\d{4}-\d\d-\d\d", line)]

    english = [json.dumps(seen.body, ensure_ascii=False) for seen in provider.requests]
    english += map(str, await purser.read(lambda connection: audit.entries(connection, None, 100)))
    async with client(purser) as visitor:
        await visitor.become(OLGA)
        for path in ("/audit", "/schedules", "/skills/s1/1", *(f"/runs/{run.id}" for run in await purser.runs())):
            page = await visitor.get(path)
            assert page.status == 200
            english.append(page.text)
    assert not re.findall(".{0,40}[\u0400-\u04ff]+", "\n".join(english))
