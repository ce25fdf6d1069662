#!/usr/bin/env bash
# A sweep as a job array, whose tasks fill one folder. From the checkout, or with CIRCUITSWEEP_ROOT naming it:
#   sbatch --array=0-15%4 --cpus-per-task=8 --time=4:00:00 slurm/array.sbatch JOB [run's options]
#SBATCH --job-name=circuitsweep
#SBATCH --output=circuitsweep-%A_%a.log
#SBATCH --open-mode=append
#SBATCH --requeue
#SBATCH --array=0-3

# shellcheck source=slurm/launch.sh
source "${CIRCUITSWEEP_ROOT:-.}/slurm/launch.sh" || exit 2
sweep "$@"
