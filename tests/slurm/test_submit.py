"""What `submit` checks and asks of sbatch, and the scripts under later releases. None of this needs Slurm."""

import itertools
import json
import os
import re
import shutil
import subprocess
import time
import unittest
from pathlib import Path

import later_slurm
from harness import PATIENCE, PROGRAM, ROOT, Process, Workspace, stand_in, tables

# It keeps the script and its arguments, and refuses the options that $REFUSED matches.
SBATCH = """
for word; do
  case $word in ${REFUSED:-}) exit 1 ;; --test-only) only=yes ;; *.sbatch) cp "$word" script ;; esac
done
[ -n "$only" ] || printf "%s\\n" "$@" >asked
env >inherited
"""

# A program that says what it was given, and ends as the ranks of a complete sweep do.
PROBE = r"""
echo "cuda=$CIRCUITSWEEP_CUDA psec=$PMIX_MCA_psec sees=$CUDA_VISIBLE_DEVICES"
printf "\\${CODE:-0}" >"$CIRCUITSWEEP_EXIT_CODE_FILE"
"""


def asked() -> tuple[list[str], list[str]]:
    """The options that sbatch got, and the script's arguments."""
    words = Path("asked").read_text().splitlines()
    script = next(index for index, word in enumerate(words) if word.endswith(".sbatch"))
    return [word for word in words[:script] if not word.startswith("--job-name")], words[script + 1 :]


def rank_mebibytes(cpus: int) -> int:
    [per_cpu] = re.findall(r"--mem-per-cpu=(\d+)M", Path("asked").read_text())
    return cpus * int(per_cpu)


class Submit(Workspace):
    needs_uninterrupted = False

    def setUp(self) -> None:
        super().setUp()
        stand_in("sbatch", SBATCH)
        stand_in("probe", PROBE)
        later_slurm.install()
        self.environment |= {"PATH": f"{self.folder}:/usr/bin:/bin", "CIRCUITSWEEP_ROOT": str(ROOT)}

    def submit(self, *options: str) -> Process:
        return self.start(PROGRAM, "submit", "job.yaml", *options)

    def submit_for_gpus(self, *options: str, text: str = "") -> None:
        """The job computes on CPUs, which needs no CUDA and changes nothing in the request."""
        self.expect(self.submit("--set=device=cpu", *options), 0, text)

    def run_script(self, release: str, script: Path, options: list[str], *arguments: str) -> tuple[int, str]:
        job = self.environment | later_slurm.job_environment(release, options, script.read_text())
        done = subprocess.run(
            ["bash", script, *arguments], env=job, capture_output=True, text=True, timeout=PATIENCE
        )
        return done.returncode, done.stdout + done.stderr

    def test_a_gpu_job_asks_for_the_memory_of_its_plan_and_keeps_no_other_jobs_requests(self) -> None:
        self.environment |= {"SLURM_MEM_PER_NODE": "9000", "SLURM_NTASKS_PER_GPU": "1", "SLURM_CONF": "ours"}
        self.submit_for_gpus("-N2", "--gres=gpu:2", "--ranks=4")
        self.assertRegex(
            " ".join(asked()[0]),
            r"^--cpus-per-task=4 --mem-per-cpu=\d+M --ntasks-per-node=2 --ntasks=4 -N2 --gres=gpu:2$",
        )
        inherited = re.findall(r"^(?:SLURM_|HF_HUB_OFFLINE).*", Path("inherited").read_text(), re.MULTILINE)
        self.assertCountEqual(inherited, ["SLURM_CONF=ours", "HF_HUB_OFFLINE=1"])
        usual = rank_mebibytes(cpus=4)
        self.assertTrue(4096 < usual < 5000, usual)

        self.environment["REFUSED"] = "--cpus*"
        self.submit_for_gpus("-N2", "--gres=gpu:2", "--ranks=4", text="this cluster refuses")
        self.assertAlmostEqual(rank_mebibytes(cpus=1), usual, delta=3)

    def test_later_releases_start_the_ranks_through_either_launcher(self) -> None:
        for options in (
            "--gpus=4 -c8",
            "--gpus=4 --ntasks-per-gpu=1 -c8",
            "-N2 --gres=gpu:2 --cpus-per-gpu=2",
        ):
            self.submit_for_gpus(*options.split())
            for release, launcher in itertools.product(later_slurm.RELEASES, ("srun", "mpirun")):
                with self.subTest(options=options, release=release, launcher=launcher):
                    arguments = ["--program", "./probe", "--mpirun", "./mpirun", "--launcher", launcher]
                    code, output = self.run_script(release, Path("script"), asked()[0], *arguments, "job")
                    self.assertEqual(code, 0, output)
                    bound = (release, launcher) == ("23.02", "srun") and "--gpus" in options
                    self.assertIn(f"psec=^munge sees={'2' if bound else '2,3'}\n", output)

    def test_the_scripts_by_hand_want_cuda_only_with_gpus(self) -> None:
        for script, options, cuda in [
            ("gpu", [], ""),
            ("cpu", ["--gres=gpu:1"], ""),
            ("cpu", [], "0"),
            ("nightly", [], "0"),
        ]:
            path = ROOT / f"slurm/{script}.sbatch"
            code, output = self.run_script("26.05", path, options, "--program", "./probe", "job")
            self.assertEqual(code, 0, output)
            self.assertIn(f"cuda={cuda} ", output)

    def test_a_queued_job_keeps_the_commit_that_was_fetched(self) -> None:
        cached = Path("hub/models--lab--tiny")
        fetched, later = "a" * 40, "b" * 40
        shutil.copytree("gpt2", cached / "snapshots" / fetched)
        shutil.copytree("gpt2", cached / "snapshots" / later, ignore=shutil.ignore_patterns("*.safetensors"))
        (cached / "refs").mkdir()
        (cached / "refs/main").write_text(fetched)
        self.environment |= {"HF_HUB_CACHE": str(self.folder / "hub"), "HF_HUB_OFFLINE": "1"}
        job = ["--set", "models=lab/tiny", "--set", "seeds=0"]
        self.expect(self.sweep("plain", *job), 0)
        self.expect(self.submit("--out", "out", *job), 0)

        (cached / "refs/main").write_text(later)
        options, arguments = asked()
        code, output = self.run_script("25.05", Path("script"), options, *arguments)
        self.assertEqual(code, 0, output)
        self.assertEqual(tables(Path("out")), tables(Path("plain")))
        queued, plain = (json.loads(Path(out, "manifest.json").read_text()) for out in ("out", "plain"))
        self.assertEqual((queued["job"], queued["models"]), (plain["job"], plain["models"]))

        shutil.copy("gpt2/model.safetensors", cached / "snapshots" / later)
        self.expect(self.sweep("out", *job), 0, "4 cells, 4 of them stored")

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
            (["--dry-run", "--gpus=2", "--ranks=3"], 2, "only 2 GPUs"),
        ]:
            self.expect(self.submit(*options), code, text)
        self.expect(self.submit("--dry-run"), 0, "#SBATCH --requeue", "scontrol requeue")
        self.assertFalse(Path("asked").exists() or Path("out").exists())

    def test_only_the_cache_may_name_a_variable_of_the_nodes(self) -> None:
        self.expect(self.submit("--set", "cache={path: $NODE_DISK/cache}"), 0, "compute nodes must set it")
        self.expect(self.submit("--set", "datasets={name: p, path: $NODE_DISK/p.csv}"), 2, "NODE_DISK")

    def test_gpus_need_a_build_with_cuda(self) -> None:
        self.environment["CIRCUITSWEEP_CUDA"] = "0"
        for options in (["--gres=gpu"], ["--set", "device=cuda"]):
            self.expect(self.submit(*options), 2, "CIRCUITSWEEP_CUDA=1")

    def end_after(self, srun: str, code: int, *texts: str) -> bool:
        """Runs a job whose srun is that shell text, and returns whether the job was requeued."""
        stand_in("srun", srun)
        Path("controlled").unlink(missing_ok=True)
        self.environment["SLURM_JOB_ID"] = "7"
        self.expect(self.start(ROOT / "slurm/cpu.sbatch", "--launcher", "srun", "job.yaml"), code, *texts)
        return Path("controlled").exists()

    def test_a_run_that_was_cut_short_is_requeued_if_it_stored_something_and_up_to_a_limit(self) -> None:
        for code in (0, 75, 143):
            self.assertFalse(self.end_after(f"exit {code}", 1, "stored nothing"))
        lost_node = f'env -u CIRCUITSWEEP_EXIT_CODE_FILE "{PROGRAM}" run job.yaml --set seeds=0; exit 0'
        self.assertTrue(self.end_after(lost_node, 75, "did not run to their end"))
        self.assertFalse(self.end_after(lost_node, 1, "stored nothing"))
        self.assertTrue(self.end_after("kill -USR1 $$", 75))
        self.environment["SLURM_RESTART_COUNT"] = "100"
        self.assertFalse(self.end_after("kill -USR1 $$", 75, "after 100 restarts"))

    def test_a_preemption_before_the_first_result_requeues_the_job(self) -> None:
        Path("job.yaml").unlink()
        os.mkfifo("job.yaml")  # Opening it for writing waits until the run reads its job.
        preempted = f'"{PROGRAM}" run job.yaml & exec 3>job.yaml; kill -TERM $!; wait $!'
        self.assertTrue(self.end_after(preempted, 75))
        # Near the time limit, the signal is taken to be srun's answer to a rank that has stopped.
        self.environment["SLURM_JOB_END_TIME"] = str(int(time.time()) + 40)
        self.assertFalse(self.end_after(preempted, 1, "stored nothing"))

    def test_bad_input_is_not_requeued_when_srun_kills_a_rank_that_is_ending(self) -> None:
        self.assertFalse(self.end_after("CODE=2 ./probe; exit 75", 2))

    def test_the_nightly_script_names_the_first_difference(self) -> None:
        def nightly() -> Process:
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
