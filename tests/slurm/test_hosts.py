"""Ranks on two hosts: network namespaces with their own names, shared memory and cache folders."""

import json
import shlex
import signal
import unittest
from pathlib import Path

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

HOSTS = {"first": "10.0.0.1", "second": "10.0.0.2"}

# Stands in for ssh: `enter ADDRESS COMMAND...`, where the command is shell text.
ENTER = """#!/bin/sh
host=$1
shift
exec ip netns exec "$host" unshare --uts --ipc sh -c "
  echo host-${host##*.} >/proc/sys/kernel/hostname
  mount -t tmpfs none /dev/shm
  mount --bind /run/disk-$host /run/local
  $*"
"""


def connect_hosts() -> None:
    for address in HOSTS.values():
        shell("ip", "netns", "add", address)
    first, second = HOSTS.values()
    shell("ip", "link", "add", "wire", "netns", first, "type", "veth", "peer", "wire", "netns", second)
    for address in HOSTS.values():
        shell("ip", "-n", address, "address", "add", f"{address}/24", "dev", "wire")
        for link in ("lo", "wire"):
            shell("ip", "-n", address, "link", "set", link, "up")
        Path(f"/run/disk-{address}").mkdir()
    Path("/run/local").mkdir()
    # The hosts have no name server, and must not wait for one.
    names = "".join(f"{address} host-{address[-1]}\n" for address in HOSTS.values())
    Path("/run/hosts").write_text(f"127.0.0.1 localhost\n{names}")
    shell("mount", "--bind", "/run/hosts", "/etc/hosts")
    Path("/run/enter").write_text(ENTER)
    Path("/run/enter").chmod(0o755)


def bytes_received(address: str) -> int:
    [link] = json.loads(shell("ip", "-n", address, "-json", "-stats", "link", "show", "wire"))
    return int(link["stats64"]["rx"]["bytes"])


class Hosts(Workspace):
    def across(self, *options: str) -> Process:
        """One rank on the first host, and two on the second."""
        first, second = HOSTS.values()
        self.environment = {
            "PRTE_MCA_plm_ssh_agent": "/run/enter",
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "self,sm,tcp",
            "TMPDIR": str(self.folder),
        }
        mpirun = [MPIRUN, "--allow-run-as-root", "--bind-to", "none", "--host", f"{first}:1,{second}:2"]
        run = [str(PROGRAM), "run", "job.yaml", "--out", "out", *options]
        return self.start("/run/enter", first, shlex.join(mpirun + run))

    def test_a_sweep_crosses_tcp_with_a_cache_on_each_host(self) -> None:
        before = bytes_received(HOSTS["second"])
        self.expect(self.across("--set", "cache={path: /run/local/cache}"), 0, "ranks: 3")
        self.expect_uninterrupted("out")
        weights = sum(path.stat().st_size for path in self.folder.glob("*/model.safetensors"))
        self.assertGreater(bytes_received(HOSTS["second"]) - before, weights)
        for address in HOSTS.values():
            self.assertTrue(any(Path(f"/run/disk-{address}").rglob("*.h5")), address)

    def test_losing_a_host_ends_the_run_and_one_host_resumes_it(self) -> None:
        run = self.across()
        ranks = self.pause(run, "out")
        send(map(int, shell("ip", "netns", "pids", HOSTS["second"]).split()), signal.SIGKILL)
        send(ranks, signal.SIGCONT)
        run.popen.wait(PATIENCE)  # mpirun itself may well exit with 0
        wait_for("the other host's ranks to end", lambda: not processes().keys() & set(ranks))
        self.assertEqual(tables(Path("out")), {})
        self.expect(self.sweep("out"), 0)
        self.expect_uninterrupted("out")


if __name__ == "__main__":
    isolate()
    connect_hosts()
    unittest.main(verbosity=2)
