#!/bin/sh
# Installs whichever of the Debian or Ubuntu packages that the build needs are missing, and says so.
# Arguments name further packages. KILN_INSTALL_PACKAGES=0 turns it off.
set -eu
[ "${KILN_INSTALL_PACKAGES:-1}" != 0 ] || exit 0
command -v dpkg-query >/dev/null || exit 0 # elsewhere, CMake names what is missing

missing=
for package in libc6-dev libgsl-dev libopenblas-dev libjson-c-dev zlib1g-dev libcmocka-dev "$@"; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
        missing="$missing $package"
done
# A program counts wherever it came from.
for pair in cc:gcc make:make cmake:cmake pkg-config:pkg-config; do
    command -v "${pair%:*}" >/dev/null || missing="$missing ${pair#*:}"
done
[ -n "$missing" ] || exit 0

echo "Installing missing packages:$missing"
as_root="env DEBIAN_FRONTEND=noninteractive"
[ "$(id -u)" = 0 ] || as_root="sudo $as_root"
$as_root apt-get update -qq || true # one stale source need not stop the others
# shellcheck disable=SC2086
$as_root apt-get install -y -qq --no-install-recommends $missing || {
    echo "Could not install:$missing" >&2
    echo "Install them by hand, or set KILN_INSTALL_PACKAGES=0 if they are elsewhere." >&2
    exit 1
}
