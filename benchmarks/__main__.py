"""Runs the named benchmarks, each in a process of its own, and fails if a target is missed or the work was not done."""

import argparse
import asyncio
import os
import platform
import sys
import traceback
from importlib import import_module

from benchmarks.figures import NotDone, table
from benchmarks.processes import apart

USUAL = {
    "everyday": "calls, tokens and messages for small jobs",
    "step": "the CPU of a durable, metered step, beside LangGraph's",
    "crowd": "1,000 runs at once",
    "waiting": "10,000 runs that wait for an answer",
    "history": "100,000 stored runs, and a conversation of 10,000 messages",
    "spending": "the Spending page, with a year of 1,000 runs a day and with a week",
    "splitting": "splitting and rendering an answer, and one ten times as long",
    "library": "searching 1,000 and 10,000 documents, and a chat while they are added",
    "tracing": "tracing a report to 20 MB of sources",
}
ON_REQUEST = {
    "peer": "`purser serve` beside nanobot, which it downloads",
    "cluster": "a gateway and workers on Postgres and Temporal, which it starts",
    "spending_postgres": "the same as `spending` on Postgres, which it starts",
}


def chosen() -> list[str]:
    known = USUAL | ON_REQUEST
    parser = argparse.ArgumentParser(
        "scripts/bench",
        description="\n".join(f"{name:18}{about}" for name, about in known.items()),
        epilog="They need Linux and a quiet machine. Their data goes in TMPDIR, which should be on a real disk.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default {', '.join(USUAL)}")
    names: list[str] = parser.parse_args().names
    if unknown := [name for name in names if name not in known]:
        parser.error(f"there is no benchmark {unknown[0]}; choose from {', '.join(known)}")
    return names or list(USUAL)


async def passes(name: str) -> bool:
    print(f"\n{name}: {(USUAL | ON_REQUEST)[name]} (load average {os.getloadavg()[0]:.1f})", flush=True)
    try:
        figures = await apart(import_module(f"benchmarks.{name}").measure)
    except NotDone as error:
        print(f"  The work was not done: {error}", flush=True)
        return False
    except Exception:
        traceback.print_exc()
        return False
    print(table(figures), flush=True)
    return not any(figure.missed for figure in figures)


def main() -> None:
    names = chosen()
    print(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}, {os.cpu_count()} cores")
    try:
        failed = [name for name in names if not asyncio.run(passes(name))]
    except KeyboardInterrupt:
        sys.exit("\nInterrupted.")
    if failed:
        sys.exit(f"\nFailed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
