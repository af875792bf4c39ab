# shellcheck shell=bash
# Shared by the scripts: pinned conda-forge environments, and builds inside them. All output goes to stderr.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${KINDLING_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/kindling}

fail() {
  echo "kindling: $*" >&2
  exit 1
}

# Runs a command while holding a lock, so that two scripts started together do not build over each other.
locked() {
  local lock=$1
  shift
  mkdir -p "$(dirname "$lock")"
  (
    if command -v flock >/dev/null; then flock 9; fi
    "$@" 9>&-
  ) 9>"$lock"
}

create_environment() {
  local spec=$1 prefix=$2 tool
  [ -e "$prefix/.complete" ] && return
  tool=$(command -v micromamba mamba conda "${MAMBA_EXE:-}" "${CONDA_EXE:-}" | head -n 1) || true
  [ -n "$tool" ] || fail "install micromamba, mamba or conda, or build with plain CMake (docs/building.md)"
  echo "kindling: creating the environment $prefix (once)" >&2
  rm -rf "$prefix"
  "$tool" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge --file "$spec" >&2 ||
    fail "$(basename "$tool") could not create the environment in $spec"
  touch "$prefix/.complete"
}

# Prints the prefix of the environment scripts/environments/NAME.txt, and creates it if need be.
environment() {
  local spec=$root/scripts/environments/$1.txt prefix
  [ "$(uname -sm)" = "Linux x86_64" ] ||
    fail "the pinned environments are for Linux on x86-64; elsewhere build with plain CMake (docs/building.md)"
  prefix=$cache/environments/$1-$(cksum <"$spec" | cut -d ' ' -f 1)
  locked "$prefix.lock" create_environment "$spec" "$prefix" || exit 1
  echo "$prefix"
}

# Prints the Python of an environment (by default "python"), once it has the packages in that requirements file.
python_with() {
  local prefix stamp
  prefix=$(environment "${2:-python}") || exit 1
  stamp=$prefix/.installed-$(cksum <"$1" | cut -d ' ' -f 1)
  if [ ! -e "$stamp" ]; then
    "$prefix/bin/python" -m pip install --quiet --root-user-action ignore -r "$1" >&2 || fail "could not install $1"
    touch "$stamp"
  fi
  echo "$prefix/bin/python"
}

# Whether there is a GPU, with a driver that can run the pinned CUDA 13.
has_usable_gpu() {
  local driver
  driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null | head -n 1) || return 1
  [[ $driver =~ ^[0-9]+ ]] || return 1
  [ "${BASH_REMATCH[0]}" -ge 580 ] && return 0
  echo "kindling: building for the CPU, as CUDA 13 needs NVIDIA's driver 580 and this is $driver (docs/gpu.md)" >&2
  return 1
}

# Sets up the shell to build: with KINDLING_PRESET in build-<preset>, or else for this machine in build.
use_preset() {
  preset=${KINDLING_PRESET:-$(has_usable_gpu && echo cuda || echo cpu)}
  build_dir=$root/build${KINDLING_PRESET:+-$KINDLING_PRESET}
  if [ "$preset" = cuda ]; then
    KINDLING_PREFIX=$(CONDA_OVERRIDE_CUDA=13.0 environment cuda) || exit 1
  else
    KINDLING_PREFIX=$(environment cpu) || exit 1
  fi
  export KINDLING_PREFIX PATH=$KINDLING_PREFIX/bin:$PATH
  export CCACHE_DIR=${CCACHE_DIR:-$cache/ccache} CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1
}

configure_and_build() {
  local stamp=$build_dir/.configured wanted="$root $KINDLING_PREFIX ${KINDLING_WERROR:-}" log
  if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
    log=$(cmake --fresh -S "$root" -B "$build_dir" --preset "$preset" -DKINDLING_WERROR="${KINDLING_WERROR:-OFF}" 2>&1) ||
      fail "$log"
    echo "$wanted" >"$stamp"
  fi
  [ $# -eq 0 ] && return
  ninja -C "$build_dir" -n "$@" | grep -q 'no work to do' && return
  ninja -C "$build_dir" -j "$(nproc)" "$@" >&2
}

# Builds these targets, silently when they are up to date.
build() {
  locked "$build_dir/.lock" configure_and_build "$@" || fail "the build failed"
}
