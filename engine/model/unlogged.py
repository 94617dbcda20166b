"""Calls litellm without its bookkeeping, since the ledger is the record of every call.

litellm prices each reply for its log, and hands the log to one worker for the whole process. That worker abandons its
task whenever another event loop uses it. Both go through an object that the caller may supply.
"""

from datetime import datetime
from functools import cache
from typing import Any
from uuid import uuid4


async def call(litellm: Any, function: str, /, **arguments: Any) -> Any:
    """Calls one of litellm's asynchronous functions, such as `acompletion`."""
    model, call_id = arguments["model"], str(uuid4())
    log = _empty_log(litellm.Logging)(
        model=model,
        messages=arguments.get("messages", []),
        stream=arguments.get("stream", False),
        call_type=function,
        start_time=datetime.now(),  # noqa: DTZ005  # litellm subtracts it from times that have no zone
        litellm_call_id=call_id,
        function_id="",
    )
    log.update_environment_variables(
        model=model, optional_params={}, litellm_params={}, stream_options=arguments.get("stream_options")
    )
    return await getattr(litellm, function)(**arguments, litellm_call_id=call_id, litellm_logging_obj=log)


@cache
def _empty_log(logging_class: Any) -> Any:
    class EmptyLog(logging_class):  # type: ignore[misc]
        def claim_async_success_log(self) -> bool:
            return False

        def claim_stream_success(self) -> bool:
            return False

        def response_cost_calculator(self, *_: object, **__: object) -> float:
            return 0.0

        def is_usage_explicitly_free(self, *_: object) -> bool:
            return False

    return EmptyLog
