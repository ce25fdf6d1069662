"""Damaged files, a model or dataset that fails in mid-sweep, and two runs in one folder."""

import csv
import json
import os
import random
import signal
import unittest
from pathlib import Path

from harness import PATIENCE, PROGRAM, Workspace, send, write_pairs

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


if __name__ == "__main__":
    unittest.main(verbosity=2)
