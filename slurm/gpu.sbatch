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
# NCCL needs each rank to see its node's other GPUs. A rank takes the GPU with its own number on the node.
srun_options+=(--gpu-bind=none)
tasks_here=${SLURM_TASKS_PER_NODE:-1}
tasks_here=${tasks_here%%[(,]*}
((tasks_here >= ${SLURM_GPUS_ON_NODE:-0})) ||
  say "only $tasks_here of this node's $SLURM_GPUS_ON_NODE GPUs have a rank; raise --ntasks-per-node"
sweep "$@"
