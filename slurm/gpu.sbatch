#!/usr/bin/env bash
# A sweep on GPU nodes, with a rank for each GPU. From the checkout, or with CIRCUITSWEEP_ROOT naming it:
#   sbatch --nodes=2 --gpus-per-node=4 --ntasks-per-node=4 --time=4:00:00 slurm/gpu.sbatch JOB [run's options]
#SBATCH --job-name=circuitsweep
#SBATCH --output=circuitsweep-%j.log
#SBATCH --open-mode=append
#SBATCH --requeue
#SBATCH --gpus-per-node=1 --ntasks-per-node=1

# shellcheck source=slurm/launch.sh
source "${CIRCUITSWEEP_ROOT:-.}/slurm/launch.sh" || exit 2
# Given --gres=gpu:4, the job has four GPUs a node, but this variable would give the ranks only one.
[[ ${SLURM_GPUS_PER_NODE:-} != 1 ]] || unset SLURM_GPUS_PER_NODE
sweep "$@"
