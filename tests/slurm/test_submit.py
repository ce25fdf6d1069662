"""What `submit` checks and asks of sbatch, and the nightly script. None of this needs Slurm."""

import json
import unittest
from pathlib import Path

from harness import PROGRAM, ROOT, Process, Workspace


def stand_in(command: str, script: str) -> None:
    Path(command).write_text(f"#!/bin/sh\n{script}\n")
    Path(command).chmod(0o755)


class Submit(Workspace):
    def setUp(self) -> None:
        super().setUp()
        stand_in("sbatch", 'printf "%s\\n" "$@" "offline=$HF_HUB_OFFLINE" >asked')
        self.environment["PATH"] = f"{self.folder}:/usr/bin:/bin"

    def submit(self, *options: str) -> Process:
        return self.start(PROGRAM, "submit", "job.yaml", *options)

    def test_each_gpu_gets_a_task(self) -> None:
        for options, expected in [
            (["-N", "2", "--gpus-per-node=a100:4"], ["--ntasks-per-node=4"]),
            (["--gres", "scratch:9,gpu:h100:2"], ["--ntasks-per-node=2"]),
            (["-G8"], ["--ntasks-per-gpu=1"]),
            (["--gpus-per-task=1", "--ranks", "3"], ["--ntasks=3"]),
            (["--gres=scratch:9", "--exclusive", "-p", "long"], []),
        ]:
            self.expect(self.submit("--set", "device=cpu", *options), 0)
            asked = Path("asked").read_text().splitlines()
            passed = [word for word in options if word not in ("--ranks", "3")]
            self.assertEqual(asked[1 : 1 + len(expected + passed)], expected + passed)
            self.assertEqual(asked[-2:], ["--set=device=cpu", "offline=1"])

    def test_mistakes_are_refused_before_anything_is_queued(self) -> None:
        self.expect(self.sweep("taken", "--set", "seeds=0"), 0)
        for options, code, text in [
            (["--set", "sizes=many"], 2, "sizes"),
            (["--set", "datasets={name: p, path: absent.csv}"], 2, "absent.csv"),
            (["--out", "taken", "--set", "dtype=bfloat16"], 2, "dtype"),
            (["--out", "job.yaml/out"], 1, "cannot make the output folder"),
            (["other.yaml"], 2, "other.yaml"),
            (["--array=3,7"], 2, "one range"),
            (["-a", "0-3", "--shard", "0/2"], 2, "not both"),
            (["--wrap", "true"], 2, "--wrap"),
        ]:
            self.expect(self.submit(*options), code, text)
        self.expect(self.submit("--dry-run"), 0, "#SBATCH --requeue", "scontrol requeue")
        self.assertFalse(Path("asked").exists() or Path("out").exists())

    def test_only_the_cache_may_name_a_variable_of_the_nodes(self) -> None:
        self.expect(self.submit("--set", "cache={path: $NODE_DISK/cache}"), 0, "compute nodes must set it")
        self.expect(self.submit("--set", "datasets={name: p, path: $NODE_DISK/p.csv}"), 2, "NODE_DISK")

    def test_gpus_need_a_build_with_cuda(self) -> None:
        with_cuda = b"libtorch_cuda" in PROGRAM.read_bytes()
        for options in (["--gres=gpu"], ["--set", "device=cuda"]):
            self.expect(self.submit(*options), *((0, "") if with_cuda else (2, "no CUDA support")))

    def test_a_launcher_that_exits_with_0_for_nothing_is_retried_up_to_a_limit(self) -> None:
        stand_in("srun", "echo pmix")
        stand_in("squeue", "echo RUNNING None")
        stand_in("scontrol", 'echo "$@" >>asked')
        for restarts, text in [("99", "did not run to their end"), ("100", "not requeued")]:
            self.environment |= {"CIRCUITSWEEP_ROOT": str(ROOT), "SLURM_JOB_ID": "7"}
            self.environment["SLURM_RESTART_COUNT"] = restarts
            self.expect(self.start(ROOT / "slurm/cpu.sbatch", "--program", PROGRAM, "job.yaml"), 75, text)
        self.assertEqual(Path("asked").read_text(), "requeue 7\n")

    def test_the_nightly_script_names_the_first_difference(self) -> None:
        def nightly() -> Process:
            self.environment["CIRCUITSWEEP_ROOT"] = str(ROOT)
            return self.start(ROOT / "slurm/nightly.sbatch", "--program", PROGRAM, "out")

        self.expect(self.sweep("out", "--set", "seeds=0", "--set", "models=gpt2"), 0)
        manifest = json.loads(Path("out/manifest.json").read_text())
        manifest["hardware"]["ranks"] = 7
        Path("out/manifest.json").write_text(json.dumps(manifest))
        self.expect(nightly(), 0, "cells agree")

        table = Path("out/sweep.csv").read_text()
        Path("out/sweep.csv").write_text(table.replace(",150,", ",151,", 1))
        self.assertRegex(self.expect(nightly(), 1), "first difference: cell .*size=20.*patching.*151")

        weights = bytearray(Path("gpt2/model.safetensors").read_bytes())
        weights[-4] ^= 1
        Path("gpt2/model.safetensors").write_bytes(weights)
        self.assertRegex(self.expect(nightly(), 1), "first difference: setting +models/gpt2/weights")


if __name__ == "__main__":
    unittest.main(verbosity=2)
