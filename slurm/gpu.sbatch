#!/usr/bin/env bash
# A sweep on GPU nodes, with a rank for each GPU. From the checkout, or with CIRCUITSWEEP_ROOT naming it:
#   sbatch --nodes=2 --gpus-per-node=4 --ntasks-per-node=4 --time=4:00:00 slurm/gpu.sbatch JOB [run's options]
#SBATCH --job-name=circuitsweep
#SBATCH --output=circuitsweep-%j.log
#SBATCH --open-mode=append
#SBATCH --requeue

# shellcheck source=slurm/launch.sh
source "${CIRCUITSWEEP_ROOT:-.}/slurm/launch.sh" || exit 2

# The default of one GPU cannot be an #SBATCH line, because sbatch refuses each option for GPUs beside some of
# the others. So a job that asked for none goes back to the queue, where its request can be changed.
if job_lacks_gpus && ((${SLURM_RESTART_COUNT:-0} == 0)); then
  say "job $job asked for no GPU, so it is queued again with one on each node"
  trap '' TERM
  scontrol requeuehold "$job" || refuse "submit the job again, with --gpus-per-node"
  scontrol update JobId="$job" Gres=gpu:1 || say "Slurm has no GPU for job $job; it will start without one"
  scontrol release "$job"
  exit "$stopped"
fi

# NCCL needs each rank to see its node's other GPUs. A rank takes the GPU with its own number on the node.
# Before Slurm 23.11 this option removes CUDA_VISIBLE_DEVICES, and a rank could take another job's GPU.
if [[ $(srun --version) =~ ([0-9]+)\.([0-9]+) ]] && ((BASH_REMATCH[1] * 100 + 10#${BASH_REMATCH[2]} >= 2311)); then
  srun_options+=(--gpu-bind=none)
fi
tasks_here=${SLURM_TASKS_PER_NODE:-1}
tasks_here=${tasks_here%%[(,]*}
((tasks_here >= ${SLURM_GPUS_ON_NODE:-0})) ||
  say "only $tasks_here of this node's $SLURM_GPUS_ON_NODE GPUs have a rank; raise --ntasks-per-node"
sweep "$@"
