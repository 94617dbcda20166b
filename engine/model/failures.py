"""What a failed call means: whether it may have been billed, whether to try again, and what to tell a person."""

import re
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from engine.faults import local_fault
from engine.model.attempt import Attempt
from engine.model.catalog import Model
from engine.model.credentials import sign_in_failure
from engine.model.diagnosis import diagnose, quoted
from engine.model.error_parsing import ProviderError, parse_error
from engine.model.messages import ModelError
from engine.model.raw_response import RawResponse
from engine.model.usage import raw_usage
from purser_common.language import phrase
from purser_common.outbound.errors import ProxyOrTlsError, causes

# Libraries' errors are known by name, so that this module loads none of them.
_NEVER_CONNECTED = {"ClientConnectorError", "ConnectionTimeoutError", "InvalidURL"}  # raised before a request is sent
_TRANSPORT = {"ClientError", "HttpProcessingError"}
_NO_KEY = re.compile(r"missing credentials|api_key client option|missing \w+ api key|_API_KEY is not set", re.I)
# The names of litellm's exceptions, and advice on its own settings that nobody can follow from Purser's config.
_LITELLMS_OWN_WORDS = re.compile(r"^(litellm\.\w+: |\w+Exception - )+|(To drop |(Set|Use) \S*drop_params)(?s:.*)")


@contextmanager
def as_model_errors(attempt: Attempt) -> Iterator[None]:
    """Turns whatever the block raises into a ModelError."""
    earlier = sys.exception()  # an exception that the caller is handling says nothing about this call
    try:
        with attempt.reader.active():
            yield
    except ModelError:
        raise
    except Exception as error:
        raise reported_failure(attempt) or _explain(list(causes(error, until=earlier)), attempt) from None


def reported_failure(attempt: Attempt) -> ModelError | None:
    """The failure that the provider's response tells of, even if litellm took that response for a reply."""
    raw, name = attempt.reader.raw, attempt.model.settings.model
    if raw.status == 200 and raw.is_a_page:
        remedy = phrase(
            "check api_base under [models.{model}], and that this network needs no sign-in", model=attempt.model.name
        )
        text = phrase(
            "The address for {name} answers with a web page, and not as a model; {remedy}.", name=name, remedy=remedy
        )
        return ModelError(text, kind="offline")  # a sign-in page or a maintenance page is temporary
    if raw.status >= 300:
        return diagnose(parse_error(raw.status, raw.headers, raw.error), attempt)
    if raw.error:
        failure = diagnose(parse_error(200, raw.headers, raw.error), attempt)
    elif raw.broke_off:
        text = phrase(
            "The reply of {name} broke off{details}.", name=name, details=quoted(str(raw.finish or ""), attempt)
        )
        failure = ModelError(text, kind="passing", maybe_billed=True)
    else:
        return None
    failure.usage = raw_usage(raw, attempt.model) if raw.finish else None
    failure.maybe_billed = failure.maybe_billed or raw.wrote or failure.usage is not None
    return failure


def not_streamed_failure(attempt: Attempt) -> ModelError | None:
    """Recognises a server that answered a streamed call with one whole reply. A retry would only be billed again."""
    raw, model = attempt.reader.raw, attempt.model
    if raw.status != 200 or not raw.is_one_body or raw.error:
        return None
    text = phrase(
        "The server of {model} doesn't stream its replies; set stream = false under [chat].", model=model.settings.model
    )
    return ModelError(text, maybe_billed=True, usage=raw_usage(raw, model))


def missing_key(model: Model) -> ModelError:
    remedy = phrase("set api_key under [models.{model}] in the config, and restart Purser", model=model.name)
    return ModelError(phrase("There is no API key for {model}; {remedy}.", model=model.settings.model, remedy=remedy))


def _explain(chain: list[BaseException], attempt: Attempt) -> ModelError:
    """Explains a call that failed with no error from the provider. `chain` is the exception and its causes."""
    name, section = attempt.model.settings.model, f"[models.{attempt.model.name}]"
    raw = attempt.reader.raw
    if blocked := next((cause for cause in chain if isinstance(cause, ProxyOrTlsError)), None):
        text = phrase("No request reached the provider of {name}: {blocked}.", name=name, blocked=blocked)
        # Even a wrong certificate may be temporary, as behind a hotel's sign-in page, and waiting for it costs nothing.
        return ModelError(text, kind="offline")
    if not raw.status and (shortage := next(filter(None, map(local_fault, chain)), None)):
        return ModelError(
            phrase("This machine can't make a call to {name} ({shortage}).", name=name, shortage=shortage),
            kind="offline",
        )
    if not raw.status and (failure := sign_in_failure(chain, attempt.model)):
        return failure
    # The chain begins with the latest error: after a failure to connect, litellm tries once more by itself.
    wire = next((cause for cause in chain if _is_from_the_wire(cause)), None)
    if wire and _never_connected(wire):
        return ModelError(
            phrase(
                "Can't reach the provider of {name}; check the network, and api_base under {section}.",
                name=name,
                section=section,
            ),
            kind="offline",
        )
    if reported := _error_from_litellm(chain, wire, raw):
        failure = diagnose(reported, attempt)
        failure.maybe_billed = failure.maybe_billed or raw.wrote
        return failure
    if not wire and not raw.status:
        said = str(chain[0])
        if _NO_KEY.search(said):
            return missing_key(attempt.model)
        # litellm reports a request as ready when it logs one of these, though it has not even built it.
        if unsupported := next((cause for cause in chain if "UnsupportedParamsError" in _names(cause)), None):
            return _unsupported(str(unsupported), attempt)
        objected = getattr(chain[0], "status_code", None) == 400 or any(isinstance(c, ImportError) for c in chain)
        if objected and not attempt.prepared:
            reason = quoted(_LITELLMS_OWN_WORDS.sub("", said.strip()), attempt)
            return ModelError(
                phrase(
                    "No request could be made for {name}{details}; check the settings for it.",
                    name=name,
                    details=reason,
                )
            )
    if any(isinstance(cause, TimeoutError) for cause in chain):
        text = phrase("{name} did not answer within timeout_seconds under {section}.", name=name, section=section)
        return ModelError(text, kind="passing", maybe_billed=True)
    # After a dropped connection or a reply that can't be read, the provider may have done the work.
    what = phrase("its connection broke off") if wire else phrase("its reply broke off or can't be read")
    return ModelError(
        phrase("The provider of {name} is failing ({what}).", name=name, what=what), kind="passing", maybe_billed=True
    )


def _unsupported(said: str, attempt: Attempt) -> ModelError:
    model, said = attempt.model, _LITELLMS_OWN_WORDS.sub("", said.strip())
    if named := [name for name in model.settings.parameters if re.search(rf"\b{re.escape(name)}\b", said)]:
        remedy = phrase(
            "take {named} out of parameters under [models.{model}]", named=" and ".join(named), model=model.name
        )
    else:
        remedy = phrase("check the settings for it")
    return ModelError(
        phrase(
            "No request could be made for {model}{details}; {remedy}.",
            model=model.settings.model,
            details=quoted(said, attempt),
            remedy=remedy,
        )
    )


def _error_from_litellm(
    chain: list[BaseException], wire: BaseException | None, raw: RawResponse
) -> ProviderError | None:
    """An error that only litellm could read: it came by a client of the route's own, or in Bedrock's binary stream."""
    if not raw.status and (response := getattr(wire, "response", None)) is not None:
        return parse_error(response.status_code, response.headers, str(chain[0]))
    if raw.is_binary and (error := next((c for c in chain if "BedrockError" in _names(c)), None)):
        return parse_error(getattr(error, "status_code", 500), {}, str(error))
    return None


def _names(error: BaseException) -> set[str]:
    return {kind.__name__ for kind in type(error).__mro__}


def _is_from_the_wire(error: BaseException) -> bool:
    """Whether the error is a real response or a network fault. litellm's own errors carry a made-up response."""
    names = _names(error)
    answered = "HTTPStatusError" in names or ("APIStatusError" in names and type(error).__module__.startswith("openai"))
    return answered or bool(names & _TRANSPORT) or isinstance(error, ConnectionError | socket.gaierror)


def _never_connected(error: BaseException) -> bool:
    return bool(_names(error) & _NEVER_CONNECTED) or isinstance(error, socket.gaierror | ConnectionRefusedError)
