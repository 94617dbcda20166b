"""The chat messages for questions, before and after they are settled, and for warnings about money."""

import json
from datetime import tzinfo
from typing import assert_never, cast

from bot.cards import accounts
from bot.cards.text import lines, moment, paragraphs, quoted, stop_button, visible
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

LONGEST_SHOWN_CALL = 2000  # characters; a longer call is also sent in full as a file
LONGEST_LABEL = 40
MUCH_ASSUMED_PERCENT = 10  # of a limit; with this much assumed, messages suggest a write-off


def slot(question_id: str, job_id: str = "") -> str:
    """The prefix of the outbox slots of the messages that show a question: all of them, or one job's."""
    return f"question:{question_id}:{job_id and job_id + ':'}"


def warning_slot(account: str, ceiling: int) -> str:
    """The prefix of the outbox slots of the admins' copies of the warning at 80%."""
    return f"near:{account}:{ceiling}"


def ask(question: Question, job_id: str, run: RunState | None, zone: tzinfo, workspaces: Workspaces) -> Outgoing:
    """The message that puts a question to its requester. `run` is None in a conversation."""
    about = f"For: {quoted(run.start.objective, 120)}" if run else None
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
            message = _ask_consent(question, about, job_id, workspaces, within="run" if run else "turn")
        case InputQuestion():
            message = _ask_for_input(question, about)
        case _:
            assert_never(question)
    return message.model_copy(update={"buttons": (*message.buttons, stop_button(job_id))}) if run else message


def _ask_consent(
    question: ConsentQuestion | AccountQuestion, about: str | None, job_id: str, workspaces: Workspaces, within: str
) -> Outgoing:
    call = _spelled_out(question.call)
    shown, files = code_block(call[:LONGEST_SHOWN_CALL]), []
    if len(call) > LONGEST_SHOWN_CALL:
        whole = workspaces.store(job_id, "call.txt", call.encode())
        files.append(File(name=whole.name, path=workspaces.path(whole)))
        shown += "\n\n**That is only its beginning.** The whole call is in call.txt."
    buttons = [_button("Allow", question, "allow", primary=True), _button("Deny", question, "deny")]
    if isinstance(question, AccountQuestion):
        heading = accounts.leave_heading(question, within)
    else:
        heading = f"🔐 **May I call {quoted(question.call.name)}?**"
        buttons.append(_button(f"Allow for this {within}", question, "allow_run"))
    return Outgoing(markdown=paragraphs(lines(heading, about), shown), buttons=tuple(buttons), files=tuple(files))


def _ask_for_input(question: InputQuestion, about: str | None) -> Outgoing:
    options = [f"{number}. {quoted(option)}" for number, option in enumerate(question.options, 1)]
    numbered = not all(map(_fits_a_button, question.options))
    how = f"{'Choose one, or reply' if options else 'Reply'} to this message."
    text = paragraphs(f"❓ {escape(question.text)}", lines(*options) if numbered else None, lines(how, about))
    buttons = tuple(
        _button(str(index + 1) if numbered else option, question, f"reply:{index}")
        for index, option in enumerate(question.options)
    )
    return Outgoing(markdown=text, buttons=buttons)


def away_from_home(message: Outgoing, question: Question, run_id: str) -> Outgoing:
    """A question's copy for another chat, with a line that says who asks and in which run."""
    requester = question.requester
    origin = f"Asked by {quoted(requester.label, 60)} ({code_span(requester.person)}) · run `{run_id}`"
    return message.model_copy(update={"markdown": paragraphs(message.markdown, origin)})


def settled(question: Question, answer: Answered, run_id: str | None = None) -> Outgoing:
    if isinstance(question, SignInQuestion | AccountQuestion):
        return accounts.settled(question, answer)
    if answer.choice == "lifted" and answer.by:
        return written_off(question, answer.by)
    who = quoted(answer.by, 60)
    outcomes = {
        "approve": f"✓ {who} {_approved(question, run_id)}.",
        "allow": f"✓ {who} allowed this call.",
        "allow_run": f"✓ {who} allowed this call, and this tool from here on.",
        "deny": f"✗ {who} denied this call.",
        "reply": f"✓ {who} answered: {quoted(answer.text, 300)}",
        "lifted": "The limit no longer holds this run up.",
        "expired": "This question expired.",
    }
    subject = None
    if isinstance(question, ConsentQuestion):
        subject = paragraphs(f"🔐 {quoted(question.call.name)}", code_block(_spelled_out(question.call)[:500]))
    elif question.text:
        subject = f"❓ {quoted(question.text, 500)}"
    outcome = outcomes.get(answer.choice, "This question no longer needs an answer.")
    return Outgoing(markdown=paragraphs(subject, outcome))


def at_limit(question: Question, zone: tzinfo, *, waits: bool) -> str:
    limit = question.limit
    assert limit
    assert limit.ends_at
    raiser = "an admin" if not limit.approvers else "a manager" if limit.budget else "an approver"
    if question.expires_at != limit.ends_at:
        usual = f" of {dollars(limit.ceiling or 0)} before raises" if question.ceiling != limit.ceiling else ""
        way_out = f"One step could cost more than the whole limit{usual}, so only {raiser}'s raise helps."
    elif waits:
        way_out = f"The run goes on by itself on {moment(limit.ends_at, zone)}, or when {raiser} raises the limit."
    else:
        way_out = f"Ask again after {moment(limit.ends_at, zone)}, or when {raiser} has raised the limit."
    if limit.subject.kind == "schedule":
        way_out += f" Its owner can set a higher cap with the command `schedule cap {limit.subject.id} USD`."
    if hook_named(question.requester.person):
        way_out += " Deliveries that arrive meanwhile are kept for the next run."
    whose = _for_whom(limit, question.requester)
    name = f"{escape(name_of(limit))} limit"
    heading = f"The {name} is reached" if question.spent >= question.ceiling else f"The next step could pass the {name}"
    return lines(f"⏸ **{heading}{whose}.**", _figures(question), way_out, _write_off_hint(question))


def much_is_assumed(about: Question | NearLimit) -> bool:
    return about.assumed > 0 and about.assumed * 100 >= about.ceiling * MUCH_ASSUMED_PERCENT


def written_off(question: Question, by: str) -> Outgoing:
    limit = _whose_limit(question) if isinstance(question, LimitQuestion) else "the run's cap"
    return Outgoing(markdown=f"✓ {quoted(by, 60)} wrote off assumed costs, so {limit} has room again.")


def limit_lifted(question: Question) -> Outgoing:
    return Outgoing(markdown=f"The question about {_whose_limit(question)} no longer needs an answer.")


def raise_button(question: Question) -> Button:
    limit = question.limit
    who = "admins" if not (limit and limit.approvers) else "managers" if limit.budget else "approvers"
    return _button(f"Raise limit +${question.amount / DOLLAR:.2f} ({who})", question, "approve")


def near_limit(event: NearLimit) -> Outgoing:
    whose = _for_whom(event.limit, event.requester)
    share = event.spent * 100 // event.ceiling
    figures = cost_in_words(event.spent, event.assumed, event.ceiling)
    warning = f"⚠ {share}% of the {escape(name_of(event.limit))} limit{whose} is spent: {figures}."
    return Outgoing(markdown=lines(warning, _raise_hint(event.limit), _write_off_hint(event)))


def overrun(event: Overrun) -> Outgoing:
    return Outgoing(
        markdown=f"🚨 **{quoted(event.model)} reported {dollars(event.cost)} for a call whose worst case was "
        f"{dollars(event.reserved)}.** It is counted in full. Caps can't be promised with this model until its "
        "prices are checked and it is known to keep to its token limit."
    )


def _at_cap(question: MoneyQuestion, run: RunState, zone: tzinfo) -> str:
    passes = question.spent + question.needed > question.ceiling
    heading = "The next step could pass the cap" if passes else "The cap is near"
    left = (
        [quoted(node.node.title, 60) for node in run.unverified if not node.lost]
        if run.nodes
        else ["the plan", "the work"]
    )
    return paragraphs(
        lines(f"⏸ **{heading}:** {quoted(run.start.objective, 120)}", _figures(question)),
        lines(
            f"Done: {', '.join(quoted(node.node.title, 60) for node in run.verified) or 'nothing is verified yet'}",
            None if run.blueprint.is_direct else f"Left: {', '.join([*left, 'the answer and its check'])}",
            f"To finish, it needs about {dollars(question.shortfall)} more." if question.shortfall else None,
        ),
        lines(
            "A cap this high needs an admin." if question.admin_only else None,
            f"Without an answer, it stops on {moment(question.expires_at, zone)}.",
        ),
    )


def _approved(question: Question, run_id: str | None) -> str:
    if not (question.limit and question.amount):
        return "let the run go on"
    raised_to = dollars(question.ceiling + question.amount)
    if isinstance(question, LimitQuestion):
        period = "today" if question.limit.period == "day" else "this month"
        return f"raised {_whose_limit(question)} to {raised_to}, for {period} only"
    of_run = f" of {quoted(question.requester.label, 60)}'s run `{run_id}`" if run_id else ""
    return f"raised the cap{of_run} to {raised_to}"


def _whose_limit(question: Question) -> str:
    assert question.limit
    limit = question.limit
    if limit.subject.kind == "user":
        return f"{quoted(question.requester.label, 60)}'s {'daily' if limit.period == 'day' else 'monthly'} limit"
    return f"the {escape(name_of(limit))} limit{_for_whom(limit, question.requester)}"


def _for_whom(limit: Limit, requester: Requester) -> str:
    name = {"user": requester.label, "team": limit.subject.id, "hook": limit.subject.id}.get(limit.subject.kind)
    return f" for {quoted(name, 60)}" if name else ""


def _figures(question: Question) -> str:
    spent = cost_in_words(question.spent, question.assumed, question.ceiling)
    return f"Spent {spent}; the next step could cost up to {dollars(question.needed)}."


def _raise_hint(limit: Limit) -> str | None:
    if not limit.budget:
        return None
    period = "today" if limit.period == "day" else "this month"
    return f"To raise it, use the command `budget raise {limit.budget} by USD {period}`, or Budgets in the console."


def _write_off_hint(about: Question | NearLimit) -> str | None:
    if not much_is_assumed(about):
        return None
    return (
        "The provider may not have charged the assumed part. An admin can write it off against the provider's bill,"
        " with `purser write-off` or under Spending in the console."
    )


def _approve(question: Question) -> Button:
    return _button(
        f"Approve +${question.amount / DOLLAR:.2f}" if question.amount else "Continue",
        question,
        "approve",
        primary=True,
    )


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
