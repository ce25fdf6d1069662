"""Two hosts joined by a virtual wire, within the namespaces that harness.isolate() makes.

The test itself runs on the first host. Each host has its own name, shared memory and local disk.
"""

import socket
from pathlib import Path

from harness import shell

ADDRESSES = {"first": "10.0.0.1", "second": "10.0.0.2"}
LOCAL_DISK = Path("/run/local")
DISKS = {host: Path(f"/run/disk-{host}") for host in ADDRESSES}  # where the test sees each local disk

# Stands in for ssh to the second host: `enter HOST COMMAND...`, where the command is shell text.
ENTER = Path("/run/enter")
ENTER_SCRIPT = f"""#!/bin/sh
shift
exec ip netns exec second unshare --uts --ipc sh -c "
  echo second >/proc/sys/kernel/hostname
  mount -t tmpfs none /dev/shm
  mount --bind {DISKS["second"]} {LOCAL_DISK}
  $*"
"""


def connect() -> None:
    socket.sethostname("first")
    shell("ip", "netns", "add", "second")
    shell("ip", "link", "add", "wire", "type", "veth", "peer", "wire", "netns", "second")
    for host, ip in (("first", ["ip"]), ("second", ["ip", "-n", "second"])):
        shell(*ip, "address", "add", f"{ADDRESSES[host]}/24", "dev", "wire")
        for link in ("lo", "wire"):
            shell(*ip, "link", "set", link, "up")
        DISKS[host].mkdir()
    LOCAL_DISK.mkdir()
    shell("mount", "--bind", DISKS["first"], LOCAL_DISK)
    # The hosts have no name server, and must not wait for one.
    names = "".join(f"{address} {host}\n" for host, address in ADDRESSES.items())
    Path("/run/hosts").write_text(f"127.0.0.1 localhost\n{names}")
    shell("mount", "--bind", "/run/hosts", "/etc/hosts")
    ENTER.write_text(ENTER_SCRIPT)
    ENTER.chmod(0o755)
