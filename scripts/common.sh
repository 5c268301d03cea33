# Steps that the other scripts share. Source it; it moves to the root of the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.."

venv=${NPUC_VENV:-$PWD/.venv}
export ORT_DISABLE_TELEMETRY=1

mapfile -t libraries < <(awk '/^[a-z]/ { print $1 }' scripts/cmake/debian-packages.txt)
build_packages=(g++ cmake ninja-build ccache libgtest-dev libgmock-dev "${libraries[@]}")

# install_packages NAME...: installs those that are missing. Without apt, that is left to the user.
install_packages() {
  command -v apt-get >/dev/null || return 0
  local name missing=() as_root=()
  for name in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null) == installed* ]] || missing+=("$name")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# configure: writes build/, once.
configure() {
  install_packages "${build_packages[@]}"
  [[ -f build/build.ninja ]] || cmake -B build -G Ninja --log-level=WARNING
}

# build [TARGET...]
build() {
  configure
  ninja -C build -j "${NPUC_JOBS:-$(nproc)}" "$@"
}

# make_venv DIR REQUIREMENTS: brings a Python environment to the pinned versions.
make_venv() {
  if [[ ! -x $1/bin/pip ]]; then
    install_packages python3-venv
    python3 -m venv "$1"
  fi
  "$1/bin/pip" install --quiet --disable-pip-version-check -r "$2"
}

# configure_python: makes the tests' environment, and adds the Python package to the build, as build/python/npuc.
configure_python() {
  configure
  install_packages python3-dev
  make_venv "$venv" scripts/requirements.txt
  grep -qxF "NPUC_PYTHON:STRING=$venv/bin/python" build/CMakeCache.txt ||
    cmake -B build -DNPUC_PYTHON:STRING="$venv/bin/python" --log-level=WARNING
}

# build_sanitized address|thread [TARGET...]: builds in build-address/ or build-thread/, with Clang for its libFuzzer.
build_sanitized() {
  local folder=build-$1 sanitizers
  case $1 in
    address) sanitizers=address,undefined,fuzzer-no-link ;;
    thread) sanitizers=thread ;;
    *) echo "there is no sanitizer '$1'; there are address and thread" >&2 && return 2 ;;
  esac
  install_packages "${build_packages[@]}" clang-19 libclang-rt-19-dev llvm-19
  [[ -f $folder/build.ninja ]] ||
    cmake -B "$folder" -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=clang++-19 -DNPUC_SANITIZE=$sanitizers
  ninja -C "$folder" -j "${NPUC_JOBS:-$(nproc)}" "${@:2}"
}
