"""What these tests share: a folder with a small job, the built program, and namespaces of their own."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("CIRCUITSWEEP_PROGRAM", ROOT / "build/bin/circuitsweep")).resolve()
MPIRUN = os.environ.get("CIRCUITSWEEP_MPIRUN", str(ROOT / ".env/bin/mpirun"))
PATIENCE = float(
    os.environ.get("CIRCUITSWEEP_PATIENCE", 240)
)  # seconds after which something has hung, even on a loaded machine
SKIPPED = 77

JOB = """
models: [gpt2, mistral]
datasets: {name: pairs, path: pairs.jsonl}
sizes: [20, 50%]
interventions: [patching, mean]
seeds: [0, 1, 2]
examples: {discover: 140, evaluate: 150}
"""

Word = str | Path


def skip(reason: str) -> NoReturn:
    if os.environ.get("CIRCUITSWEEP_NO_SKIPS"):
        sys.exit(f"FAILED, as CIRCUITSWEEP_NO_SKIPS is set: {reason}")
    print(f"SKIPPED: {reason}")
    sys.exit(SKIPPED)


def isolate(*tools: str) -> None:
    """Starts this script again with a network, mounts, a host name and processes that end with it."""
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    if missing := [tool for tool in ("unshare", "ip", "mount", *tools) if not shutil.which(tool)]:
        skip(f"this test needs {', '.join(missing)}; .ci/run names the packages")
    if os.environ.get("CIRCUITSWEEP_ISOLATED"):
        shell("ip", "link", "set", "lo", "up")
        shell("ip", "address", "add", "127.0.0.2/8", "dev", "lo")  # with only .1, getaddrinfo finds no IPv4
        shell("mount", "-t", "tmpfs", "none", "/run")
        return
    unshare = ["unshare", "--net", "--uts", "--ipc", "--pid", "--mount-proc", "--kill-child"]
    if os.geteuid() != 0:
        unshare.append("--map-root-user")
    probe = subprocess.run([*unshare, "true"], capture_output=True, text=True)
    if probe.returncode != 0:
        skip(f"this test needs namespaces ({probe.stderr.strip()})")
    os.environ["CIRCUITSWEEP_ISOLATED"] = "1"
    # bash, as the first process, collects orphans.
    os.execvp("unshare", [*unshare, "bash", "-c", '"$@"; exit', "init", *sys.orig_argv])


def shell(*command: Word) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=PATIENCE).stdout


def stand_in(command: str, script: str) -> None:
    """Makes a command in the working directory."""
    Path(command).write_text(f"#!/bin/sh\n{script}\n")
    Path(command).chmod(0o755)


def wait_for(what: str, happened: Callable[[], object], pause: float = 0.002) -> None:
    deadline = time.monotonic() + PATIENCE
    while not happened():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited in vain for {what}")
        time.sleep(pause)


def processes() -> dict[int, dict[str, str]]:
    """The fields of /proc/PID/status, for each live process."""
    found = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            lines = Path("/proc", name, "status").read_text(errors="replace").splitlines()
            fields = {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}
            if not fields["State"].startswith("Z"):
                found[int(name)] = fields
    return found


def family(ancestor: int) -> list[int]:
    parents = {pid: int(fields["PPid"]) for pid, fields in processes().items()}
    members = [ancestor]
    for member in members:
        members.extend(pid for pid, parent in parents.items() if parent == member)
    return members


def ranks_among(pids: Iterable[int]) -> list[int]:
    """Those that run the program, less any that only waits for its mpirun."""
    live = processes()
    launchers = {int(fields["PPid"]) for fields in live.values()}
    return [pid for pid in pids if pid in live and live[pid]["Name"] == PROGRAM.name and pid not in launchers]


def send(pids: Iterable[int], number: signal.Signals) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def write_pairs(path: Path, first_token: int = 1) -> None:
    draw = random.Random(0)
    with path.open("w") as file:
        for _ in range(300):
            clean = [first_token, *(draw.randrange(2, 90) for _ in range(draw.randrange(4, 12)))]
            corrupted = clean.copy()
            corrupted[draw.randrange(1, len(clean))] = 90
            correct, incorrect = draw.sample(range(2, 90), 2)
            row = {"clean": clean, "corrupted": corrupted, "correct_idx": correct, "incorrect_idx": incorrect}
            print(json.dumps(row), file=file)


def tables(out: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in out.glob("*.csv")}


def has_stored(out: Path) -> bool:
    return any(any((out / "store" / kind).glob("?" * 32)) for kind in ("scores", "values"))


@dataclass
class Process:
    popen: subprocess.Popen[bytes]
    log: Path

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def kill(self) -> None:
        if self.popen.poll() is None:
            send(family(self.popen.pid), signal.SIGKILL)
            self.popen.wait()


class Workspace(unittest.TestCase):
    """Each test works in a new folder with two tiny models, pairs.jsonl and job.yaml."""

    uninterrupted: dict[str, bytes] = {}
    needs_uninterrupted = True

    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="circuitsweep-"))
        self.addCleanup(shutil.rmtree, self.folder)
        os.chdir(self.folder)
        self.addCleanup(os.chdir, ROOT)
        for model in ("gpt2", "mistral"):
            shutil.copytree(ROOT / "tests/fixtures/tiny" / model, model)
        write_pairs(Path("pairs.jsonl"))
        Path("job.yaml").write_text(JOB)
        # A killed mpirun leaves its files behind.
        self.environment = {"TMPDIR": str(self.folder), "OMPI_MCA_btl_sm_backing_directory": str(self.folder)}
        self.environment["XDG_STATE_HOME"] = str(self.folder)
        if self.needs_uninterrupted and not Workspace.uninterrupted:
            self.expect(self.sweep("whole"), 0)
            Workspace.uninterrupted = tables(Path("whole"))
            self.assertIn("sweep.csv", Workspace.uninterrupted)

    def start(self, *command: Word) -> Process:
        """At a low priority, so that a test which watches it gets to act in time."""
        descriptor, log = tempfile.mkstemp(".out", dir=self.folder)
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("SBATCH_")}
        popen = subprocess.Popen(
            ["nice", "-n", "5", *command],
            stdin=subprocess.DEVNULL,
            stdout=descriptor,
            stderr=descriptor,
            env=inherited | {"OMP_NUM_THREADS": "1"} | self.environment,
        )
        os.close(descriptor)
        process = Process(popen, Path(log))
        self.addCleanup(process.kill)
        return process

    def sweep(self, out: Word, *options: Word) -> Process:
        return self.start(PROGRAM, "run", "job.yaml", "--out", out, *options)

    def pause(self, process: Process, out: Word) -> list[int]:
        """Holds a sweep's ranks still once it has stored something, and returns them."""
        wait_for("a stored result", lambda: has_stored(Path(out)) or process.popen.poll() is not None)
        ranks = ranks_among(family(process.popen.pid))
        send(ranks, signal.SIGSTOP)
        self.assertTrue(ranks, process.output())
        return ranks

    def expect(self, process: Process, code: int, *texts: str) -> str:
        self.assertEqual(process.popen.wait(PATIENCE), code, process.output())
        for text in texts:
            self.assertIn(text, process.output())
        return process.output()

    def expect_uninterrupted(self, out: Word) -> None:
        self.assertEqual(tables(Path(out)), self.uninterrupted)
