# shellcheck shell=bash
# The private environment and the build, for ./circuitsweep and tests/run. They set `root` to the checkout.
: "${root:?}"
tools=$root/.env.tools

say() { printf 'circuitsweep: %s\n' "$*" >&2; }
die() {
  say "$@"
  exit 1
}

# use_variant SUFFIX [CMAKE_OPTION...] selects environmentSUFFIX.yml, .envSUFFIX and buildSUFFIX.
use_variant() {
  environment_file=$root/environment$1.yml
  build=$root/build$1
  prefix=$(readlink -m "$root/.env$1")
  # conda's compilers do not work from a path with a space.
  if [[ $prefix == *[[:space:]]* ]]; then
    prefix=$(readlink -m "${XDG_CACHE_HOME:-$HOME/.cache}/circuitsweep/env$1-$(digest <<<"$root")")
  fi
  cmake_options=("${@:2}")
}

# Where there is no driver, as on a login node, the solver must be told which one the GPUs have.
use_cuda() {
  use_variant -cuda -DCIRCUITSWEEP_CUDA=ON
  cmake_options+=(-DCMAKE_CUDA_COMPILER="$prefix/bin/nvcc" -DCMAKE_CUDA_HOST_COMPILER="$prefix/bin/g++"
    -DCUDAToolkit_ROOT="$prefix" -DCUDA_TOOLKIT_ROOT_DIR="$prefix/targets/$(uname -m)-linux")
  export CONDA_OVERRIDE_CUDA=${CONDA_OVERRIDE_CUDA:-13.0}
}

# wants_cuda ARGUMENT...: whether this command line needs the CUDA build. CIRCUITSWEEP_CUDA=1 or 0 decides.
wants_cuda() {
  local word driver=${CIRCUITSWEEP_DRIVER_FILE:-/proc/driver/nvidia/version}
  if [[ -n ${CIRCUITSWEEP_CUDA:-} ]]; then
    [[ $CIRCUITSWEEP_CUDA != 0 ]]
    return
  fi
  if [[ ${1:-} == submit ]]; then
    for word in "$@"; do
      [[ ! $word =~ ^(-G|--gpus|(--gres=)?([^ ]*,)?gpu:|--gres=gpu$) ]] || return 0
    done
  fi
  [[ -r $driver && $(<"$driver") =~ \ ([0-9]{3,})\.[0-9]+ ]] || return 1
  ((BASH_REMATCH[1] < 580)) || return 0
  say "the NVIDIA driver (${BASH_REMATCH[1]}) is older than CUDA 13 needs (580), so this is the CPU build; see docs/gpu.md"
  return 1
}

digest() { sha256sum | cut -c1-16; }
holds() { [[ -f $1 && $(<"$1") == "$2" ]]; }

# Runs a command while no other set-up does. It reads no input and prints only to stderr: both belong to
# the program. The lock goes with the processes that hold it, however they end.
exclusively() (
  mkdir -p "$tools"
  exec 9>>"$tools/lock" </dev/null >&2
  if ! flock -n 9 && ! { say "waiting for another set-up" && flock 9; }; then
    [[ -z ${SLURM_PROCID:-}${PMIX_RANK:-}${OMPI_COMM_WORLD_RANK:-} ]] ||
      die "this file system has no locks: run ./circuitsweep --help once, alone, before starting jobs"
    say "this file system has no locks: start nothing else from this checkout until the build ends"
  fi
  # What loaded modules set is meant for other compilers and libraries.
  unset CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH LIBRARY_PATH \
    LD_LIBRARY_PATH CMAKE_PREFIX_PATH PKG_CONFIG_PATH
  "$@"
)

# An environment cannot be moved, so its place counts as much as its packages.
environment_state() { { sed 's/ *#.*//; /^$/d' "$environment_file" && echo "$prefix"; } | digest; }
stamp_environment() { environment_state >"$prefix/.circuitsweep"; }

download_micromamba() {
  local platform address
  case $(uname -sm) in
    "Linux x86_64") platform=linux-64 ;;
    "Linux aarch64") platform=linux-aarch64 ;;
    *) die "no private environment for $(uname -sm); see docs/install.md" ;;
  esac
  address=https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-$platform
  say "no micromamba, mamba or conda found; downloading $address"
  curl --fail --location --silent --show-error --retry 3 --connect-timeout 20 \
    --output "$tools/micromamba.partial" "$address" ||
    die "cannot download micromamba; install it, or run this once on a machine with a network"
  chmod +x "$tools/micromamba.partial"
  mv "$tools/micromamba.partial" "$tools/micromamba"
}

find_installer() {
  local name
  for name in micromamba "${MAMBA_EXE:-}" mamba conda "${CONDA_EXE:-}" "$tools/micromamba"; do
    installer=$(type -P "$name") && return
  done
  download_micromamba
  installer=$tools/micromamba
}

# The last environment is kept aside until the new one is whole, and comes back if that fails.
update_environment() {
  holds "$prefix/.circuitsweep" "$(environment_state)" && return
  if [[ -e $prefix && ! -d $prefix/conda-meta ]] && ! rmdir "$prefix" 2>/dev/null; then
    die "$prefix is not a conda environment; move it away"
  fi
  find_installer
  say "installing the dependencies in $prefix"
  if [[ -f $prefix/.circuitsweep ]]; then
    rm -rf "$prefix.previous"
    mv "$prefix" "$prefix.previous"
  fi
  rm -rf "$prefix"
  if ! CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
    "$installer" env create --quiet --prefix "$prefix" --file "$environment_file"; then
    rm -rf "$prefix"
    [[ ! -d $prefix.previous ]] || mv "$prefix.previous" "$prefix"
    die "cannot install the dependencies; run this once on a machine with a network"
  fi
  stamp_environment
  rm -rf "$prefix.previous"
}

# configure ON|OFF: whether warnings are errors. Packages keep old file times, so a new environment needs a
# fresh configuration and new objects.
configure() {
  local state fresh=()
  state="$(stat -c %y "$prefix/.circuitsweep") $prefix $root"
  holds "$build/.configured" "$state" || fresh=(--fresh)
  mkdir -p "$build"
  [[ ${#fresh[@]} == 0 ]] || rm -f "$build/.ninja_log"
  if ! PATH=$prefix/bin:$PATH cmake "${fresh[@]}" -S "$root" -B "$build" -G Ninja \
    -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_C_COMPILER="$prefix/bin/gcc" -DCMAKE_CXX_COMPILER="$prefix/bin/g++" \
    -DCMAKE_CXX_COMPILER_LAUNCHER="$prefix/bin/ccache" -DCIRCUITSWEEP_WERROR="$1" "${cmake_options[@]}" \
    >"$build/configure.log" 2>&1; then
    cat "$build/configure.log"
    die "cannot configure the build"
  fi
  echo "$state" >"$build/.configured"
}

# A file takes up to 1 GB to compile or lint, and a login node is shared.
parallel_jobs() {
  local cores
  cores=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)
  echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$((cores < 8 ? cores : 8))}"
}

compile() {
  PATH=$prefix/bin:$PATH cmake --build "$build" --parallel "$(parallel_jobs)" --target "$@" 2>&1 |
    tee "$build/build.log"
}

# Needs no tool from the environment, no lock and no write access: a thousand ranks may ask at once.
program_state() {
  (cd "$root" && find CMakeLists.txt "$environment_file" cmake include slurm src -type f -printf '%p %s %T@\n') |
    LC_ALL=C sort | digest
}
program_is_current() {
  [[ -x $build/bin/circuitsweep && -f $prefix/.circuitsweep ]] && holds "$build/.built" "$(program_state)"
}

# Builds with warnings as errors, so that tests/run can use the same objects. Should a newer compiler warn,
# the user still gets a program.
update_program() {
  program_is_current && return
  local state
  state=$(program_state)
  update_environment
  say "building $build/bin/circuitsweep"
  configure ON
  if ! compile circuitsweep; then
    grep -q '\[-Werror' "$build/build.log" || die "the build failed"
    say "building again with warnings allowed"
    configure OFF
    compile circuitsweep || die "the build failed"
  fi
  echo "$state" >"$build/.built"
}
