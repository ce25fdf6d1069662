"""Real full and read-only file systems, mounted in a namespace of the test's own."""

import signal
import unittest
from pathlib import Path

from harness import PROGRAM, Workspace, isolate, send, shell, tables


class Disks(Workspace):
    def mount(self, *words: str) -> None:
        shell("mount", *words)
        self.addCleanup(shell, "umount", "--lazy", self.folder / words[-1])

    def new_disk(self, size: str) -> None:
        Path("disk").mkdir()
        self.mount("-t", "tmpfs", "-o", f"size={size}", "none", "disk")

    def test_a_disk_that_fills_again_and_again(self) -> None:
        # It runs out at the start, among the units, and among the final files.
        self.new_disk("4k")
        kilobytes, failures = 4, 0
        while (run := self.sweep("disk/out", "--ranks", str(1 + failures % 2))).popen.wait() != 0:
            self.expect(run, 1, "disk/out", "No space left on device")
            self.assertLessEqual(tables(Path("disk/out")).items(), self.uninterrupted.items())
            self.assertLess(failures, 20)
            failures += 1
            kilobytes = max(100, kilobytes * 3 // 2)
            shell("mount", "-o", f"remount,size={kilobytes}k", "disk")
        self.assertGreater(failures, 2)
        self.expect_uninterrupted("disk/out")

    def test_a_full_or_read_only_cache_does_not_end_the_run(self) -> None:
        self.new_disk("8m")
        cache = ("--set", "cache={path: disk}")
        self.expect(self.sweep("full", "--ranks", "2", *cache), 0, "goes on without")
        self.assertEqual(list(Path("disk").rglob("*.partial")), [])
        shell("mount", "-o", "remount,ro", "disk")
        self.assertNotIn(" 0 read", self.expect(self.sweep("read-only", *cache), 0, "goes on without"))
        self.expect_uninterrupted("full")
        self.expect_uninterrupted("read-only")

    def test_a_store_that_turns_read_only_in_mid_run(self) -> None:
        run = self.sweep("out", "--ranks", "2")
        ranks = self.pause(run, "out")
        self.mount("--bind", "-o", "ro", "out/store", "out/store")
        send(ranks, signal.SIGCONT)
        self.expect(run, 1, "out/store", "Read-only file system")
        self.expect(self.sweep("out"), 1, "cannot write to out", "Read-only file system")
        self.expect(self.start(PROGRAM, "status", "out"), 0, "ended before it was done")
        self.mount("--bind", "-o", "rw", "out/store", "out/store")
        shell("mount", "-o", "remount,bind,rw", "out/store")
        self.expect(self.sweep("out"), 0)
        self.expect_uninterrupted("out")


if __name__ == "__main__":
    isolate()
    unittest.main(verbosity=2)
