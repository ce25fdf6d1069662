# shellcheck shell=bash
# Chooses a version of CUDA, 12 or 13, and builds the CUDA library for it. It needs setup.sh.
: "${root:?}" "${build:?}" "${prefix:?}"

cuda_library() { echo "$build/lib/libcircuitsweep_cuda$1.so"; }

# Those whose environment has been deleted do not count, and none does where CUDA is turned off.
installed_cuda_versions() {
  local version
  [[ ${CIRCUITSWEEP_CUDA:-} != 0 ]] || return 0
  for version in 12 13; do
    [[ ! -f $(cuda_library $version) || ! -d $(environment_prefix -cuda$version) ]] || echo $version
  done
}

# Prints this machine's NVIDIA driver, such as 580, or 0.
driver_version() {
  local file=${CIRCUITSWEEP_DRIVER_FILE:-/proc/driver/nvidia/version}
  if [[ -r $file && $(<"$file") =~ \ ([0-9]{3,})\.[0-9]+ ]]; then echo "${BASH_REMATCH[1]}"; else echo 0; fi
}

# A dry run only prints a script, which needs no CUDA.
submits_to_gpus() { # ARGUMENT...
  local word
  [[ ${1:-} == submit && " $* " != *" --dry-run "* ]] || return 1
  for word; do
    [[ ! $word =~ ^(-G|--gpus|(--gres=)?([^ ]*,)?gpu:|--gres=gpu$)|gres[/:]gpu|device=cuda$ ]] || return 0
  done
  return 1
}

# CUDA 13 needs driver 580 and compute capability 7.5.
runs_cuda_13() {
  (($(driver_version) >= 580)) || return 1
  [[ -f $(cuda_library 13) ]] ||
    ! grep -qE '^([0-6]\.|7\.[0-4])' <(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null)
}

# wanted_cuda_version ARGUMENT... prints the version that this command line needs, if any. CUDA 12.9 runs
# wherever 13 does, so it serves once it is installed, and wherever the job may run on another machine.
wanted_cuda_version() {
  local choice=${CIRCUITSWEEP_CUDA:-} driver
  driver=$(driver_version)
  case $choice in
    0) return ;;
    12 | 13) echo "$choice" && return ;;
    "" | 1) ;;
    *) die "CIRCUITSWEEP_CUDA is '$choice', but must be 0, 1, 12 or 13" ;;
  esac
  if [[ $choice == 1 ]] || submits_to_gpus "$@"; then
    echo 12
  elif ((driver >= 525)); then
    if [[ ! -f $(cuda_library 12) ]] && runs_cuda_13; then echo 13; else echo 12; fi
  elif ((driver > 0)); then
    say "the NVIDIA driver ($driver) is older than CUDA 12 needs (525), so no GPU is used"
  fi
}

cuda_is_current() { # VERSION STATE
  [[ -f $(cuda_library "$1") && -f $(environment_prefix "-cuda$1")/.circuitsweep ]] && holds "$build/cuda$1/.built" "$2"
}

# build_cuda VERSION [CMAKE_OPTION...]
build_cuda() {
  local toolkit
  toolkit=$(environment_prefix "-cuda$1")
  # If there is no driver, as on a login node, the solver must be told which one the GPUs have.
  CONDA_OVERRIDE_CUDA=$1.9 update_environment "$toolkit" cuda "cuda$1"
  say "building $(cuda_library "$1")"
  configure "$build/cuda$1" "$toolkit" -S src/cuda -B "$build/cuda$1" -G Ninja -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_CXX_COMPILER="$prefix/bin/g++" -DCMAKE_PREFIX_PATH="$toolkit" -DCMAKE_CUDA_COMPILER="$toolkit/bin/nvcc" \
    -DCMAKE_CUDA_HOST_COMPILER="$toolkit/bin/g++" -DCMAKE_LIBRARY_OUTPUT_DIRECTORY="$build/lib" "${@:2}"
  compile "$build/cuda$1"
}

update_cuda() { # VERSION STATE
  cuda_is_current "$@" && return
  build_cuda "$1"
  echo "$2" >"$build/cuda$1/.built"
}
