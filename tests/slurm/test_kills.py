"""SIGKILL of one rank or all at seeded random moments, with resumes on 1 to 4 ranks.

usage: test_kills.py [KILLS [SEED]]
"""

import random
import signal
import sys
import time
import unittest
from collections import Counter
from pathlib import Path

from harness import PATIENCE, Process, Workspace, family, processes, ranks_among, send, tables, wait_for


class Kills(Workspace):
    kills = 6
    seed = 0

    def working(self, out: str, ranks: int) -> Process:
        return self.sweep(out, "--ranks", str(ranks), "--set", f"cache={{path: {out}-cache}}")

    def wait_for_work(self, run: Process) -> None:
        wait_for("work", lambda: "stored already" in run.output() or run.popen.poll() is not None)

    def time_stages(self) -> tuple[float, float]:
        """The seconds that a whole run takes to start, and then to work, on this machine today."""
        began = time.monotonic()
        run = self.working("timed", 2)
        self.wait_for_work(run)
        started = time.monotonic()
        self.expect(run, 0)
        return started - began, time.monotonic() - started

    def test_every_sweep_ends_in_the_same_bytes(self) -> None:
        draw = random.Random(self.seed)
        starting, working = self.time_stages()
        landed: Counter[str] = Counter()
        sweeps = 0
        for _ in range(10 * self.kills):
            if landed.total() == self.kills:
                break
            out = f"out{sweeps}"
            is_new = not Path(out).exists()
            run = self.working(out, draw.randint(1, 4))
            stage, seconds = ("starting", starting) if draw.random() < 0.15 else ("working", 0.7 * working)
            if stage == "working":
                self.wait_for_work(run)
            time.sleep(draw.uniform(0, seconds))
            members = family(run.popen.pid)
            ranks = ranks_among(members)
            whom, choice = draw.choice(["one rank", "all"]), draw.random()
            send(
                [ranks[int(choice * len(ranks))]] if whom == "one rank" and ranks else members, signal.SIGKILL
            )
            code = run.popen.wait(PATIENCE)
            wait_for("the ranks to end", lambda: not processes().keys() & set(members))  # noqa: B023
            self.assertIn(code, (0, 1, -signal.SIGKILL), run.output())
            # Whatever tables there are, are whole.
            self.assertLessEqual(tables(Path(out)).items(), self.uninterrupted.items())
            if code == 0:
                self.expect_uninterrupted(out)
                sweeps += 1
                if is_new:  # the machine has become faster
                    starting, working = starting / 2, working / 2
            else:
                landed[f"{whom} while {stage}"] += 1
        self.assertEqual(landed.total(), self.kills)
        self.expect(self.working(f"out{sweeps}", draw.randint(1, 4)), 0)
        self.expect_uninterrupted(f"out{sweeps}")
        print(f"{self.kills} kills in {sweeps + 1} sweeps: {dict(sorted(landed.items()))}")


if __name__ == "__main__":
    for name, value in zip(("kills", "seed"), sys.argv[1:], strict=False):
        setattr(Kills, name, int(value))
    unittest.main(argv=sys.argv[:1], verbosity=2)
