"""The process that `run_isolated` starts: one pickled call on stdin, one JSON answer on stdout."""

import gc
import importlib
import json
import os
import pickle
import sys
import threading
import time

from engine.values import Refusal
from purser_common.language import phrase
from purser_common.language.packing import packed


def main() -> None:
    function, arguments, memory = pickle.load(sys.stdin.buffer)
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a library prints must not get into the answer
    _limit_memory(memory)
    gc.set_threshold(200_000, 50, 100)  # a table is a great many small lists, and none of them is garbage
    if sys.platform != "win32":  # there, a pending read of stdin blocks the loading of libraries
        threading.Thread(target=_end_with_parent, daemon=True).start()
    module, name = function.split(":")
    try:
        answer = {"result": getattr(importlib.import_module(module), name)(*arguments)}
    except Refusal as refusal:
        answer = {"refusal": str(refusal)}
    except MemoryError:
        answer = {"refusal": phrase("It needs more than the limit of {memory} MB of memory.", memory=str(memory >> 20))}
    except Exception as error:  # parsers raise anything at all on damaged input; their text may name host paths
        answer = {
            "refusal": phrase(
                "It is damaged, or uses something that isn't supported ({name}).", name=type(error).__name__
            )
        }
    answers.write(json.dumps(packed(answer)))
    answers.flush()
    os._exit(0)


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


def _limit_memory(limit: int) -> None:
    if sys.platform != "win32":
        import resource

        def watch() -> None:
            while resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < limit:
                time.sleep(0.05)
            os._exit(1)

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if sys.platform == "darwin":  # which doesn't enforce the limit below, and counts ru_maxrss in bytes
            threading.Thread(target=watch, daemon=True).start()
        else:
            _, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
            allowed = limit if ceiling == resource.RLIM_INFINITY else min(limit, ceiling)
            resource.setrlimit(resource.RLIMIT_DATA, (allowed, allowed))


if __name__ == "__main__":
    main()
