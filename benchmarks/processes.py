"""The time and memory of a whole process. Unix only: `wait4` is the one way to a child's peak."""

import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

LEAFSCOUT = [sys.executable, "-m", "leafscout"]


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def run_process(command, **options) -> Cost:
    """Status 1 passes, since to Leafscout it means findings and not failure."""
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=stdout, stderr=stderr, **options)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        stdout.seek(0), stderr.seek(0)
        messages = stderr.read()
        if os.waitstatus_to_exitcode(status) not in {0, 1} or "Traceback" in messages:
            sys.exit(f"{' '.join(map(str, command[:5]))} failed:\n{messages[-2000:]}")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Cost(seconds, peak / 1e6, stdout.read())


def run_median(command, repeats, **options) -> Cost:
    return sorted(run_process(command, **options) for _ in range(repeats))[repeats // 2]


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))
