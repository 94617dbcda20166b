"""Whose mail may be answered, judged from headers as servers write them."""

import pytest
from pydantic import ValidationError

from channels.email import EmailChannel
from channels.email.headers import Headers
from channels.email.screening import Ignored, author_of
from channels.email_settings import EmailSettings
from tests.channels.email.provider import ADA, BOT, SERVER, passed

SENDING = {"host": "127.0.0.1", "sender": BOT}
RECEIVING = SENDING | {"username": "u", "password": "p", "imap_host": "127.0.0.1", "authserv_id": SERVER}
PASS = f"Authentication-Results: {passed(ADA)}"
DMARC = "dmarc=pass header.from=people.example"


def by(results, server=SERVER):
    return f"Authentication-Results: {server}; {results}"


def author(*lines, sender=ADA, to=BOT, **settings):
    header = "\r\n".join([*lines, f"From: {sender}", f"To: {to}", "", ""])
    return author_of(Headers(header.encode()), EmailSettings(**RECEIVING | settings)).addr_spec


@pytest.mark.parametrize(
    "lines",
    [
        [
            f'Authentication-Results: {SERVER};\r\n    dkim=pass header.i=@people.example header.s=s header.b="a/b+";'
            f"\r\n       spf=pass (bot.example: domain of {ADA} designates 192.0.2.1 as permitted sender)"
            f" smtp.mailfrom={ADA};\r\n       dmarc=pass (p=NONE sp=QUARANTINE dis=NONE) header.from=people.example"
        ],
        [by("x-csa=none; x-me-sender=none"), by("bimi=none (No (BIMI) records)"), by("arc=none"), by(DMARC)],
        [by("dkim=pass (2048-bit rsa key) header.d=people.example header.i=@people.example x-bits=2048; dmarc=none")],
        [by("dkim=fail header.d=list.example; dkim=pass header.d=People.Example")],
        [by(DMARC.upper(), SERVER.upper()), "Auto-Submitted: no", f"Return-Path: <{ADA}>"],
    ],
)
def test_an_aligned_pass_from_the_receiving_server_admits(lines):
    assert author(*lines) == ADA


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ([], "no Authentication-Results"),
        ([by(DMARC, "mx.other.example")], "not in email.authserv_id"),
        ([by("none", "mx.other.example"), PASS], "not in email.authserv_id"),
        ([f"Authentication-Results: spf=pass smtp.mailfrom=people.example; {DMARC}", PASS], "names no server"),
        ([f"ARC-Authentication-Results: i=1; {passed(ADA)}"], "no Authentication-Results"),
        ([by("spf=none"), "Received: from somewhere", PASS], "no DMARC or DKIM pass"),
        ([by("spf=none"), by("none", "mx.other.example"), PASS], "no DMARC or DKIM pass"),
        ([by("dkim=none; dmarc=none header.from=people.example"), PASS], "no DMARC or DKIM pass"),
        ([by("dkim=pass header.d=people.example; dmarc=fail header.from=people.example")], "failed DMARC"),
        ([by("spf=pass smtp.mailfrom=people.example")], "no DMARC or DKIM pass"),
        ([by("dmarc=pass header.from=other.example")], "no DMARC or DKIM pass"),
        ([by("dmarc=pass")], "no DMARC or DKIM pass"),
        ([by("dkim=pass header.d=other.example; dkim=fail header.d=people.example")], "no DMARC or DKIM pass"),
        ([by("dkim=pass header.d=other.example header.i=@people.example")], "no DMARC or DKIM pass"),
        ([by("dkim=pass header.d=notpeople.example; dkim=pass header.d=example")], "no DMARC or DKIM pass"),
        ([by(f"spf=pass (domain of x; {DMARC}) smtp.mailfrom=other.example")], "no DMARC or DKIM pass"),
        ([by(f'spf=pass smtp.mailfrom="x; {DMARC} "@other.example')], "no DMARC or DKIM pass"),
        ([by(f"spf=pass smtp.helo=x (é; {DMARC} ()")], "can't be read"),
        ([by(f"spf=pass smtp.helo=x {'(' * 3000}; {DMARC}")], "can't be read"),
    ],
)
def test_anything_less_does_not(lines, reason):
    with pytest.raises(Ignored, match=reason):
        author(*lines)


def test_a_wildcard_takes_the_servers_under_one_domain():
    assert author(by(DMARC, "mx7.bot.example"), authserv_id="*.bot.example") == ADA
    with pytest.raises(Ignored, match="authserv_id"):
        author(by(DMARC, "mx7.robot.example"), authserv_id="*.bot.example")


@pytest.mark.parametrize("sender", [f"{ADA}, eve@people.example", f"{ADA} <eve@people.example>", "", "<>", "a:;", '"'])
def test_from_must_be_one_address(sender):
    with pytest.raises(Ignored, match="not one plain address"):
        author(PASS, sender=sender)


def test_a_second_from_is_refused_and_a_name_counts_for_nothing():
    with pytest.raises(Ignored, match="not one plain address"):
        author(PASS, "From: eve@people.example")
    assert author(PASS, sender=f'"{ADA}" <eve@people.example>') == "eve@people.example"
    assert author(PASS, sender="Adä L. Lovelace <Ada@People.Example>") == ADA


@pytest.mark.parametrize(
    "line",
    [
        "Auto-Submitted: auto-replied",
        "Auto-Submitted: auto-generated; x=1",
        "Return-Path: <>",
        "List-Id: <team.people.example>",
        "Precedence: Bulk",
        "X-Autoreply: yes",
        "Content-Type: multipart/report; report-type=delivery-status",
    ],
)
def test_a_machine_is_not_answered(line):
    with pytest.raises(Ignored, match="a machine"):
        author(PASS, line)


@pytest.mark.parametrize("sender", [BOT, "MAILER-DAEMON@people.example", "no-reply@people.example"])
def test_nor_is_purser_itself_or_a_machines_address(sender):
    with pytest.raises(Ignored, match=r"own address|a machine"):
        author(f"Authentication-Results: {passed(sender)}", sender=sender)


def test_a_mail_has_to_be_addressed_to_purser():
    with pytest.raises(Ignored, match="To and Cc"):
        author(PASS, to="ben@people.example")
    assert author(PASS, f'Cc: "Bot, the" <{BOT.upper()}>', to="ben@people.example") == ADA
    assert author(PASS, to="purser+sales@bot.example") == ADA
    assert author(PASS, to="ask@bot.example", aliases=["Ask@bot.example"]) == ADA


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        ({"authserv_id": []}, "needs authserv_id"),
        ({"authserv_id": "*"}, "a server's name"),
        ({"authserv_id": "*.com"}, "a server's name"),
        ({"imap_host": None}, "also needs imap_host"),
        ({"username": "", "password": ""}, "needs a login"),
        ({"imap_username": "x"}, "both imap_username and imap_password"),
        ({"allow": ["@people.example"]}, "a domain goes in allow_chats"),
        ({"allow_chats": ["*"]}, "expected domains"),
    ],
)
def test_a_mistake_in_the_section_is_named(wrong, words):
    with pytest.raises(ValidationError, match=words):
        EmailSettings(**RECEIVING | wrong)


def test_the_lists_take_addresses_and_domains_as_people_write_them():
    settings = EmailSettings(**RECEIVING, admins="email:Ada@People.example", allow_chats=["A.example", "*@b.example"])
    assert (settings.admins, settings.allow_chats) == ((ADA,), ("@a.example", "@b.example"))
    assert [settings.lists(f"x@{domain}.example") for domain in ("a", "b", "sub.a", "ba")] == [True, True, False, False]


def test_only_a_section_with_a_mailbox_receives():
    assert not EmailChannel(EmailSettings(**SENDING)).capabilities.receives
    assert EmailChannel(EmailSettings(**RECEIVING)).capabilities.receives
