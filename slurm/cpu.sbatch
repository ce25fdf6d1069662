#!/usr/bin/env bash
# A sweep with a rank for each task, on CPUs unless an option asks for GPUs. From the checkout, or with
# CIRCUITSWEEP_ROOT naming it:
#   sbatch --nodes=4 --ntasks-per-node=16 --cpus-per-task=4 --time=4:00:00 slurm/cpu.sbatch JOB [run's options]
#SBATCH --job-name=circuitsweep
#SBATCH --output=circuitsweep-%j.log
#SBATCH --open-mode=append
#SBATCH --requeue

# shellcheck source=slurm/launch.sh
source "${CIRCUITSWEEP_ROOT:-.}/slurm/launch.sh" || exit 2
sweep "$@"
