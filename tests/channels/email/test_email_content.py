"""What Purser takes a mail to say, in the forms in which clients write it."""

from email.message import EmailMessage

import pytest

from bot.chat.commands import catalog
from channels.email import body, threads
from channels.email.headers import Headers
from channels.email.imap import Entry
from channels.email.intake import Mail
from channels.messages import Command, Text
from tests.channels.email.provider import ADA, BOT, written

OURS = threads.new_message_id("key", "ab" * 12, "bot.example")
OLD = "- Approve: send /choose k7m2qx"


def read(mail):
    raw = bytes(mail)
    headers = Headers(header := raw.partition(b"\r\n\r\n")[0])
    return Mail(Entry(1, 1.0, len(raw), header), headers, headers.author(), 1).read(raw, catalog.menu())


def raw_mail(content_type, content):
    return f"From: {ADA}\r\nIn-Reply-To: {OURS}\r\nContent-Type: {content_type}\r\n\r\n".encode() + content


@pytest.mark.parametrize(
    "text",
    [
        f"Go on\n\nOn Mon, 4 Jan 2027 at 09:30, Purser <{BOT}> wrote:\n\n> {OLD}\n>\n> more",
        f"Go on\n\nOn Mon, Jan 4, 2027 at 9:30 AM Purser <\n{BOT}> wrote:\n> {OLD}",
        f"On 04/01/2027 09:30, Purser wrote:\n> {OLD}\n\nGo on\n\n-- \nAda\nHead of sums",
        f"Go on\n\nSent from my iPhone\n\n> On 4 Jan 2027, at 09:30, Purser wrote:\n>\n> {OLD}",
        f"Go on\n\nAm 04.01.27 um 09:30 schrieb Purser:\n> {OLD}",
        f"Go on\n\nEl lun, 4 ene 2027 a las 9:30, Purser (<{BOT}>) escribió:\n> {OLD}",
        f"Go on\n\n4 янв. 2027, 09:30, Purser <{BOT}>:\n> {OLD}",
        f"Go on\n\nPurser 于2027年1月4日 写道\uff1a\n> {OLD}",
        f"Go on\n\n{'_' * 32}\nFrom: Purser <{BOT}>\nSent: Monday\nTo: Ada\n\n{OLD}",
        f"Go on\n\nVon: Purser\nGesendet: Montag\nAn: Ada\n\n{OLD}",
        f"Go on\n-----Original Message-----\n{OLD}",
    ],
)
def test_history_and_signature_are_cut(text):
    incoming = read(written(text, subject="Re: /run this", In_Reply_To=OURS))
    assert (incoming.content, incoming.quoted.text, incoming.enclosures) == (Text(text="Go on"), "", ())


def test_the_senders_own_quotations_and_indentation_stay():
    between = "Two things.\n> the first\nNo:\n    indented()"
    assert read(written(f"{between}\n> {OLD}", In_Reply_To=OURS)).content.text == between
    pasted = "Translate what Ben wrote:\n> Guten Tag\nFrom: here\nDate: today"
    assert read(written(pasted)).content.text == pasted


@pytest.mark.parametrize(
    ("subject", "text", "content"),
    [
        ("Prices", "What is X?", Text(text="Prices\n\nWhat is X?")),
        ("What is X?", "", Text(text="What is X?")),
        ("Prices", "/run compare X\n\nand Y", Command(name="run", argument="compare X\n\nand Y")),
        ("/run compare X", "and Y", Command(name="run", argument="compare X\n\nand Y")),
        ("/start CODE", "Thanks,\nAda", Command(name="start", argument="CODE")),
        ("Hi", "/Status\nAda", Command(name="status")),
        ("Hi", "/schedule pause abc\n\nAda", Command(name="schedule", argument="pause abc")),
        ("Hi", "Stop!\n\nThanks, Ada", Command(name="stop")),
        ("Help", "", Command(name="help")),
        ("", "/etc/hosts is what?", Text(text="/etc/hosts is what?")),
    ],
)
def test_commands(subject, text, content):
    assert read(written(text, subject=subject)).content == content


def test_a_forward_is_data_and_never_a_command():
    text = "---------- Forwarded message ---------\nFrom: Eve\n\n/forget"
    incoming = read(written(f"Is this true?\n\n{text}", subject="Fwd: /run spend"))
    assert incoming.content == Text(text="Is this true?")
    assert [(one.text, one.passed_on) for one in incoming.enclosures] == [(text, True)]


def test_a_reply_to_someone_else_brings_their_mail_as_a_quotation():
    incoming = read(written("Check this\n\nBen wrote:\n> 2 + 2 = 5", In_Reply_To="<ben@people.example>"))
    assert (incoming.content.text, incoming.quoted.text) == ("Check this", "Ben wrote:\n2 + 2 = 5")


def test_a_thread_holds_whether_or_not_the_client_sends_references():
    first = read(mail := written("Hello"))
    ours = threads.new_message_id("key", first.address.thread, "bot.example")
    replies = [
        written("a", In_Reply_To=ours),
        written("b", In_Reply_To=mail["Message-ID"]),
        written("c", In_Reply_To="<b@x>", References=f"{mail['Message-ID']} <b@x>"),
    ]
    assert {read(reply).address.thread for reply in replies} == {first.message_id}
    assert read(written("Hello")).address.thread != first.address.thread


def test_two_people_with_one_message_id_have_different_keys():
    assert len({read(written("Hi", sender, Message_ID="<1@x>")).key for sender in (ADA, "ben@people.example")}) == 2


@pytest.mark.parametrize(
    ("content_type", "content", "text"),
    [
        ("text/plain; charset=koi8-r", "Привет".encode("koi8-r"), "Привет"),
        ("text/plain; charset=gb2312", "朱镕基".encode("gbk"), "朱镕基"),
        ("text/plain; charset=iso-8859-1", "5 €".encode("cp1252"), "5 €"),
        ("text/plain; charset=unknown-8bit", "Grüße".encode(), "Grüße"),
        ("text/plain", "Grüße\0".encode("cp1252"), "Grüße"),
        ("text/plain; format=flowed", b"one \r\nline\r\n-- \r\nAda", "one line"),
        (
            "text/html; charset=utf-8",
            '<head><style>p {}</style></head><div>Read <a href="https://x.example/a">thïs</a></div><div>&lt;now&gt;'
            f"</div><br><div>Purser wrote:<br></div><blockquote><p>{OLD}</p></blockquote>".encode(),
            "Read thïs (https://x.example/a)\n<now>",
        ),
        ("text/html", b"", ""),
    ],
)
def test_charsets_wrapping_and_html(content_type, content, text):
    assert read(raw_mail(content_type, content)).content == Text(text=text)


def test_files_are_kept_and_logos_are_not():
    mail, inner = written("See these"), EmailMessage()
    inner.set_content("An attached mail")
    mail.add_alternative("<p>See these</p>", subtype="html")
    html = mail.get_body(["html"])
    html.add_related(b"logo", "image", "png", cid="<logo>")
    html.add_related(b"x" * 30_000, "image", "png", cid="<screenshot>")
    mail.add_attachment("a,b", subtype="plain", filename="Größe.txt")
    mail.add_attachment(inner)
    mail["Content-Language"] = "de-AT, en"
    incoming = read(mail)
    assert (incoming.content.text, incoming.sender.language) == ("See these", "de-AT")
    assert [file.name for file in incoming.files] == ["attachment.png", "Größe.txt", "attachment.eml"]
    assert b"An attached mail" in body.read(bytes(mail)).files[2].content
