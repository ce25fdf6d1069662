"""A Slurm whose nodes are the two hosts of two_hosts.py."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

import two_hosts
from harness import processes, shell, wait_for

TOOLS = ("munged", "slurmctld", "slurmd", "sbatch", "srun", "squeue", "scontrol", "scancel", "sinfo")
HOME = Path("/run/slurm")  # on the namespace's own tmpfs

# Each node claims more CPUs than it has, and two GPUs that are plain devices. cred_expire sets how long a
# requeued job waits.
CONFIGURATION = f"""
ClusterName=test
SlurmctldHost=first
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={HOME}/munge,cred_expire=30
StateSaveLocation={HOME}/state
SlurmdSpoolDir={HOME}/spool-%n
SlurmctldPidFile={HOME}/slurmctld.pid
SlurmdPidFile={HOME}/slurmd-%n.pid
TmpFS={two_hosts.LOCAL_DISK}
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=1000
SchedulerParameters=sched_interval=1,batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
MessageTimeout=60
OverTimeLimit=10
ReturnToService=2
GresTypes=gpu
NodeName=first,second CPUs=8 RealMemory=16000 Gres=gpu:a100:2
PartitionName=all Nodes=ALL Default=YES MaxTime=60
"""


def start() -> None:
    """The daemons end with the namespace."""
    two_hosts.connect()
    for folder in ("state", "spool-first", "spool-second"):
        (HOME / folder).mkdir(parents=True)
    (HOME / "slurm.conf").write_text(CONFIGURATION)
    (HOME / "gres.conf").write_text("Name=gpu Type=a100 File=/dev/zero\nName=gpu Type=a100 File=/dev/full\n")
    (HOME / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # v2 would want dbus, though unused
    (HOME / "key").touch(0o600)
    (HOME / "key").write_bytes(os.urandom(128))
    for name in [name for name in os.environ if name.startswith(("SLURM_", "SQUEUE_", "SRUN_"))]:
        del os.environ[name]
    os.environ["SLURM_CONF"] = str(HOME / "slurm.conf")

    files = [f"--{kind}-file={HOME}/{kind}" for kind in ("key", "pid", "seed", "log")]
    shell("munged", "--force", f"--socket={HOME}/munge", *files)
    for daemon in ("slurmctld", "slurmd"):
        subprocess.run(["nice", "-n", "5", daemon, "-L", HOME / f"{daemon}.log"], check=True)
    second = f"nice -n 5 slurmd -L {HOME}/second.log"
    subprocess.run([two_hosts.ENTER, "second", second], check=True)
    try:
        wait_for("idle nodes", lambda: shell("sinfo", "--noheader", "--format=%t") == "idle\n", 0.1)
    except (TimeoutError, subprocess.CalledProcessError) as error:
        raise RuntimeError(errors()) from error


def errors() -> str:
    lines = [line for log in HOME.glob("*.log") for line in log.read_text().splitlines()]
    return "\n".join(line for line in lines if "error" in line or "fatal" in line)


def describe(job: str, form: str) -> list[str]:
    """One line for a job, or for each task of an array."""
    return shell("squeue", "--noheader", "--array", "--states=all", f"--jobs={job}", form).split()


def states(job: str) -> set[str]:
    return set(describe(job, "--format=%T"))


def has_steps() -> bool:
    """A step takes some seconds to clear up, and its restart would have the same folders."""
    return any(fields["Name"] == "slurmstepd" for fields in processes().values())


def wait_until_over(job: str) -> set[str]:
    """Lets requeued tasks start again at once, and returns the states that all have ended in."""

    def is_over() -> bool:
        for line in describe(job, "--format=%i,%T,%r"):
            if line.endswith(",PENDING,BeginTime") and not has_steps():
                subprocess.run(["scontrol", "update", f"JobId={line.split(',')[0]}", "StartTime=now+1"])
        return not states(job) & {"PENDING", "RUNNING", "COMPLETING", "CONFIGURING", "REQUEUED"}

    with suppress(TimeoutError):
        wait_for(f"the end of job {job}", is_over, 0.3)
    return states(job)
