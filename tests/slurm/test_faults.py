"""Damaged files, a model or dataset that fails in mid-sweep, and the locks of a cluster's file systems."""

import csv
import fcntl
import json
import os
import random
import signal
import subprocess
import time
import unittest
from pathlib import Path

from harness import MPIRUN, PATIENCE, PROGRAM, ROOT, Process, Workspace, send, stand_in, wait_for, write_pairs

LOCKS = os.environ.get("CIRCUITSWEEP_CLUSTER_LOCKS", ROOT / "build/lib/libcluster_locks.so")
ENDED = "ended before it was done"
CACHE = ("--set", "cache={path: cache}")


def damage(folder: str, draw: random.Random, share: float) -> None:
    """Truncates, or flips a bit of, that share of the files and at least one of each subfolder."""
    for parent, _, names in sorted(os.walk(folder)):
        for index, name in enumerate(sorted(names)):
            path = Path(parent, name)
            content = bytearray(path.read_bytes())
            if not content or (index > 0 and draw.random() > share):
                continue
            place = draw.randrange(min(len(content), draw.choice([100, 2000, len(content)])))
            content[place] ^= 1 << draw.randrange(8)
            path.write_bytes(content[:place] if draw.random() < 0.4 else content)


def cells(out: str, **labels: str) -> list[dict[str, str]]:
    with Path(out, "sweep.csv").open() as file:
        return [row for row in csv.DictReader(file) if labels.items() <= row.items()]


def make_embedding_nan(model: str, token: int) -> None:
    path = Path(model, "model.safetensors")
    content = bytearray(path.read_bytes())
    values = 8 + int.from_bytes(content[:8], "little")
    embedding = json.loads(content[8:values])["model.embed_tokens.weight"]
    start, end = embedding["data_offsets"]
    row = (end - start) // embedding["shape"][0]
    first = values + start + token * row
    content[first : first + row] = b"\xff" * row
    path.write_bytes(content)


class Faults(Workspace):
    def expect_failed(self, failed: list[dict[str, str]]) -> None:
        self.assertTrue(failed)
        for cell in failed:
            self.assertNotEqual(cell["status"], "ok")
            self.assertEqual(cell["score"], "")

    def test_any_file_may_be_damaged(self) -> None:
        draw = random.Random(0)
        stopped = self.sweep("out", *CACHE)
        ranks = self.pause(stopped, "out")
        send(ranks, signal.SIGUSR1)
        send(ranks, signal.SIGCONT)
        self.expect(stopped, 75)
        circuits = None
        for share in (1, 0.3, 1):
            damage("out", draw, share)
            damage("cache", draw, share)
            self.assertIn(self.start(PROGRAM, "status", "out").popen.wait(PATIENCE), (0, 2))
            self.expect(self.sweep("out", "--ranks", str(draw.randint(1, 2)), *CACHE), 0, "damaged")
            self.expect_uninterrupted("out")
            written = {path: path.read_bytes() for path in Path("out/circuits").iterdir()}
            self.assertTrue(written and written == (circuits or written))
            circuits = written
        self.expect(self.start(PROGRAM, "verify", "out", "--sample", "0.1"), 0, "cells agree")

    def test_a_model_that_breaks_before_its_turn(self) -> None:
        # With this many units, each model has a round of its own.
        run = self.sweep("out", "--ranks", "2", "--set", f"seeds={list(range(11))}")
        ranks = self.pause(run, "out")
        weights = Path("mistral/model.safetensors").read_bytes()
        Path("mistral/model.safetensors").write_bytes(weights[:1000])
        send(ranks, signal.SIGCONT)
        self.expect(run, 1, "the model did not load")
        self.expect_failed(cells("out", model="mistral"))
        self.assertIn("did not load: model.safetensors", cells("out", model="mistral")[-1]["status"])
        sound = cells("out", model="gpt2", seed="2")

        Path("mistral/model.safetensors").write_bytes(weights)
        self.expect(self.sweep("out"), 0, "24 cells, 12 of them stored")
        self.expect_uninterrupted("out")
        self.assertEqual(sound, cells("out", model="gpt2", seed="2"))

    def test_a_dataset_that_gives_nan_also_in_shards(self) -> None:
        make_embedding_nan("mistral", 95)
        write_pairs(Path("bad.jsonl"), first_token=95)
        job = ["--set", "models=mistral", "--set", "seeds=0"]
        self.expect(self.sweep("sound", *job), 0)
        job += ["--set", "datasets=[{name: bad, path: bad.jsonl}, {name: pairs, path: pairs.jsonl}]"]
        self.expect(self.sweep("out", "--ranks", "2", *job), 1, "the rest go on")
        self.expect_failed(cells("out", dataset="bad"))
        self.assertEqual(cells("out", dataset="pairs"), cells("sound"))
        for shard in ("0/2", "1/2"):
            self.expect(self.sweep("shards", "--shard", shard, *job), 1)
        self.assertEqual(cells("shards"), cells("out"))

    def test_two_runs_in_a_folder_whose_file_system_has_no_locks(self) -> None:
        first = self.sweep("out")
        ranks = self.pause(first, "out")
        Path("out/store/lock").unlink()  # so the second run locks another file
        second = self.sweep("out", "--ranks", "2")
        send(ranks, signal.SIGCONT)
        self.assertIn(0, [run.popen.wait(PATIENCE) for run in (first, second)])
        self.expect_uninterrupted("out")
        self.expect(self.sweep("out"), 0, "24 cells, 24 of them stored")
        self.expect_uninterrupted("out")

    def test_a_rank_pinned_to_one_core_of_many_is_told_so(self) -> None:
        self.environment |= {"SLURM_CPUS_ON_NODE": "8", "OMP_NUM_THREADS": "8"}
        pinned = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
        run = self.start(*pinned, PROGRAM, "run", "job.yaml", "--set", "seeds=0")
        self.expect(run, 0, "pinned to one core", "threads a rank: 1")


class Locks(Workspace):
    """The program runs on pretended nodes, through cluster_locks.cpp."""

    mount = ""

    def setUp(self) -> None:
        super().setUp()
        self.assertTrue(Path(LOCKS).exists(), LOCKS)  # The loader would only warn.

    def words_on_node(self, node: int, read_only: bool = False) -> list[str | Path]:
        settings = [
            f"LD_PRELOAD={LOCKS}",
            f"TEST_MOUNT={self.mount}",
            f"TEST_NODE={node}",
            f"PATH={self.folder}",
        ]
        return ["env", *settings, *["TEST_READ_ONLY=1"] * read_only, PROGRAM]

    def on_node(self, node: int, *arguments: str, read_only: bool = False) -> Process:
        return self.start(*self.words_on_node(node, read_only), *arguments)

    def doctor(self) -> Process:
        """Two ranks, each on a node of its own."""
        words: list[str | Path] = [MPIRUN, "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
        words += ["--mca", "pml", "ob1", "--mca", "btl", "^tcp"]
        for node in (1, 2):
            words += [":"] * (node > 1) + ["-n", "1", *self.words_on_node(node), "doctor"]
        return self.start(*words)

    def run_on(self, node: int, *options: str) -> Process:
        return self.on_node(node, "run", "job.yaml", "--out", "out", *options)

    def expect_status(self, node: int, *texts: str) -> None:
        self.expect(self.on_node(node, "status", "out", read_only=True), 0, *texts)

    def silence(self, seconds: float) -> None:
        """Pretends that the last heartbeats were that long ago."""
        for heartbeat in Path("out/store/lock-holders").glob("*"):
            os.utime(heartbeat, (time.time() - seconds,) * 2)

    def test_a_reader_on_nfs_tells_a_live_shard_from_a_killed_one(self) -> None:
        self.mount = "nfs"
        first = self.run_on(1, "--shard=0/2")
        self.pause(first, "out")
        second = self.run_on(2, "--shard=1/2")
        wait_for("the second shard", Path("out/store/progress/1").exists)
        second.kill()
        self.silence(60)  # so that only the lock can show that the first shard lives
        self.expect_status(3, "shard 0/2: running", f"shard 1/2: {ENDED}")

    def test_doctor_says_whether_locks_hold_between_nodes(self) -> None:
        self.mount = "localflock"
        self.expect(self.doctor(), 0, "on node-1: they hold", "on node-2: the file system's do not hold")

    def test_a_run_is_seen_on_a_file_system_without_locks(self) -> None:
        self.mount = "noflock"
        self.pause(self.run_on(1), "out")
        self.expect_status(1, "running")

    def test_a_run_on_a_node_whose_clock_is_behind_keeps_its_folder(self) -> None:
        self.mount = "localflock"
        Path("out/store/lock-holders").mkdir(parents=True)
        Path("out/store/lock-holders/all+0+node-1").touch()
        self.silence(200)
        second = self.run_on(2)
        while second.popen.poll() is None:
            self.silence(200)
            time.sleep(0.5)
        self.expect(second, 2, "another run is using this folder")

    def test_locks_that_hold_only_within_a_node(self) -> None:
        self.mount = "localflock"
        stand_in("sbatch", "true")
        killed = self.run_on(1)
        self.pause(killed, "out")
        self.expect_status(2, "running")
        self.expect(self.on_node(2, "submit", "job.yaml", "--out", "out"), 0, "a run is using")
        killed.kill()
        self.expect_status(1, ENDED)
        self.silence(60)
        self.expect_status(2, ENDED)

        self.silence(29)
        with Path("out/store/outputs-lock").open("w") as gate:
            fcntl.lockf(gate, fcntl.LOCK_EX)  # The resumed run stays alive here, with the folder's lock.
            resumed = self.run_on(2)
            wait_for("a heartbeat", lambda: any(Path("out/store").glob("lock-holders/*node-2")))
            self.expect(self.run_on(3), 2, "another run is using this folder")
            wait_for("the last cell", lambda: b'"finished"' in Path("out/store/progress/0").read_bytes())
            writer = Path("out/store/outputs-lock-holders/all+0+node-4")  # a shard that writes the outputs
            writer.touch()
        with self.assertRaises(subprocess.TimeoutExpired):
            resumed.popen.wait(1)
        self.assertFalse(Path("out/sweep.csv").exists())
        writer.unlink()
        self.expect(resumed, 0)
        self.expect_uninterrupted("out")
        self.assertEqual(list(Path("out/store").glob("*-holders/*")), [])


if __name__ == "__main__":
    unittest.main(verbosity=2)
