"""A whole gateway on email."""

import re

import aiohttp
import pytest

from bot.records import chats, schedules
from channels.conformance.waiting import until
from channels.messages import Address
from tests.bot.hooks.support import ALERTS, Hooks
from tests.channels.email.provider import ADA, text_of, written

OLGA, BEN = "olga@people.example", "ben@people.example"
TIGHT = {"default": {"budget": {"cap_usd": 0.001}}}


@pytest.fixture
async def start(purser, post):
    async def start(email=(), **changes):
        await purser.start(email=post.section(admins=[OLGA], allow=[ADA], **dict(email)), **changes)

    yield start
    await purser.stop()


def code_for(label, mail):
    return re.search(rf"{label}.*: send /choose (\w+)", text_of(mail))[1]


async def test_a_planned_run_sends_one_mail_with_its_answer_and_receipt(start, purser, post):
    await start()
    asked = await post.deliver(written("/run compare X and Y", subject="X or Y"))
    await post.mail_with("Finished")
    await purser.settle()
    [answer] = post.mails_to(ADA)
    assert re.search(r"The composed answer.*Finished · \$", text_of(answer), re.DOTALL)
    assert (answer["Subject"], answer["In-Reply-To"]) == ("Re: X or Y", asked["Message-ID"])

    await post.deliver(written(f"{code_for('Accept', answer)}\n\nThanks, Ada", answering=answer))
    await post.mail_with("Accepted")


async def test_only_the_askers_own_code_approves(start, purser, post):
    await start(blueprints=TIGHT)
    await post.deliver(written("/run compare X and Y"))
    question = await post.mail_with("could pass the cap")
    code = code_for("Approve", question)
    await post.deliver(written(code, answering=question, results=[]), written("yes", answering=question))
    await post.mail_with("reply with a code")
    assert [run.state for run in await purser.runs()] == ["waiting"]
    await post.deliver(written("Stop", answering=question))
    await post.mail_with("Stopped")


async def test_a_thread_is_a_conversation(start, purser, post, provider):
    await start()

    async def prompt_for(mail):
        before = len(post.sent)
        await post.deliver(mail)
        await until(lambda: post.sent[before:], "the reply")
        return str(provider.requests[-1].asked)

    await prompt_for(written("I grow quinces"))
    prompt = await prompt_for(written("What do I grow?", answering=post.mails_to()[-1]))
    assert "I grow quinces" in prompt
    assert "wrote:" not in prompt
    assert "quinces" not in await prompt_for(written("Something else"))


async def test_content_language_sets_the_chats_language(start, purser, post):
    await start()
    mail = written("/help")
    mail["Content-Language"] = "de-DE"
    await post.deliver(mail)
    await post.mail_with("/run")
    assert await purser.read(lambda c: chats.platform_language(c, Address(channel="email", chat=ADA))) == "de"


async def test_codes_and_stop_work_with_translated_labels(start, purser, post):
    await start(blueprints=TIGHT, language="ru")
    await post.deliver(written("/run compare X and Y"))
    question = await post.mail_with("/choose")
    approve = re.search(r"Одобрить.*/choose (\w+)", text_of(question))[1]
    await post.deliver(written("Одобрить", answering=question))
    await until(lambda: len(post.sent) == 2, "the request for a code")
    assert [run.state for run in await purser.runs()] == ["waiting"]
    await post.deliver(written(f"«{approve.upper()}»", answering=question))
    await post.mail_with("The composed answer")

    await post.deliver(written("/run compare Y and Z"))
    await post.deliver(written("Стоп!", answering=await post.mail_with("Y and Z")))
    await post.mail_with("Остановлено")


async def test_a_webhooks_mail_says_what_it_is_about(start, purser, post):
    await start(hooks={"alerts": ALERTS | {"to": f"email:{ADA}"}}, language="de")
    async with aiohttp.ClientSession() as session:
        await Hooks(purser, session).post({"disk": "full"})
    mail = await post.mail_with("Output of n1")
    assert mail["Subject"] == "Explain this alert"
    assert "Gestartet von Webhook alerts." in text_of(mail)


async def test_a_schedule_reports_in_the_thread_that_made_it(start, purser, post):
    await start()
    asked = await post.deliver(written("/schedule every day at 9:00 compare X and Y", subject="Daily"))
    proposal = await post.mail_with("Save this schedule?")
    await post.deliver(written(code_for("Save", proposal), answering=proposal))
    await until(lambda: len(post.sent) == 2, "the confirmation")
    [schedule] = await purser.read(schedules.search)
    await post.deliver(written(f"/schedule run {schedule.id}", answering=proposal))
    answer = await post.mail_with("Finished")
    await purser.settle()
    assert (answer["Subject"], answer["References"].split()[0]) == ("Re: Daily", asked["Message-ID"])
    assert len(post.sent) == 3


async def test_an_admin_lets_a_stranger_in_and_a_removed_person_hears_nothing(start, purser, post):
    await start({"allow_chats": ["@team.example"], "replies_per_hour": 2})
    await post.deliver(written("/help", BEN), written("/start wrong", BEN))
    await post.deliver(written("/users admit email:Ben@people.example", OLGA))
    await post.deliver(written("/users remove email:cleo@team.example", OLGA))
    await until(lambda: len(post.mails_to(OLGA)) == 2, "both replies")
    await post.deliver(*(written("/help", sender) for sender in ["cleo@team.example"] * 3 + [BEN] * 3))
    await post.mail_with("reached the limit", BEN)
    await purser.settle()
    assert sum("/run" in text_of(mail) for mail in post.mails_to(BEN)) == 2
    assert post.mails_to("cleo@team.example") == []
