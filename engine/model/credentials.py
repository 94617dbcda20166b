"""Who pays for a call: the installation's credentials or a person's own key, and never one in place of the other."""

import json
from collections.abc import Sequence
from traceback import walk_tb
from typing import Any

from pydantic import SecretStr

from engine.model.catalog import Model
from engine.model.messages import ModelError
from engine.model.settings import AWS, GOOGLE
from purser_common.language import phrase

# litellm signs in to these with the machine's own credentials, whatever API key it is given.
_TAKE_NO_KEY = (*GOOGLE, "sagemaker", "sagemaker_chat", "github_copilot", "chatgpt", "oci")
# With OpenAI's API, these say which of a key's organisations and projects pays.
ACCOUNT_HEADERS = ("openai-organization", "openai-project")
# Libraries' errors are known by name, so that this module loads none of them.
_NOT_FOUND = {"DefaultCredentialsError", "NoCredentialsError", "PartialCredentialsError", "ProfileNotFound"}
_UNREACHABLE = {"TransportError", "EndpointConnectionError", "ConnectTimeoutError", "ReadTimeoutError"}
_SIGNING_IN = ("google.auth", "google.oauth2", "botocore.credentials", "botocore.client", "botocore.tokens")


def personal_arguments(model: Model) -> dict[str, Any]:
    """Returns the arguments for a call on a person's own key. Secret headers are left out: they may choose who pays."""
    if model.route.provider in _TAKE_NO_KEY:
        raise ModelError(
            phrase(
                "{model} takes no API key, so it can't be charged to a personal one; choose another model for"
                ' this stage, or set charge = "shared".',
                model=model.settings.model,
            )
        )
    withheld = withheld_headers(model)
    return {"extra_headers": {name: value for name, value in model.settings.headers.items() if name not in withheld}}


def withheld_headers(model: Model) -> list[str]:
    """The names of the config's headers that don't go with a person's own key."""
    headers = model.settings.headers
    return [name for name, value in headers.items() if isinstance(value, SecretStr) or name.lower() in ACCOUNT_HEADERS]


def shared_arguments(model: Model) -> dict[str, Any]:
    """The installation's credentials, apart from its API key. litellm looks for those that the config leaves out."""
    settings = model.settings
    arguments: dict[str, Any] = {"extra_headers": {name: _plain(value) for name, value in settings.headers.items()}}
    aws = {
        "aws_access_key_id": settings.aws_access_key_id,
        "aws_secret_access_key": settings.aws_secret_access_key,
        "aws_session_token": settings.aws_session_token,
        "aws_profile_name": settings.aws_profile,
    }
    if any(aws.values()):
        # Without the empty key, a Bedrock API key in the environment would be used in their place.
        arguments |= {name: _plain(value) for name, value in aws.items() if value} | {"api_key": ""}
    if settings.credentials:
        if not (found := settings.google_credentials()):
            raise ModelError(
                phrase(
                    "The credentials for {model} can't be read; set credentials under [models.{other_model}] to a"
                    " service account's key file that Purser may read, or to the JSON in it.",
                    model=settings.model,
                    other_model=model.name,
                )
            )
        arguments["vertex_credentials"] = json.dumps(found)
    return arguments


def credential_keys(model: Model) -> str:
    """The keys of the config to look at when the provider refuses the installation's credentials."""
    settings = model.settings
    if settings.provider in GOOGLE:
        return phrase("{one} and {other}", one="credentials", other="project")
    if settings.provider in AWS and not settings.api_key:
        return (
            "aws_profile"
            if settings.aws_profile
            else phrase("{one} and {other}", one="aws_access_key_id", other="aws_secret_access_key")
        )
    has_secret_header = any(isinstance(value, SecretStr) for value in settings.headers.values())
    return phrase("{one} and {other}", one="api_key", other="headers") if has_secret_header else "api_key"


def sign_in_failure(chain: Sequence[BaseException], model: Model) -> ModelError | None:
    """Explains a failure to get a cloud's credentials, if that is the cause. No request was sent, or billed."""
    name, remedy = (
        model.settings.model,
        phrase("{keys} under [models.{model}]", keys=credential_keys(model), model=model.name),
    )
    if not (causes := [cause for cause in chain if _raised_while_signing_in(cause)]):
        return None
    kinds = {kind.__name__ for cause in causes for kind in type(cause).__mro__}
    if kinds & _UNREACHABLE or any(getattr(cause, "retryable", False) for cause in causes):
        return ModelError(phrase("Can't reach the service that signs Purser in for {name}.", name=name), kind="offline")
    if kinds & _NOT_FOUND:
        return ModelError(
            phrase("No credentials were found for {name}; set {remedy}, and restart Purser.", name=name, remedy=remedy)
        )
    return ModelError(
        phrase(
            "Purser could not sign in for {name}; check {remedy}, and restart it after a change.",
            name=name,
            remedy=remedy,
        )
    )


def _raised_while_signing_in(error: BaseException) -> bool:
    """Judges by where the error was raised, since a damaged key raises a plain ValueError."""
    modules = [frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__)]
    return type(error).__name__ in _NOT_FOUND or any(module.startswith(_SIGNING_IN) for module in modules)


def _plain(value: SecretStr | str) -> str:
    return value.get_secret_value() if isinstance(value, SecretStr) else value
