# shellcheck shell=bash
# Shared by the scripts: environments from conda-forge or pip, and builds inside them. All output goes to stderr.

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

conda_tool() { command -v micromamba mamba conda "${MAMBA_EXE:-}" "${CONDA_EXE:-}" | head -n 1 || true; }
has_pinned_platform() { [ "$(uname -sm)" = "Linux x86_64" ]; }
prefix_of() { echo "$cache/environments/$1-$(cksum <"$root/scripts/environments/$1.txt" | cut -d ' ' -f 1)"; }

create_environment() {
  local spec=$1 prefix=$2 tool
  [ -e "$prefix/.complete" ] && return
  tool=$(conda_tool)
  [ -n "$tool" ] || fail "install micromamba, mamba or conda, which this script needs (docs/building.md)"
  echo "kindling: creating the environment $prefix (once)" >&2
  rm -rf "$prefix"
  "$tool" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge --file "$spec" >&2 ||
    fail "$(basename "$tool") could not create the environment in $spec"
  touch "$prefix/.complete"
}

# Prints the prefix of the environment scripts/environments/NAME.txt, and creates it if need be.
environment() {
  local spec=$root/scripts/environments/$1.txt prefix
  has_pinned_platform || fail "this script needs a pinned environment, and those are for Linux on x86-64"
  prefix=$(prefix_of "$1")
  locked "$prefix.lock" create_environment "$spec" "$prefix" || exit 1
  echo "$prefix"
}

has_cuda_toolkit() { command -v nvcc "${CUDA_PATH:-/usr/local/cuda}/bin/nvcc" >/dev/null; }

# Installs torch, CMake and Ninja in a virtual environment. Further arguments go to pip.
install_wheel() {
  local spec=$root/scripts/environments/wheel.txt
  local install=("$1/bin/python" -m pip install --quiet --no-compile --disable-pip-version-check "${@:2}")
  if ! has_cuda_toolkit; then
    "${install[@]}" --no-deps --retries 1 --index-url https://download.pytorch.org/whl/cpu "$(grep ^torch "$spec")" &>/dev/null ||
      echo "kindling: PyTorch's CPU wheel could not be had, so this takes the default one, of several GB" >&2
  fi
  "${install[@]}" -r "$spec" >&2 || fail "pip could not install $spec"
}

create_wheel_environment() {
  local prefix=$1 python=${PYTHON:-python3}
  [ -e "$prefix/.complete" ] && return
  { "$python" -c 'import ensurepip, sys, venv; sys.exit(sys.version_info < (3, 10))' && command -v "${CXX:-c++}"; } &>/dev/null ||
    fail "install micromamba, mamba or conda; or else g++ 12 and Python 3.10 with its venv module, or later ones"
  echo "kindling: installing the torch wheel in $prefix (once)" >&2
  "$python" -m venv --clear "$prefix" >&2 || fail "$python could not create $prefix"
  install_wheel "$prefix"
  ln -s "$("$prefix/bin/python" -c 'import sysconfig; print(sysconfig.get_path("platlib"))')/torch" "$prefix/torch"
  touch "$prefix/.complete"
}

# Prints the prefix of a virtual environment with the torch wheel, CMake and Ninja, and creates it if need be.
wheel_environment() {
  local prefix
  prefix=$(prefix_of wheel)
  has_cuda_toolkit || prefix+=-cpu
  locked "$prefix.lock" create_wheel_environment "$prefix" || exit 1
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

default_preset() {
  local pinned
  pinned=$(has_usable_gpu && echo cuda || echo cpu)
  if has_pinned_platform && [[ -n $(conda_tool) || -e $(prefix_of "$pinned")/.complete ]]; then echo "$pinned"; else echo wheel; fi
}

# Sets up the shell to build: with KINDLING_PRESET in build-<preset>, or else for this machine in build.
use_preset() {
  preset=${KINDLING_PRESET:-$(default_preset)}
  build_dir=$root/build${KINDLING_PRESET:+-$KINDLING_PRESET}
  case $preset in
    cpu | dev | asan | tsan) KINDLING_PREFIX=$(environment cpu) ;;
    cuda | strict) KINDLING_PREFIX=$(CONDA_OVERRIDE_CUDA=13.0 environment cuda) ;;
    wheel) KINDLING_PREFIX=$(wheel_environment) ;;
    *) fail "there is no preset \"$preset\"; the presets are cpu, cuda, wheel, dev, asan, tsan and strict" ;;
  esac || exit 1
  if [[ $preset == dev || $preset == strict ]]; then KINDLING_LLVM=$(environment clang) || exit 1; fi
  export KINDLING_LLVM KINDLING_PREFIX PATH=$KINDLING_PREFIX/bin:$PATH
  export CCACHE_DIR=${CCACHE_DIR:-$cache/ccache} CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1
}

configure_and_build() {
  local stamp=$build_dir/.configured wanted="$root $KINDLING_PREFIX ${KINDLING_WERROR:-OFF}" log launcher=
  # ccache would take longer to hash the precompiled header than Clang takes to compile a file.
  [ "$preset" = dev ] || launcher=$(command -v ccache || true)
  if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
    if ! log=$(cmake --fresh -S "$root" -B "$build_dir" --preset "$preset" -DKINDLING_WERROR="${KINDLING_WERROR:-OFF}" \
      -DKINDLING_DOWNLOADS="$cache/downloads" -DCMAKE_CXX_COMPILER_LAUNCHER="$launcher" 2>&1); then
      grep -o 'kindling: install .*' <<<"$log" >&2 && exit 1
      fail "$log"
    fi
    grep '^kindling: ' <<<"$log" >&2 || true
    echo "$wanted" >"$stamp"
  fi
  [ $# -eq 0 ] && return
  ninja -C "$build_dir" -j "$(nproc)" "$@" | sed -uE '/^ninja: (Entering|no work)|Re-checking globbed/d' >&2 ||
    fail "the build failed"
}

# Builds these targets, silently when they are up to date.
build() {
  locked "$build_dir/.lock" configure_and_build "$@" || exit 1
}
