"""Has aiogram build each of its models when it is first used, and not all of them on import.

aiogram declares its models deferred, but `aiogram.types` ends with a loop that builds every one, to give it the names
that its annotations refer to. That takes seconds and over 100 MB, and Purser uses about twenty. So the loop's calls are
skipped, and each model gets the names when pydantic builds it. The models of requests, which are defined after that
loop, are deferred too. The Telegram channel imports this module first.
"""

import sys
from collections.abc import Mapping
from importlib import import_module
from importlib.metadata import version
from typing import Any

from pydantic import BaseModel

CHECKED_RELEASE = "3.31."  # any other is imported in the plain way, since its loop may differ


def import_aiogram() -> bool:
    """Imports aiogram, and returns whether building its models was put off."""
    if "aiogram" in sys.modules or not version("aiogram").startswith(CHECKED_RELEASE):
        import_module("aiogram")
        return False

    plain = vars(BaseModel)["model_rebuild"]
    names: Mapping[str, Any] | None = None

    def skip(model: type[BaseModel], /, **options: Any) -> Any:
        nonlocal names
        if not (model.__module__.startswith("aiogram.types.") and options.get("_types_namespace")):
            return plain.__func__(model, **options)
        names = options["_types_namespace"]
        _base_of_all_models().model_config["defer_build"] = True
        return None

    def build(model: type[BaseModel], /, **options: Any) -> Any:
        return plain.__func__(model, **{**options, "_types_namespace": options.get("_types_namespace") or names})

    BaseModel.model_rebuild = classmethod(skip)  # type: ignore[assignment,method-assign]
    try:
        import_module("aiogram")
    finally:
        BaseModel.model_rebuild = plain  # type: ignore[method-assign]
    _base_of_all_models().model_rebuild = classmethod(build)
    return True


def _base_of_all_models() -> Any:
    return sys.modules["aiogram.client.context_controller"].BotContextController


IS_LAZY = import_aiogram()
