"""Measures the time and memory of one command of the built program."""

import os
import re
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path

PROGRAM = os.environ.get("CIRCUITSWEEP_PROGRAM", str(Path(__file__).resolve().parents[2] / "circuitsweep"))


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: int  # of all the command's processes, with shared pages counted once
    lines: list[tuple[float, str]]  # what it printed, and after how many seconds

    def find(self, pattern: str) -> tuple[float, re.Match[str]]:
        """The first line that matches."""
        return next((when, match) for when, line in self.lines if (match := re.search(pattern, line)))


def resident_bytes(process: int) -> tuple[int, int]:
    """The private and the shared memory of a process and its descendants. Program files are left out."""
    try:
        status = dict(line.split(":", 1) for line in Path(f"/proc/{process}/status").read_text().splitlines())
        private, shared = (1024 * int(status[key].split()[0]) for key in ("RssAnon", "RssShmem"))
        children = " ".join(
            path.read_text() for path in Path(f"/proc/{process}/task").glob("*/children")
        ).split()
    except (OSError, KeyError):  # it has just ended
        return 0, 0
    for child in children:
        more, also_shared = resident_bytes(int(child))
        private, shared = private + more, max(shared, also_shared)
    return private, shared


def time_command(*arguments: str | Path) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(
        [PROGRAM, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    samples = [0]
    ended = threading.Event()

    def sample_memory() -> None:
        while not ended.wait(0.1):
            samples.append(sum(resident_bytes(process.pid)))

    threading.Thread(target=sample_memory, daemon=True).start()
    lines = [(time.perf_counter() - start, line) for line in process.stdout or ()]
    _, status, usage = os.wait4(process.pid, 0)
    ended.set()
    if status != 0:
        raise SystemExit("".join(line for _, line in lines))
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, max(samples), lines)
