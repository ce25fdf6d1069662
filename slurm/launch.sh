# shellcheck shell=bash
# What the batch scripts share (docs/slurm.md). It takes these options off the front of their arguments:
#   --program PATH     the circuitsweep to run (default: the checkout's, or else the one on PATH)
#   --launcher NAME    srun or mpirun (default: srun where it has PMIx)
#   --mpirun PATH      the mpirun of the program's MPI (default: the checkout's, or else the one on PATH)
set -uo pipefail

readonly stopped=75
program=${CIRCUITSWEEP_ROOT:-.}/circuitsweep
[[ -f $program ]] || program=circuitsweep
mpirun=$(type -P "${CIRCUITSWEEP_ROOT:-.}/.env/bin/mpirun" mpirun | head -n 1)
launcher=
srun_options=(--mpi=pmix --kill-on-bad-exit=1 --export=ALL)
while (($# > 1)); do
  case $1 in
    --program) program=$2 ;;
    --launcher) launcher=$2 ;;
    --mpirun) mpirun=$2 ;;
    *) break ;;
  esac
  shift 2
done

# An array task is named JOB_TASK, because the plain id of the last task stands for the whole array.
job=${SLURM_JOB_ID:-}
[[ -z ${SLURM_ARRAY_TASK_ID:-} ]] || job=${SLURM_ARRAY_JOB_ID:?}_$SLURM_ARRAY_TASK_ID

say() { printf '%(%F %T)T %s\n' -1 "$*" >&2; }
refuse() {
  say "$@"
  exit 2
}

job_has_gpus() { [[ -n ${SLURM_JOB_GPUS:-}${SLURM_GPUS_ON_NODE:-}${SLURM_GPUS:-}${SLURM_GPUS_PER_NODE:-} ]]; }

# slurm_is_at_least 2311: whether Slurm's release is 23.11 or later.
slurm_is_at_least() {
  [[ $(srun --version) =~ ([0-9]+)\.([0-9]+) ]] && ((BASH_REMATCH[1] * 100 + 10#${BASH_REMATCH[2]} >= $1))
}

warn_of_idle_gpus() {
  local tasks=${SLURM_TASKS_PER_NODE:-1}
  tasks=${tasks%%[(,]*}
  ((tasks >= ${SLURM_GPUS_ON_NODE:-0})) ||
    say "only $tasks of this node's $SLURM_GPUS_ON_NODE GPUs have a rank; raise --ntasks-per-node"
}

start_through_srun() {
  # srun does not inherit this in every version of Slurm.
  [[ -z ${SLURM_CPUS_PER_TASK:-} ]] || srun_options+=("--cpus-per-task=$SLURM_CPUS_PER_TASK")
  # From 23.11 on, sbatch puts the CPUs in SLURM_TRES_PER_TASK. Until 25.05, srun refuses the two together.
  [[ -z ${SLURM_NTASKS_PER_GPU:-} ]] || unset SLURM_TRES_PER_TASK
  # NCCL needs each rank to see its node's other GPUs. A rank takes the GPU with its own number on the node.
  # Before 23.11 this option removes CUDA_VISIBLE_DEVICES, and a rank could take another job's GPU.
  if job_has_gpus && slurm_is_at_least 2311; then srun_options+=(--gpu-bind=none); fi
  ranks=(srun "${srun_options[@]}" "$program")
}

# Prints the job's GPUs if it asked for them in all or by the task, and nothing if it asked by the node.
total_gpus() {
  local tasks=${SLURM_NTASKS:-0}
  if [[ -n ${SLURM_GPUS:-} ]]; then
    echo "$SLURM_GPUS"
  elif ((tasks == 0)); then
    return
  elif [[ gpu:${SLURM_GPUS_PER_TASK:-},${SLURM_TRES_PER_TASK:-} =~ gpu([:=][^,:=]+)?[:=]([0-9]+)(,|$) ]]; then
    echo $((tasks * BASH_REMATCH[2]))
  elif [[ -n ${SLURM_NTASKS_PER_GPU:-} ]]; then
    echo $((tasks / SLURM_NTASKS_PER_GPU))
  fi
}

# mpirun starts a daemon on each other node with `srun --ntasks-per-node=1`, and the ranks get that daemon's
# GPUs. That srun would apply the job's requests for each task to the daemons, or refuse them. It must ask
# for the job's total instead, which it can have only if the first node gets a daemon too.
start_through_mpirun() {
  local gpus
  gpus=$(total_gpus)
  [[ -z $gpus ]] || export SLURM_GPUS=$gpus PRTE_MCA_ras_base_launch_orted_on_hn=1
  unset SLURM_NTASKS_PER_{GPU,TRES} SLURM_{GPUS,TRES}_PER_TASK SLURM_{GPU,TRES}_BIND
  # Without a number, mpirun would fill every node up to --ntasks-per-node.
  ranks=("${mpirun:-mpirun}" --allow-run-as-root --bind-to none --stdin none ${SLURM_NTASKS:+-n "$SLURM_NTASKS"})
  ranks+=("$program")
}

# Sets `ranks` to the words that start the program once for each task of the job.
choose_launcher() {
  ranks=("$program")
  [[ -n $job ]] || return 0
  # Otherwise ./circuitsweep would install CUDA on any node that has a driver.
  job_has_gpus || export CIRCUITSWEEP_CUDA=${CIRCUITSWEEP_CUDA:-0}
  if [[ -z $launcher ]]; then
    [[ $(srun --mpi=list 2>&1) == *pmix* ]] && launcher=srun || launcher=mpirun
  fi
  # Slurm's PMIx may offer munge first. The program's PMIx lacks it, and each rank would print a warning.
  export PMIX_MCA_psec=${PMIX_MCA_psec-^munge}
  case $launcher in
    srun) start_through_srun ;;
    mpirun) start_through_mpirun ;;
    *) refuse "--launcher is srun or mpirun, not $launcher" ;;
  esac
}

# The program stops shortly before SLURM_JOB_END_TIME. Slurm sets that variable only from version 23.02 on.
export_deadline() {
  local end
  end=$(SLURM_TIME_FORMAT=%s squeue --noheader --jobs "$job" --format %e)
  [[ ! $end =~ ^[0-9]+$ ]] || export SLURM_JOB_END_TIME=$end
}

# Both launchers pass USR1 on to the ranks, but would kill the ranks on INT or TERM.
child=
signalled=
pass_signal_on() {
  signalled=yes
  [[ -z $child ]] || kill -USR1 "$child" 2>/dev/null
}

# Returns the command's exit code, or 75 if it was cut short. The command runs in the background, because
# bash runs a trap at once only during `wait`.
run_until_stopped() {
  [[ -z $signalled ]] || return "$stopped"
  # A launcher can exit with 0 when it loses a node, and with the code of a rank that it killed when another
  # failed. So this node's ranks leave the code that all have agreed on in a file.
  local code_file
  code_file=$(mktemp) || return 1
  CIRCUITSWEEP_EXIT_CODE_FILE=$code_file "$@" &
  child=$!
  [[ -z $signalled ]] || pass_signal_on
  while kill -0 "$child" 2>/dev/null; do wait "$child"; done
  wait "$child"
  local code=$? agreed
  read -r agreed < <(od -An -tu1 "$code_file")
  rm -f "$code_file"
  [[ -z $agreed ]] || return "$agreed"
  ((code != 0)) || say "the ranks did not run to their end"
  # A rank that is still starting dies of USR1, USR2 or TERM. A launcher sends TERM when another rank fails.
  [[ ! $code =~ ^(138|140)$ ]] || signalled=yes
  [[ -n $signalled || $code =~ ^(0|143)$ ]] && return "$stopped"
  return "$code"
}

# Requeues the job unless it was cancelled. scancel and the time limit send the same signal, so the job's
# state must tell them apart.
requeue() {
  local state
  if ((${SLURM_RESTART_COUNT:-0} >= ${CIRCUITSWEEP_MAX_RESTARTS:-100})); then
    say "not requeued after ${SLURM_RESTART_COUNT:-0} restarts; submit the job again, with a longer --time"
    return
  fi
  for _ in {1..5}; do
    if state=$(squeue --noheader --states all --jobs "$job" --format '%T %r'); then
      [[ $state == RUNNING* || $state == *TimeLimit ]] || return 0
      say "the run stopped with exit code $stopped; requeueing job $job"
      scontrol requeue "$job" && return
    fi
    sleep 3
  done
  say "job $job could not be requeued; submit it again to resume"
}

# sweep JOB [run's options]: runs the job, or this array task's shard of it, until it is complete.
sweep() {
  [[ -n $job ]] || refuse "give this script to sbatch, or use \`circuitsweep run\`"
  trap pass_signal_on INT TERM USR1 USR2
  if [[ -n ${SLURM_ARRAY_TASK_ID:-} ]]; then
    ((SLURM_ARRAY_TASK_MAX - ${SLURM_ARRAY_TASK_MIN:?} + 1 == SLURM_ARRAY_TASK_COUNT)) ||
      refuse "--array must be one range, such as 0-15; tasks that have finished before end at once"
    set -- "$@" --shard "$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN))/$SLURM_ARRAY_TASK_COUNT"
  fi
  choose_launcher
  export_deadline
  say "job $job, start $((${SLURM_RESTART_COUNT:-0} + 1)), through $launcher"
  warn_of_idle_gpus
  # The ranks write to this file when they first store a result, or get a stop signal from outside the job.
  CIRCUITSWEEP_REQUEUE_FILE=$(mktemp) || exit 1
  export CIRCUITSWEEP_REQUEUE_FILE
  run_until_stopped "${ranks[@]}" run "$@"
  local code=$?
  if ((code == stopped)) && [[ -z $signalled && ! -s $CIRCUITSWEEP_REQUEUE_FILE ]]; then
    say "not requeued, because this start stored nothing; look for an error above, or give a longer --time"
    code=1
  fi
  rm -f "$CIRCUITSWEEP_REQUEUE_FILE"
  ((code != stopped)) || requeue
  exit "$code"
}
