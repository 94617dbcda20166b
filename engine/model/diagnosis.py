"""Turns a provider's error into a ModelError, which has its kind, its reason and what to do about it."""

import re

from engine.model.attempt import Attempt
from engine.model.credentials import credential_keys, withheld_headers
from engine.model.error_parsing import ProviderError
from engine.model.messages import ModelError
from engine.secrets import Masker
from purser_common.language import joined, phrase

LONGEST_QUOTE = 200

# Providers disagree on statuses: no credit is a 400, a 402 or a 429, and a wrong key a 400, a 401 or a 403. So these
# are looked for in an error's codes and its message.
_NO_CREDIT = r"insufficient[_ ](quota|balance|credit|funds)|credit[_ ]balance|credits are depleted|out of credit"
_SPEND_LIMIT = (
    r"spend(ing)?[_ ](limit|cap)|API usage limits|hard[_ ]limit|key limit exceeded|budget[_ ](has been )?exceeded"
)
_NO_QUOTA = r"\blimit: 0\b(?!\.\d)"
_DAILY_QUOTA = r"per[-_ ]?day"
_ABOVE_THE_RATE_LIMIT = r"request too large"
_BAD_KEY = (
    r"(invalid|incorrect)[_ ](x-)?api[-_ ]key|api[_ ]key[_ ](is )?(invalid|not valid|expired|was reported)"
    r"|security token|authentication[_ ]fail"
)
_NO_ACCESS = (
    r"location is not supported|unsupported_country|FAILED_PRECONDITION|must be verified|billing_not_active"
    r"|(organi[sz]ation|account|project|workspace) (has been|is|was) (disabled|suspended|deactivated|archived)"
)
_NO_MODEL = (
    r"model[_ ]not[_ ](found|exist)|not a valid model|(invalid|unknown)[_ ]model\b|model identifier is invalid"
    r"|model_decommissioned|on-demand throughput"
)
_FLAGGED = (
    r"flagged|moderation|guardrail|content[_ ](filter|policy|management|exists risk|violat)|invalid_prompt"
    r"|safety[_ ](check|reasons|system)|usage (guidelines|polic)|(inappropriate|prohibited|sensitive|unsafe)[_ ]content"
    r"|data_?inspection_?failed"
)
_FIREWALL = r"firewall|\bWAF\b"
_DATA_POLICY = r"data policy"
_BAD_IMAGE = (
    r"\bimages?\b.{0,60}(exceeds?|too (large|big))|(invalid|unsupported)[_ ]image|image_parse_error"
    r"|(could not|unable to) process (input )?image"
)
_NO_VISION = r"support (image|vision)|(image input|images|vision) (is|are) not supported|not a multimodal model"
_TOOLS_SWITCHED_OFF = r"requires --(jinja|enable-auto-tool-choice)"
_BAD_REASONING = (
    r"invalid .?signature|thought[_ ]signature|reasoning[_ ](content|details)|encrypted[_ ]content|thinking.? block"
    r"|redacted_thinking|\.thinking\b|item (with id )?.rs_|required .reasoning. item"
)
_TOO_LONG = (
    r"context[ _](length|window|size|limit)|(prompt|input) is too long|too many tokens|maximum context"
    r"|input token count.{0,40}exceeds|maximum prompt length"
)
_OUTPUT_LIMIT = r"max_(completion_|output_)?tokens.{0,200}(too large|range|at most|less than|maximum)"
_NO_TOOLS = r"not support tools|tools? (use |calling )?(is|are) not supported|support tool use"
_TOO_LITTLE_MEMORY = r"requires more system memory"


def diagnose(error: ProviderError, attempt: Attempt) -> ModelError:
    name, status = attempt.model.settings.model, error.status
    # A 402 that names a wait is about the money held for calls under way, as at OpenRouter.
    is_limited = status == 429 or (status == 402 and error.wait is not None)
    if 400 <= status < 500 and (failure := _about_the_account(error, attempt, is_limited=is_limited)):
        return failure
    if error.mentions(_TOOLS_SWITCHED_OFF):
        remedy = phrase(
            "start it with that flag, or set supports_tools = false under [models.{model}]", model=attempt.model.name
        )
        reason = quoted(error.message, attempt)
        return ModelError(
            phrase(
                "The server of {name} has tool calling switched off{details}; {remedy}.",
                name=name,
                details=reason,
                remedy=remedy,
            )
        )
    if status < 500 and status != 408 and not is_limited:
        return _about_the_request(error, attempt)
    if error.mentions(_ABOVE_THE_RATE_LIMIT):
        reason = quoted(error.message, attempt)
        text = phrase(
            "The request is too long for the rate limit on {name}{details}; send less, or have that limit raised.",
            name=name,
            details=reason,
        )
        return ModelError(text, kind="too_long")
    # What follows the first sentence is advice on waiting, which is the caller's business.
    reason = quoted(re.split(r"\. |[,.]? [Pp]lease ", error.message)[0], attempt) or joined(
        [" ", phrase("(status {status})", status=status)], ""
    )
    if is_limited:
        if error.mentions(_DAILY_QUOTA):
            # Translators: in these messages {details} is empty, or a space and the provider's own words in brackets.
            text = phrase(
                "The account behind {name} has used up its quota for the day{details}.", name=name, details=reason
            )
        else:
            text = phrase("The provider of {name} is limiting requests{details}.", name=name, details=reason)
        return ModelError(text, kind="passing", retry_after=error.wait, throttled=True)
    if error.mentions(_TOO_LITTLE_MEMORY):
        remedy = phrase(
            "choose a smaller model, or lower context_tokens under [models.{model}]", model=attempt.model.name
        )
        return ModelError(
            phrase("The server can't load {name}{details}; {remedy}.", name=name, details=reason, remedy=remedy)
        )
    if status in (503, 529):
        return ModelError(
            phrase("The provider of {name} is overloaded{details}.", name=name, details=reason),
            kind="passing",
            retry_after=error.wait,
        )
    # After any other failure of its own, the provider may have done the work.
    text = phrase("The provider of {name} is failing{details}.", name=name, details=reason)
    return ModelError(text, kind="passing", maybe_billed=True, retry_after=error.wait)


def _about_the_account(error: ProviderError, attempt: Attempt, *, is_limited: bool) -> ModelError | None:
    """Recognises the errors that only the owner of the key can mend."""
    model, status, reason = attempt.model, error.status, quoted(error.message, attempt)
    name, keys = (
        model.settings.model,
        phrase("{keys} under [models.{model}] in the config", keys=credential_keys(model), model=model.name),
    )
    account = (
        phrase("The account behind the personal key for {name}", name=name)
        if attempt.personal
        else phrase("The account behind {name}", name=name)
    )
    new_key = phrase("set another on the console's Account page or with `{command}`", command="purser keys set")
    if error.mentions(_SPEND_LIMIT):
        return ModelError(
            phrase(
                "{account} is out of credit under its spend limit{details}; raise that with the provider.",
                account=account,
                details=reason,
            )
        )
    if (status == 402 and not is_limited) or (status != 402 and error.mentions(_NO_CREDIT)):
        return ModelError(
            phrase("{account} is out of credit{details}; top it up with the provider.", account=account, details=reason)
        )
    if status == 429:
        text = phrase(
            "{account} has no quota for this model{details}; turn on billing with the provider, or use another model.",
            account=account,
            details=reason,
        )
        return ModelError(text) if error.mentions(_NO_QUOTA) else None
    if status == 401 or error.mentions(_BAD_KEY):
        if attempt.personal:
            text = phrase(
                "The provider of {name} refused the personal API key{details}; {new_key}.",
                name=name,
                details=reason,
                new_key=new_key,
            )
            return ModelError(joined([text, _withheld(attempt)]))
        remedy = phrase("check {keys}, and restart Purser after a change", keys=keys)
        return ModelError(
            phrase(
                "The provider of {name} refused the API key{details}; {remedy}.",
                name=name,
                details=reason,
                remedy=remedy,
            )
        )
    about_content = error.mentions(_FLAGGED) or _is_from_a_firewall(error)
    if (status == 403 and not about_content) or error.mentions(_NO_ACCESS):
        who, remedy = (
            (phrase("the personal key"), new_key)
            if attempt.personal
            else (phrase("this account"), phrase("check {keys}", keys=keys))
        )
        text = phrase(
            "The provider doesn't let {who} use {name}{details}; take that up with it, or {remedy}.",
            who=who,
            name=name,
            details=reason,
            remedy=remedy,
        )
        return ModelError(joined([text, _withheld(attempt)]))
    return None


def _is_from_a_firewall(error: ProviderError) -> bool:
    """Whether a 403 came from a firewall on the way. A provider refuses in JSON, and a firewall with a web page."""
    return error.status == 403 and (error.is_a_page or error.mentions(_FIREWALL))


def _withheld(attempt: Attempt) -> str:
    """A sentence on the headers that a personal key's call went without, if there are any."""
    if not attempt.personal or not (names := withheld_headers(attempt.model)):
        return ""
    return phrase(
        "A call with a personal key goes without {names}, which could choose the account that pays."
        ' If the server needs that, set charge = "shared".',
        names=" and ".join(names),
    )


def _about_the_request(error: ProviderError, attempt: Attempt) -> ModelError:
    name, section = attempt.model.settings.model, f"[models.{attempt.model.name}]"
    status, reason = error.status, quoted(error.message, attempt)
    if status == 407:
        return ModelError(
            phrase("The proxy on the way to {name} wants a password; check HTTPS_PROXY and HTTP_PROXY.", name=name)
        )
    if status < 400 or status == 405:
        return ModelError(
            phrase(
                "The address for {name} takes no calls (status {status}); check api_base under {section}.",
                name=name,
                status=status,
                section=section,
            )
        )
    if error.mentions(_BAD_REASONING):
        text = phrase(
            "The provider of {name} refused the model's earlier reasoning{details}; start afresh.",
            name=name,
            details=reason,
        )
        return ModelError(text, kind="bad_reasoning")
    if _is_from_a_firewall(error):
        remedy = phrase(
            "put it in other words, or if every request is blocked, check the network and api_base under {section}",
            section=section,
        )
        text = phrase(
            "A firewall on the way to {name} blocked the request{details}; {remedy}.",
            name=name,
            details=reason,
            remedy=remedy,
        )
        return ModelError(joined([text, _withheld(attempt)]), kind="bad_request")
    if error.mentions(_DATA_POLICY):
        remedy = phrase(
            "change the account's privacy settings or provider in parameters under {section}, or use another model",
            section=section,
        )
        return ModelError(
            phrase(
                "No host of {name} fits the account's data policy{details}; {remedy}.",
                name=name,
                details=reason,
                remedy=remedy,
            )
        )
    if error.mentions(_NO_TOOLS):
        remedy = phrase("set supports_tools = false under {section}", section=section)
    elif error.mentions(_NO_VISION):
        remedy = phrase("set supports_vision = false under {section}", section=section)
    elif error.mentions(_BAD_IMAGE):
        remedy = phrase("send a smaller image, or one in another format")
    elif status in (404, 410) or error.mentions(_NO_MODEL):
        remedy = (
            phrase("check that the personal key may use it, and model and api_base under {section}", section=section)
            if attempt.personal
            else phrase("check model and api_base under {section}", section=section)
        )
        return ModelError(
            phrase(
                "The provider doesn't know the model {name}{details}; {remedy}.",
                name=name,
                details=reason,
                remedy=remedy,
            )
        )
    elif status == 413 or error.mentions(_TOO_LONG):
        text = phrase(
            "The request is too long for {name}{details}; send less, or use a larger model.", name=name, details=reason
        )
        return ModelError(text, kind="too_long")
    elif error.mentions(_OUTPUT_LIMIT):
        remedy = phrase("set max_output_tokens under {section}", section=section)
    else:
        remedy = (
            phrase("put it in other words")
            if error.mentions(_FLAGGED)
            else phrase("check the settings under {section}", section=section)
        )
    return ModelError(
        phrase(
            "The provider of {name} refused the request{details}; {remedy}.", name=name, details=reason, remedy=remedy
        ),
        kind="bad_request",
    )


def quoted(said: str, attempt: Attempt) -> str:
    """Returns the first line of the provider's message, masked, in brackets after a space. Empty for no message."""
    line = Masker([attempt.api_key or ""])(said).strip().partition("\n")[0].encode(errors="replace").decode()
    # Providers repeat both ends of a key that they refuse, with stars between.
    said = " ".join("…" if "***" in word else word for word in line.split()).rstrip(".")
    # Cut at a space, so that no part of a key is left that masking would miss.
    said = said if len(said) <= LONGEST_QUOTE else said[:LONGEST_QUOTE].rpartition(" ")[0] + "…"
    return f" ({said})" if said else ""
