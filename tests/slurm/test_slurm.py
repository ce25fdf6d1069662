"""`submit` and the scripts in slurm/, on a real Slurm of two nodes."""

import os
import re
import shutil
import signal
import unittest
from pathlib import Path

import private_slurm
import two_hosts
from harness import (
    MPIRUN,
    PROGRAM,
    ROOT,
    Word,
    Workspace,
    has_stored,
    isolate,
    processes,
    ranks_among,
    send,
    shell,
    skip,
    stand_in,
    wait_for,
)


class Slurm(Workspace):
    def setUp(self) -> None:
        super().setUp()
        # Only one node can reach the exit code's file.
        self.environment["TMPDIR"] = str(two_hosts.LOCAL_DISK)

    def queue(self, *command: Word) -> str:
        [job] = re.findall(r"Submitted batch job (\d+)", self.expect(self.start(*command), 0))
        self.addCleanup(shell, "scancel", "--quiet", job)
        return job

    def submit(self, *options: Word) -> str:
        return self.queue(PROGRAM, "submit", "job.yaml", "--out", "out", *options)

    def by_hand(self, options: list[str], script: str, *arguments: Word) -> str:
        self.environment["CIRCUITSWEEP_ROOT"] = str(ROOT)
        paths: list[Word] = ["--program", PROGRAM, "--mpirun", MPIRUN]
        return self.queue("sbatch", *options, ROOT / "slurm" / script, *paths, *arguments)

    def logs(self) -> str:
        return "".join(log.read_text() for log in sorted(self.folder.rglob("*.log")))

    def expect_end(self, job: str, state: str, *texts: str) -> None:
        self.assertEqual(private_slurm.wait_until_over(job), {state}, self.logs() + private_slurm.errors())
        for text in texts:
            self.assertIn(text, self.logs())

    def interrupt(self, number: signal.Signals, *command: str) -> None:
        """Holds the ranks still in mid-sweep until the command has got them that signal."""
        wait_for("a stored result", lambda: has_stored(Path("out")))
        ranks = ranks_among(processes())
        send(ranks, signal.SIGSTOP)
        shell(*command)

        def has_arrived() -> bool:
            live = processes()
            return any(pid not in live or int(live[pid]["ShdPnd"], 16) >> (number - 1) & 1 for pid in ranks)

        wait_for(number.name, has_arrived, 0.02)
        send(ranks, signal.SIGCONT)

    def expect_resumed(self, job: str, *texts: str) -> None:
        self.expect_end(job, "COMPLETED", "stopped after", "exit code 75; requeueing", "start 2", *texts)
        self.expect_uninterrupted("out")

    def test_the_time_limit_requeues_the_job(self) -> None:
        job = self.submit("--ranks", "2", "-N2", "-t", "10")
        self.interrupt(signal.SIGALRM, "scancel", "--signal=ALRM", job)  # Each rank's own timer sends this.
        self.expect_resumed(job, "through srun", "ranks: 2")

    def test_a_signal_to_the_script_reaches_the_ranks_of_mpirun(self) -> None:
        job = self.submit("--launcher", "mpirun", "-n2", "-N2")
        self.interrupt(signal.SIGUSR1, "scancel", "--batch", "--signal=TERM", job)
        self.expect_resumed(job, "through mpirun", "ranks: 2")

    def test_a_time_limit_that_is_too_short_for_any_work_fails_the_job(self) -> None:
        # A limit is whole minutes, so the job brings its own end nearer before the script runs.
        Path("hook").write_text('scontrol update JobId="$SLURM_JOB_ID" EndTime=now+2 && sleep 2')
        job = self.submit("--time=10", f"--export=ALL,BASH_ENV={self.folder}/hook")
        self.expect_end(job, "FAILED", "stopped after 0 of", "stored nothing")

    def test_a_rank_that_cannot_start_does_not_requeue_the_job(self) -> None:
        stand_in("broken", f'[ "$SLURM_PROCID" = 0 ] && exec "{PROGRAM}" "$@"\nsleep 1; exit 1')
        job = self.by_hand(["-N2"], "cpu.sbatch", "--program", "./broken", "job.yaml")
        self.expect_end(job, "FAILED")
        self.assertNotIn("requeueing", self.logs())

    def test_an_array_fills_one_folder_and_only_the_signalled_task_restarts(self) -> None:
        job = self.submit("--array=1-2%1")
        last = Path(f"circuitsweep-{job}_2.log")  # its job id is also the array's
        wait_for("the last task", lambda: last.exists() and "sweep: 0%" in last.read_text())
        self.interrupt(signal.SIGUSR1, "scancel", "--signal=USR1", f"{job}_2")
        self.expect_resumed(job, f"requeueing job {job}_2", "this shard is finished")
        self.assertEqual(self.logs().count("start 2"), 1)

    def test_a_cancelled_job_stays_cancelled(self) -> None:
        job = self.submit()
        self.interrupt(signal.SIGTERM, "scancel", job)
        self.expect_end(job, "CANCELLED")
        self.assertNotIn("requeueing", self.logs())

    def test_each_gpu_gets_a_rank_and_names_stay_text(self) -> None:
        name = "-a b;'$(touch pwned)\"`touch pwned`*%j"
        shutil.copy("job.yaml", f"{name}.yaml")
        Path("elsewhere").mkdir()
        options = [f"--out={name}", "--set", "device=cpu", "--gpus", "a100:3", "--chdir=elsewhere"]
        job = self.queue(PROGRAM, "submit", f"./{name}.yaml", "--launcher=mpirun", *options)
        self.expect_end(job, "COMPLETED", "ranks: 3")
        self.expect_uninterrupted(name)
        self.assertEqual(list(self.folder.rglob("pwned")), [])

    def test_an_array_and_the_nightly_check_work_by_hand(self) -> None:
        array = self.by_hand(["--array=0-1"], "array.sbatch", "job.yaml", "--out", "out")
        self.expect_end(array, "COMPLETED")
        self.expect_uninterrupted("out")
        nightly = self.by_hand(["-n2", "--cpus-per-task=2"], "nightly.sbatch", "out", "--sample", "0.2")
        self.expect_end(nightly, "COMPLETED", "cells agree")

    def test_each_rank_can_take_a_gpu_of_its_own(self) -> None:
        stand_in(
            "probe",
            """echo "$(hostname):${CUDA_VISIBLE_DEVICES-unset}" >>"$2"
            printf '\\0' 2>/dev/null >"$CIRCUITSWEEP_EXIT_CODE_FILE" || true""",
        )
        bound, unbound = ["first:0", "first:1", "second:0"], ["first:0,1", "first:0,1", "second:0"]
        cases = [
            ("gpu", "srun", "", ["first:0"]),
            ("gpu", "srun", "--gres=gpu:2 --ntasks-per-node=2", ["first:0,1"] * 2),
            ("cpu", "srun", "--gpus=3 --ntasks-per-gpu=1 -c2", bound),
            ("cpu", "mpirun", "--gpus=3 --ntasks-per-gpu=1 --mem-per-gpu=1G", unbound),
            ("cpu", "mpirun", "--gpus-per-task=1 -n4", ["first:0,1"] * 2 + ["second:0,1"] * 2),
            ("gpu", "mpirun", "--gres=gpu:2 -n3 --ntasks-per-node=2", ["first:0,1"] * 2 + ["second:0,1"]),
        ]
        for index, (script, launcher, options, expected) in enumerate(cases):
            arguments = ["--program", "./probe", "--launcher", launcher, f"seen-{index}"]
            self.expect_end(self.by_hand(options.split(), f"{script}.sbatch", *arguments), "COMPLETED")
            self.assertCountEqual(Path(f"seen-{index}").read_text().split(), expected, options)

    def test_bad_input_on_two_nodes_is_not_requeued(self) -> None:
        jobs = [
            self.by_hand(["-N2", "-n3"], "cpu.sbatch", "--launcher", launcher, "job.yaml", "--set=sizes=many")
            for launcher in ("srun", "mpirun")
        ]
        for job in jobs:
            self.expect_end(job, "FAILED", "sizes")
            self.assertIn("ExitCode=2:0", shell("scontrol", "show", "job", job))
        self.assertNotRegex(self.logs(), "requeueing|srun: error")

    def test_plain_srun_is_refused(self) -> None:
        self.expect(self.start("srun", "--ntasks=2", PROGRAM, "run", "job.yaml"), 2, "srun --mpi=pmix")
        self.assertFalse(Path("out").exists())


if __name__ == "__main__":
    if os.geteuid() != 0:
        skip("this test needs root, to start Slurm")
    isolate(*private_slurm.TOOLS)
    private_slurm.start()
    unittest.main(verbosity=2)
