"""Stands in for the releases of Slurm that Debian does not package, in a job of two nodes.

It knows which options sbatch and srun refuse together, and which variables carry them from one to the other.
The rules are those of src/common/slurm_opt.c, src/common/env.c, src/sbatch/opt.c and src/srun/opt.c in each
release. It does not schedule, and it starts one task. As a program, this file is srun.
"""

import os
import sys

# The rules of 24.11 are those of 24.05, and the rules of 25.11 are those of 25.05.
RELEASES = ("23.02", "23.11", "24.05", "25.05", "26.05")

# The options that sbatch exports and srun reads.
VARIABLES = {
    name: "SLURM_" + name.upper().replace("-", "_")
    for name in (
        *("cpus-per-gpu", "cpus-per-task", "gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task"),
        *("mem-per-cpu", "mem-per-gpu", "ntasks", "ntasks-per-gpu", "ntasks-per-node", "tres-per-task"),
    )
} | {"mem": "SLURM_MEM_PER_NODE"}
SHORT_NAMES = {"-c": "cpus-per-task", "-n": "ntasks", "-N": "nodes", "-G": "gpus"}

Options = dict[str, str]


class RefusalError(Exception):
    pass


def parse(words: list[str]) -> Options:
    """Each option must be one word."""
    options: Options = {}
    for word in words:
        name, _, value = word[2:].partition("=")
        options |= {name: value} if word.startswith("--") else {SHORT_NAMES[word[:2]]: word[2:]}
    return options


def check(release: str, given: Options, inherited: Options) -> None:
    """The checks that sbatch and srun share, of their arguments and of their variables."""
    options = inherited | given
    clashes: list[str] = []
    if "ntasks-per-gpu" in options:
        clashes += [
            name for name in ("gpus-per-task", "gpus-per-socket", "ntasks-per-node") if name in options
        ]
        tres = options.get("tres-per-task")
        if tres and (release < "25.05" or "tres-per-task" in given or "gres/gpu" in tres):
            clashes.append("tres-per-task")
    if clashes:
        raise RefusalError(f"--{clashes[0]} is mutually exclusive with --ntasks-per-gpu")
    if release >= "26.05" and "gpus-per-node" in options and "gpu" in options.get("gres", ""):
        raise RefusalError("--gpus-per-node and --gres=gpu are mutually exclusive")
    for source in (given, inherited):
        if len(source.keys() & {"mem", "mem-per-cpu", "mem-per-gpu"}) > 1:
            raise RefusalError("--mem, --mem-per-cpu and --mem-per-gpu are mutually exclusive")
        if release >= "23.11" and source.keys() >= {"cpus-per-task", "cpus-per-gpu"}:
            raise RefusalError("--cpus-per-task and --cpus-per-gpu are mutually exclusive")


def job_environment(release: str, words: list[str], script: str) -> dict[str, str]:
    """Acts as sbatch, and returns the variables that the script starts with."""
    directives = [
        word for line in script.splitlines() if line.startswith("#SBATCH") for word in line.split()[1:]
    ]
    options = parse(directives + words)
    check(release, options, {})
    has_gpus = any("gpu" in name or "gpu" in value for name, value in options.items())
    if "ntasks-per-gpu" in options:
        options.setdefault("ntasks", options["gpus"])
    if release >= "23.11":
        sign = ":" if release == "23.11" else "="
        resources = {"cpu": options.get("cpus-per-task"), "gres/gpu": options.pop("gpus-per-task", None)}
        if tres := ",".join(f"{name}{sign}{count}" for name, count in resources.items() if count):
            options["tres-per-task"] = tres
    job = {"RELEASE": release, "SLURM_JOB_ID": "7", "SLURM_TASKS_PER_NODE": "2(x2)"}
    if has_gpus:
        job |= {"SLURM_JOB_GPUS": "2,3", "SLURM_GPUS_ON_NODE": "2", "CUDA_VISIBLE_DEVICES": "2,3"}
    return job | {variable: options[name] for name, variable in VARIABLES.items() if name in options}


def srun(words: list[str]) -> None:
    release = os.environ["RELEASE"]
    command = next(index for index, word in enumerate(words) if not word.startswith("-"))
    given = parse(words[:command])
    inherited = {name: os.environ[variable] for name, variable in VARIABLES.items() if variable in os.environ}
    try:
        check(release, given, inherited)
    except RefusalError as refusal:
        sys.exit(f"srun: fatal: {refusal}")
    per_task = inherited.keys() & {"gpus-per-task", "ntasks-per-gpu"}
    if "gpu-bind" not in given and (per_task or "gpu" in inherited.get("tres-per-task", "")):
        os.environ["CUDA_VISIBLE_DEVICES"] = "2"
    elif release < "23.11" and given.get("gpu-bind") == "none":
        os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    os.execvp(words[command], words[command:])


def install() -> None:
    """Makes the commands that a batch script calls, in the working directory."""
    from harness import stand_in  # srun starts many times, and needs none of that module.

    answers = '--version) echo "slurm $RELEASE.1"; exit ;; --mpi=list) echo pmix; exit ;;'
    stand_in("srun", f'case $1 in {answers} esac\nexec "{sys.executable}" -IS "{__file__}" "$@"')
    stand_in("squeue", "echo RUNNING None")
    stand_in("scontrol", 'echo "$@" >>controlled')
    # Open MPI 5 starts its daemons with these options. The daemon here is the program itself.
    daemons = "srun --ntasks-per-node=1 --kill-on-bad-exit --mpi=none --cpu-bind=none --nodes=1 --ntasks=1"
    stand_in("mpirun", f'while [ ! -x "$1" ]; do shift; done\nexec {daemons} "$@"')


if __name__ == "__main__":
    srun(sys.argv[1:])
