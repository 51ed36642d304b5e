#!/bin/sh
# Builds and fits a new model in each way that a user can get Kiln: from the archive, from the .deb,
# and by FetchContent from this repository's last commit, with the manual's own CMake lines.
# Usage: packages.sh BUILD_FOLDER
set -eu
build=$(cd "$1" && pwd)
source=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export KILN_CACHE_DIR="$work/cache"

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

cp "$source/tests/install/waiting_times.c" model.c
printf 'minutes\n2\n4\n6\n8\n' >waits.csv

# The posterior is Gamma(5, 21), of mean 0.238 and standard deviation 0.106.
fit() {
    "$1" svi --data waits.csv --out fit --quiet >/dev/null
    awk -F, '$1 == "rate" && ($2 - 5 / 21) ^ 2 < 0.02 ^ 2 { found = 1 } END { exit !found }' \
        fit/summary.csv || fail "$1 gave $(cat fit/summary.csv)"
    rm -r fit
}

fit_from() {
    flags=$(PKG_CONFIG_PATH=$(dirname "$(find "$work/$1" -name kiln.pc)") pkg-config --cflags --libs kiln)
    # shellcheck disable=SC2086
    cc model.c $flags -o "$1/model"
    fit "$1/model"
}

cpack --config "$build/CPackConfig.cmake" -G "TGZ;DEB" -B packages >cpack.log || fail "$(cat cpack.log)"

echo "From the archive"
mkdir archive
tar -xzf packages/kiln-*.tar.gz -C archive
fit_from archive

echo "From the .deb"
dpkg-deb -x packages/kiln_*.deb deb
fit_from deb
dpkg-deb -f packages/kiln_*.deb Depends >depends
for needed in libgsl libopenblas libjson-c zlib gcc; do
    grep -q "$needed" depends || fail "the .deb does not depend on $needed: $(cat depends)"
done

echo "By FetchContent"
{
    printf 'cmake_minimum_required(VERSION 3.20)\nproject(user LANGUAGES C)\n'
    sed -n '/^```cmake$/,/^```$/{/^```/!p}' "$source/docs/building.md"
} >CMakeLists.txt
cmake -B fetched -DCMAKE_BUILD_TYPE=None "-Durl=file://$source" \
    "-Dcommit=$(git -C "$source" rev-parse HEAD)" >cmake.log 2>&1 || fail "$(cat cmake.log)"
cmake --build fetched --parallel "$(nproc)" >cmake.log || fail "$(cat cmake.log)"
fit fetched/model
