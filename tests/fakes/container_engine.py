"""A stand-in for the `docker` program that runs the "container" under bubblewrap.

It shows how commands start, report and stop behind an engine. It says nothing about a real engine's isolation.
"""

import csv
import subprocess
import sys
from itertools import pairwise
from pathlib import Path


def install(folder):
    program = folder / "docker"
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -IS "{__file__}" "$@"\n')
    program.chmod(0o755)


def run(arguments):
    line = ["bwrap", "--unshare-all", "--as-pid-1", "--proc", "/proc", "--dev", "/dev"]
    for folder in ("/usr", "/bin", "/lib", "/lib64", sys.base_prefix):
        line += ["--ro-bind-try", folder, folder]
    for option, value in pairwise(arguments):
        if option == "--mount":
            mount = dict(field.partition("=")[::2] for field in next(csv.reader([value])))
            line += ["--ro-bind" if "readonly" in mount else "--bind", mount["source"], mount["target"]]
    print("WARNING: engines talk on stderr too", file=sys.stderr, flush=True)
    return subprocess.call([*line, Path(sys.executable).resolve(), *arguments[arguments.index("--entrypoint") + 3 :]])


if __name__ == "__main__":
    if sys.argv[1] == "info":
        print("[name=rootless]")
    elif sys.argv[1] == "run":
        sys.exit(run(sys.argv[2:]))
