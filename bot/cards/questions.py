"""The chat messages for questions, before and after they are settled, and for warnings about money."""

import json
from datetime import tzinfo
from typing import assert_never, cast

from bot.cards import accounts
from bot.cards.text import bold, escaped, lines, moment, paragraphs, quoted, stop_button, visible
from channels.markdown import code_block, escape
from channels.markdown.escaping import code_span
from channels.messages import Button, File, Outgoing
from engine.events import Answered, NearLimit, Overrun
from engine.files.workspaces import Workspaces
from engine.money import DOLLAR, cost_in_words, dollars
from engine.questions import limit_changed as limit_changed
from engine.questions import name_of
from engine.requester import Requester, hook_named
from engine.run.state import RunState
from engine.schema.limit import Limit
from engine.schema.messages import ToolCall
from engine.schema.question import (
    AccountQuestion,
    AnyQuestion,
    CapQuestion,
    ConsentQuestion,
    InputQuestion,
    LimitQuestion,
    MoneyQuestion,
    PauseQuestion,
    Question,
    SignInQuestion,
)
from purser_common.language import amount, gettext, pgettext, phrase, translated

LONGEST_SHOWN_CALL = 2000  # characters; a longer call is also sent in full as a file
LONGEST_LABEL = 40
MUCH_ASSUMED_PERCENT = 10  # of a limit; with this much assumed, messages suggest a write-off
# Translators: who may raise a limit, as the {raiser} of "when {raiser} raises the limit".
_RAISERS = {"admins": phrase("an admin"), "managers": phrase("a manager"), "approvers": phrase("an approver")}


def slot(question_id: str, job_id: str = "") -> str:
    """The prefix of the outbox slots of the messages that show a question: all of them, or one job's."""
    return f"question:{question_id}:{job_id and job_id + ':'}"


def warning_slot(account: str, ceiling: int) -> str:
    """The prefix of the outbox slots of the admins' copies of the warning at 80%."""
    return f"near:{account}:{ceiling}"


def ask(question: Question, job_id: str, run: RunState | None, zone: tzinfo, workspaces: Workspaces) -> Outgoing:
    """The message that puts a question to its requester. `run` is None in a conversation."""
    # Translators: names the run that a question belongs to.
    about = gettext("For: {objective}", objective=quoted(run.start.objective, 120)) if run else None
    question = cast("AnyQuestion", question)
    match question:
        case LimitQuestion():
            text = lines(at_limit(question, zone, waits=run is not None), about)
            message = Outgoing(markdown=text, buttons=(raise_button(question),))
        case CapQuestion() | PauseQuestion():
            assert run  # a chat turn ends at its cap, and asks nothing
            message = Outgoing(markdown=_at_cap(question, run, zone), buttons=(_approve(question),))
        case SignInQuestion():
            message = accounts.ask_to_sign_in(question, about, zone)
        case ConsentQuestion() | AccountQuestion():
            message = _ask_consent(question, about, job_id, workspaces, in_run=run is not None)
        case InputQuestion():
            message = _ask_for_input(question, about)
        case _:
            assert_never(question)
    return message.model_copy(update={"buttons": (*message.buttons, stop_button(job_id))}) if run else message


def _ask_consent(
    question: ConsentQuestion | AccountQuestion, about: str | None, job_id: str, workspaces: Workspaces, *, in_run: bool
) -> Outgoing:
    call = _spelled_out(question.call)
    shown, files = code_block(call[:LONGEST_SHOWN_CALL]), []
    if len(call) > LONGEST_SHOWN_CALL:
        whole = workspaces.store(job_id, "call.txt", call.encode())
        files.append(File(name=whole.name, path=workspaces.path(whole)))
        shown += "\n\n" + gettext("**That is only its beginning.** The whole call is in {file}.", file="call.txt")
    buttons = [
        _button(pgettext("button", "Allow"), question, "allow", primary=True),
        _button(pgettext("button", "Deny"), question, "deny"),
    ]
    if isinstance(question, AccountQuestion):
        heading = accounts.leave_heading(question, in_run=in_run)
    else:
        heading = "🔐 " + bold(gettext("May I call {tool}?", tool=quoted(question.call.name)))
        label = pgettext("button", "Allow for this run") if in_run else pgettext("button", "Allow for this turn")
        buttons.append(_button(label, question, "allow_run"))
    return Outgoing(markdown=paragraphs(lines(heading, about), shown), buttons=tuple(buttons), files=tuple(files))


def _ask_for_input(question: InputQuestion, about: str | None) -> Outgoing:
    options = [f"{number}. {quoted(option)}" for number, option in enumerate(question.options, 1)]
    numbered = not all(map(_fits_a_button, question.options))
    how = gettext("Choose one, or reply to this message.") if options else gettext("Reply to this message.")
    text = paragraphs(f"❓ {escape(question.text)}", lines(*options) if numbered else None, lines(how, about))
    buttons = tuple(
        _button(str(index + 1) if numbered else option, question, f"reply:{index}")
        for index, option in enumerate(question.options)
    )
    return Outgoing(markdown=text, buttons=buttons)


def away_from_home(message: Outgoing, question: Question, run_id: str) -> Outgoing:
    """A question's copy for another chat, with a line that says who asks and in which run."""
    requester = question.requester
    origin = gettext(
        "Asked by {who} ({person}) · run `{run}`",
        who=quoted(requester.label, 60),
        person=code_span(requester.person),
        run=run_id,
    )
    return message.model_copy(update={"markdown": paragraphs(message.markdown, origin)})


def settled(question: Question, answer: Answered, run_id: str | None = None) -> Outgoing:
    if isinstance(question, SignInQuestion | AccountQuestion):
        return accounts.settled(question, answer)
    if answer.choice == "lifted" and answer.by:
        return written_off(question, answer.by)
    who = quoted(answer.by, 60)
    outcomes = {
        "approve": "✓ " + _approved(question, who, run_id),
        "allow": "✓ " + gettext("{who} allowed this call.", who=who),
        "allow_run": "✓ " + gettext("{who} allowed this call, and this tool from here on.", who=who),
        "deny": "✗ " + gettext("{who} denied this call.", who=who),
        "reply": "✓ " + gettext("{who} answered: {text}", who=who, text=quoted(answer.text, 300)),
        "lifted": gettext("The limit no longer holds this run up."),
        "expired": gettext("This question expired."),
    }
    subject = None
    if isinstance(question, ConsentQuestion):
        subject = paragraphs(f"🔐 {quoted(question.call.name)}", code_block(_spelled_out(question.call)[:500]))
    elif question.text:
        subject = f"❓ {quoted(question.text, 500)}"
    outcome = outcomes.get(answer.choice, gettext("This question no longer needs an answer."))
    return Outgoing(markdown=paragraphs(subject, outcome))


def at_limit(question: Question, zone: tzinfo, *, waits: bool) -> str:
    limit = question.limit
    assert limit
    ways_out = [_way_out(question, limit, zone, waits=waits)]
    if limit.subject.kind == "schedule":
        command = f"schedule cap {limit.subject.id} USD"
        ways_out.append(gettext("Its owner can set a higher cap with the command `{command}`.", command=command))
    if hook_named(question.requester.person):
        ways_out.append(gettext("Deliveries that arrive meanwhile are kept for the next run."))
    heading = _limit_heading(question, limit)
    return lines(f"⏸ **{heading}**", _figures(question), " ".join(ways_out), _write_off_hint(question))


def _limit_heading(question: Question, limit: Limit) -> str:
    name, who = escaped(name_of(limit)), _holder(limit, question.requester)
    if question.spent >= question.ceiling:
        if who:
            return gettext("The {limit} limit is reached for {who}.", limit=name, who=who)
        return gettext("The {limit} limit is reached.", limit=name)
    if who:
        return gettext("The next step could pass the {limit} limit for {who}.", limit=name, who=who)
    return gettext("The next step could pass the {limit} limit.", limit=name)


def _way_out(question: Question, limit: Limit, zone: tzinfo, *, waits: bool) -> str:
    assert limit.ends_at
    raiser, when = translated(_RAISERS[_raisers(limit)]), moment(limit.ends_at, zone)
    if question.expires_at == limit.ends_at:
        if waits:
            return gettext(
                "The run goes on by itself on {when}, or when {raiser} raises the limit.", when=when, raiser=raiser
            )
        return gettext("Ask again after {when}, or when {raiser} has raised the limit.", when=when, raiser=raiser)
    if question.ceiling == limit.ceiling:
        return gettext("One step could cost more than the whole limit, so only {raiser}'s raise helps.", raiser=raiser)
    return gettext(
        "One step could cost more than the whole limit of {amount} before raises, so only {raiser}'s raise helps.",
        amount=dollars(limit.ceiling or 0),
        raiser=raiser,
    )


def _raisers(limit: Limit | None) -> str:
    if not (limit and limit.approvers):
        return "admins"
    return "managers" if limit.subject.kind in ("budget", "hook") else "approvers"


def much_is_assumed(about: Question | NearLimit) -> bool:
    return about.assumed > 0 and about.assumed * 100 >= about.ceiling * MUCH_ASSUMED_PERCENT


def written_off(question: Question, by: str) -> Outgoing:
    who = quoted(by, 60)
    if isinstance(question, LimitQuestion):
        said = gettext(
            "{who} wrote off assumed costs, so {limit} has room again.", who=who, limit=_whose_limit(question)
        )
    else:
        said = gettext("{who} wrote off assumed costs, so the run's cap has room again.", who=who)
    return Outgoing(markdown=f"✓ {said}")


def limit_lifted(question: Question) -> Outgoing:
    return Outgoing(
        markdown=gettext("The question about {limit} no longer needs an answer.", limit=_whose_limit(question))
    )


def raise_button(question: Question) -> Button:
    more = _in_cents(question.amount)
    labels = {
        "admins": pgettext("button", "Raise limit +{amount} (admins)", amount=more),
        "managers": pgettext("button", "Raise limit +{amount} (managers)", amount=more),
        "approvers": pgettext("button", "Raise limit +{amount} (approvers)", amount=more),
    }
    return _button(labels[_raisers(question.limit)], question, "approve")


def near_limit(event: NearLimit) -> Outgoing:
    values = {
        "share": event.spent * 100 // event.ceiling,
        "limit": escaped(name_of(event.limit)),
        "spent": cost_in_words(event.spent, event.assumed, event.ceiling),
    }
    if who := _holder(event.limit, event.requester):
        warning = gettext("{share}% of the {limit} limit for {who} is spent: {spent}.", who=who, **values)
    else:
        warning = gettext("{share}% of the {limit} limit is spent: {spent}.", **values)
    return Outgoing(markdown=lines(f"⚠ {warning}", _raise_hint(event.limit), _write_off_hint(event)))


def overrun(event: Overrun) -> Outgoing:
    notice = gettext(
        "**{model} reported {cost} for a call whose worst case was {reserved}.** It is counted in full. Caps can't be"
        " promised with this model until its prices are checked and it is known to keep to its token limit.",
        model=quoted(event.model),
        cost=dollars(event.cost),
        reserved=dollars(event.reserved),
    )
    return Outgoing(markdown=f"🚨 {notice}")


def _at_cap(question: MoneyQuestion, run: RunState, zone: tzinfo) -> str:
    passes = question.spent + question.needed > question.ceiling
    heading = gettext("The next step could pass the cap") if passes else gettext("The cap is near")
    left = (
        [quoted(node.node.title, 60) for node in run.unverified if not node.lost]
        if run.nodes
        else [gettext("the plan"), gettext("the work")]
    )
    done = ", ".join(quoted(node.node.title, 60) for node in run.verified) or gettext("nothing is verified yet")
    left.append(gettext("the answer and its check"))
    return paragraphs(
        lines(f"⏸ **{heading}:** {quoted(run.start.objective, 120)}", _figures(question)),
        lines(
            gettext("Done: {parts}", parts=done),
            None if run.blueprint.is_direct else gettext("Left: {parts}", parts=", ".join(left)),
            gettext("To finish, it needs about {amount} more.", amount=dollars(question.shortfall))
            if question.shortfall
            else None,
        ),
        lines(
            gettext("A cap this high needs an admin.") if question.admin_only else None,
            gettext("Without an answer, it stops on {when}.", when=moment(question.expires_at, zone)),
        ),
    )


def _approved(question: Question, who: str, run_id: str | None) -> str:
    if not (question.limit and question.amount):
        return gettext("{who} let the run go on.", who=who)
    values = {"who": who, "amount": dollars(question.ceiling + question.amount)}
    if isinstance(question, LimitQuestion):
        values["limit"] = _whose_limit(question)
        if question.limit.period == "day":
            return gettext("{who} raised {limit} to {amount}, for today only.", **values)
        return gettext("{who} raised {limit} to {amount}, for this month only.", **values)
    if run_id:
        owner = quoted(question.requester.label, 60)
        return gettext("{who} raised the cap of {owner}'s run `{run}` to {amount}.", owner=owner, run=run_id, **values)
    return gettext("{who} raised the cap to {amount}.", **values)


def _whose_limit(question: Question) -> str:
    assert question.limit
    limit, who = question.limit, _holder(question.limit, question.requester)
    if limit.subject.kind == "user":
        if limit.period == "day":
            # Translators: this and the next three are the {limit} of "{who} raised {limit} to {amount}" and the like.
            return gettext("{who}'s daily limit", who=who)
        return gettext("{who}'s monthly limit", who=who)
    name = escaped(name_of(limit))
    return (
        gettext("the {limit} limit for {who}", limit=name, who=who) if who else gettext("the {limit} limit", limit=name)
    )


def _holder(limit: Limit, requester: Requester) -> str:
    name = {"user": requester.label, "team": limit.subject.id, "hook": limit.subject.id}.get(limit.subject.kind)
    return quoted(name or "", 60)


def _figures(question: Question) -> str:
    spent = cost_in_words(question.spent, question.assumed, question.ceiling)
    return gettext("Spent {spent}; the next step could cost up to {cost}.", spent=spent, cost=dollars(question.needed))


def _raise_hint(limit: Limit) -> str | None:
    if not limit.budget:
        return None
    period = "today" if limit.period == "day" else "this month"
    command = f"budget raise {limit.budget} by USD {period}"
    return gettext("To raise it, use the command `{command}`, or Budgets in the console.", command=command)


def _write_off_hint(about: Question | NearLimit) -> str | None:
    if not much_is_assumed(about):
        return None
    return gettext(
        "The provider may not have charged the assumed part. An admin can write it off against the provider's bill,"
        " with `purser write-off` or under Spending in the console."
    )


def _approve(question: Question) -> Button:
    label = pgettext("button", "Approve +{amount}", amount=_in_cents(question.amount))
    return _button(label if question.amount else pgettext("button", "Continue"), question, "approve", primary=True)


def _in_cents(micro_dollars: int) -> str:
    return amount(f"${micro_dollars / DOLLAR:.2f}")


def _button(label: str, question: Question, choice: str, *, primary: bool = False) -> Button:
    return Button(label=label, payload=f"answer:{question.id}:{choice}", style="primary" if primary else "plain")


def _fits_a_button(option: str) -> bool:
    return 0 < len(option.strip()) <= LONGEST_LABEL and option.isprintable()


def _spelled_out(call: ToolCall) -> str:
    """Every argument, with nothing hidden: a character that can't be seen is shown as its code."""
    arguments = json.loads(call.arguments)
    if len(arguments) == 1 and isinstance(only := next(iter(arguments.values())), str):
        text = f"{next(iter(arguments))}: {only}"
    else:
        text = json.dumps(arguments, indent=1, ensure_ascii=False)
    return visible(text)
