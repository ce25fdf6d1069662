"""Ranks on two hosts: network namespaces with their own names, shared memory and cache folders."""

import json
import signal
import unittest
from pathlib import Path

import two_hosts
from harness import (
    MPIRUN,
    PATIENCE,
    PROGRAM,
    Process,
    Workspace,
    isolate,
    processes,
    send,
    shell,
    tables,
    wait_for,
)


def bytes_received(host: str) -> int:
    [link] = json.loads(shell("ip", "-n", host, "-json", "-stats", "link", "show", "wire"))
    return int(link["stats64"]["rx"]["bytes"])


class Hosts(Workspace):
    def across(self, *options: str) -> Process:
        """One rank on the first host, and two on the second."""
        self.environment = {
            "PRTE_MCA_plm_ssh_agent": str(two_hosts.ENTER),
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "self,sm,tcp",
            "TMPDIR": str(self.folder),
        }
        mpirun = [MPIRUN, "--allow-run-as-root", "--bind-to", "none", "--host", "first:1,second:2"]
        return self.start(*mpirun, PROGRAM, "run", "job.yaml", "--out", "out", *options)

    def test_a_sweep_crosses_tcp_with_a_cache_on_each_host(self) -> None:
        before = bytes_received("second")
        self.expect(self.across("--set", f"cache={{path: {two_hosts.LOCAL_DISK}/cache}}"), 0, "ranks: 3")
        self.expect_uninterrupted("out")
        weights = sum(path.stat().st_size for path in self.folder.glob("*/model.safetensors"))
        self.assertGreater(bytes_received("second") - before, weights)
        for disk in two_hosts.DISKS.values():
            self.assertTrue(any(disk.rglob("*.h5")), disk)

    def test_losing_a_host_ends_the_run_and_one_host_resumes_it(self) -> None:
        run = self.across()
        ranks = self.pause(run, "out")
        send(map(int, shell("ip", "netns", "pids", "second").split()), signal.SIGKILL)
        send(ranks, signal.SIGCONT)
        run.popen.wait(PATIENCE)  # mpirun itself may well exit with 0
        wait_for("the other host's ranks to end", lambda: not processes().keys() & set(ranks))
        self.assertEqual(tables(Path("out")), {})
        self.expect(self.sweep("out"), 0)
        self.expect_uninterrupted("out")


if __name__ == "__main__":
    isolate()
    two_hosts.connect()
    unittest.main(verbosity=2)
