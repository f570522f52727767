# shellcheck shell=bash
# Defines install_prerequisites, which provides what the tests need and extends PATH to match.
# It leaves alone whatever is already there.

debian_packages=(
  # To build bpfhone with the feature `full`.
  build-essential ca-certificates libelf-dev pkg-config zlib1g-dev
  # To build the corpus.
  bpftool clang-19 gcc-multilib python3 xz-utils zstd
  # To compile test programs. bpf2go strips with LLVM.
  clang-14 clang-22 libbpf-dev llvm-19
  shellcheck
)

install_prerequisites() {
  if ! grep -qx VERSION_CODENAME=bookworm /etc/os-release 2>/dev/null; then
    echo "This script installs Debian 12's packages. Elsewhere, see docs/development.md." >&2
    return 1
  fi
  apt_install "${debian_packages[@]}"
  # The corpus is downloaded from the archive, which drops a kernel once it is superseded.
  [[ -d ${BPFHONE_CORPUS:-.cache/corpus}/.work ]] || apt_update
  install_rust
  install_go
}

install_rust() {
  PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
  local needed
  needed=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
  if ! has_rust "$needed"; then
    if command -v rustup >/dev/null; then
      rustup toolchain install "$needed" --profile minimal
      export RUSTUP_TOOLCHAIN=$needed
    else
      # Debian keeps these current for its browsers; its plain rustc is too old.
      apt_install rustc-web cargo-web
    fi
  fi
  if ! cargo fmt --version &>/dev/null || ! cargo clippy --version &>/dev/null; then
    if command -v rustup >/dev/null; then
      rustup component add rustfmt clippy
    else
      apt_install rustfmt-web rust-web-clippy
    fi
  fi
}

has_rust() {
  at_least "$(rustc --version 2>/dev/null | cut -d' ' -f2)" "$1"
}

# From 1.21 on, Go fetches the release that a module asks for. Debian 12 itself has 1.19.
install_go() {
  PATH=/usr/lib/go-1.23/bin:$PATH
  command -v go >/dev/null || PATH=$PATH:/usr/local/go/bin
  local version
  version=$(go env GOVERSION 2>/dev/null) || true
  if at_least "${version#go}" 1.21; then
    return
  fi
  if [[ -z $(apt-get indextargets 'Codename: bookworm-backports') ]]; then
    local mirror
    apt_update
    # shellcheck disable=SC2016 # $(REPO_URI) is apt's own syntax.
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Codename: bookworm' 'Origin: Debian')
    echo "Adding bookworm-backports to apt's sources, for Go" >&2
    echo "deb ${mirror%%$'\n'*} bookworm-backports main" |
      as_root tee /etc/apt/sources.list.d/bookworm-backports.list
    apt_is_fresh=
  fi
  apt_install golang-1.23-go
  hash -r
}

at_least() {
  [[ -n $1 ]] && dpkg --compare-versions "$1" ge "$2"
}

apt_install() {
  local package missing=()
  for package; do
    if [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) != installed ]]; then
      missing+=("$package")
    fi
  done
  if ((${#missing[@]} > 0)); then
    apt_update
    as_root env DEBIAN_FRONTEND=noninteractive \
      apt-get install -qy --no-install-recommends "${missing[@]}"
  fi
}

apt_update() {
  if [[ -z ${apt_is_fresh:-} ]]; then
    # One unreachable third-party source fails the command, though Debian's lists are updated.
    as_root apt-get -qq update || echo "Going on with the package lists that apt has" >&2
    apt_is_fresh=yes
  fi
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}
