# shellcheck shell=bash
# The private environment and the build, for ./circuitsweep and tests/run. They set `root` to the checkout.
: "${root:?}"
tools=$root/.env.tools

say() { printf 'circuitsweep: %s\n' "$*" >&2; }
die() {
  say "$@"
  exit 1
}

# environment_prefix SUFFIX prints where the environment .envSUFFIX lies. conda's compilers do not work from a
# path with a space, so such a checkout has its environments in the user's cache.
environment_prefix() {
  local place
  place=$(readlink -m "$root/.env$1")
  if [[ $place == *[[:space:]]* ]]; then
    place=$(readlink -m "${XDG_CACHE_HOME:-$HOME/.cache}/circuitsweep/env$1-$(digest <<<"$root")")
  fi
  echo "$place"
}

digest() { sha256sum | cut -c1-16; }
holds() { [[ -f $1 && $(<"$1") == "$2" ]]; }

build=$root/build
prefix=$(environment_prefix "")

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

conda_platform() {
  case $(uname -sm) in
    "Linux x86_64") echo linux-64 ;;
    "Linux aarch64") echo linux-aarch64 ;;
    *) die "no private environment for $(uname -sm); see docs/install.md" ;;
  esac
}

# packages GROUP... prints those groups of packages.txt, one package a line.
packages() {
  local group platform
  platform=$(conda_platform) || exit
  for group; do
    sed -n "/^\[$group\]/,/^\[/ { /^\[/d; s/ *#.*//; s/PLATFORM/$platform/; /./p }" "$root/packages.txt"
  done
}

download_micromamba() {
  local version=2.9.0-0 platform address
  local -A sha256=(
    [linux-64]=366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3
    [linux-aarch64]=9f93b974adcb4d166996af969b6cd371287d1a3e52733704727884d9b74cb7a7
  )
  platform=$(conda_platform)
  address=https://github.com/mamba-org/micromamba-releases/releases/download/$version/micromamba-$platform
  say "no micromamba, mamba or conda found; downloading $address"
  curl --fail --location --silent --show-error --retry 3 --connect-timeout 20 \
    --output "$tools/micromamba.partial" "$address" ||
    die "cannot download micromamba; install it, or run this once on a machine with a network"
  sha256sum --check --status <<<"${sha256[$platform]}  $tools/micromamba.partial" ||
    die "the download does not have the checksum of micromamba $version, so it was not run"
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

# update_environment PREFIX GROUP... makes the environment again if its packages have changed, or its place,
# since an environment cannot be moved. The last one is kept aside until the new one is whole, and comes back
# if the installation fails.
update_environment() {
  local place=$1 list wanted state
  list=$(packages "${@:2}") || exit
  mapfile -t wanted <<<"$list"
  state=$(digest <<<"${wanted[*]} $place")
  holds "$place/.circuitsweep" "$state" && return
  if [[ -e $place && ! -d $place/conda-meta ]] && ! rmdir "$place" 2>/dev/null; then
    die "$place is not a conda environment; move it away"
  fi
  find_installer
  say "installing the dependencies in $place"
  if [[ -f $place/.circuitsweep ]]; then
    rm -rf "$place.previous"
    mv "$place" "$place.previous"
  fi
  rm -rf "$place"
  if ! "$installer" create --prefix "$place" --yes --quiet --override-channels --channel conda-forge "${wanted[@]}"; then
    rm -rf "$place"
    [[ ! -d $place.previous ]] || mv "$place.previous" "$place"
    die "cannot install the dependencies; run this once on a machine with a network"
  fi
  echo "$state" >"$place/.circuitsweep"
  rm -rf "$place.previous"
}

# Runs a command in the checkout, with the environment active, as the presets expect.
in_environment() (
  cd "$root" || exit
  CONDA_PREFIX=$prefix PATH=$prefix/bin:$PATH "$@"
)

# configure FOLDER ENVIRONMENT OPTION... Packages keep old file times, so a new environment needs a fresh
# configuration and new objects.
configure() {
  local folder=$1 state fresh=()
  state="$(stat -c %y "$prefix/.circuitsweep" "$2/.circuitsweep") $prefix $root"
  holds "$folder/.configured" "$state" || fresh=(--fresh)
  mkdir -p "$folder"
  [[ ${#fresh[@]} == 0 ]] || rm -f "$folder/.ninja_log"
  if ! in_environment cmake "${@:3}" "${fresh[@]}" >"$folder/configure.log" 2>&1; then
    cat "$folder/configure.log"
    die "cannot configure the build"
  fi
  echo "$state" >"$folder/.configured"
}

configure_program() { # PRESET
  update_environment "$prefix" common
  configure "$build" "$prefix" --preset "$1"
}

# A layer takes up to 2 GB to compile or lint, and a login node is shared.
parallel_jobs() {
  local cores
  cores=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)
  echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$((cores < 6 ? cores : 6))}"
}

compile() { in_environment cmake --build "$@" --parallel "$(parallel_jobs)" || die "the build failed"; }

# Needs no tool from the environment, no lock and no write access: a thousand ranks may ask at once.
source_state() {
  {
    echo "$root $prefix" # the program finds its libraries by these paths
    (cd "$root" && find CMakeLists.txt CMakePresets.json packages.txt cmake include slurm src -type f -printf '%p %s %T@\n')
  } | LC_ALL=C sort | digest
}
program_is_current() { # STATE
  [[ -x $build/bin/circuitsweep && -f $prefix/.circuitsweep ]] && holds "$build/.built" "$1"
}

# A warning from a newer library must not stop a user's build, so only the tests' preset makes it an error. The
# build folder remembers that choice until it is deleted, so a developer's launcher shares the tests' objects.
update_program() { # STATE
  program_is_current "$1" && return
  configure_program cpu
  say "building $build/bin/circuitsweep"
  compile --preset cpu
  echo "$1" >"$build/.built"
}
