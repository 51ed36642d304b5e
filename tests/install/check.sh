#!/bin/sh
# Installs a build into a temporary prefix, and uses it as a user would.
# Usage: check.sh BUILD_FOLDER CMAKE CC
set -eu
build=$1 cmake=$2 cc=$3
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

"$cmake" --install "$build" --prefix "$work/prefix" >/dev/null
library=$(find "$work/prefix" -name libkiln.so)

echo "A program links and runs with the flags of pkg-config"
flags=$(PKG_CONFIG_PATH=$(dirname "$library")/pkgconfig pkg-config --cflags --libs kiln)
# shellcheck disable=SC2086
"$cc" "$here/consumer.c" $flags -o consumer
./consumer

echo "A program links and runs with the CMake package"
"$cmake" -S "$here" -B project -DCMAKE_C_COMPILER="$cc" -DCMAKE_PREFIX_PATH="$work/prefix" >/dev/null
"$cmake" --build project >/dev/null
project/consumer

echo "The radon example builds both ways, and recovers the values behind its generated data"
cp "$here/../../examples/radon.c" .
# shellcheck disable=SC2086
"$cc" radon.c $flags -o radon
for program in ./radon project/radon; do
    KILN_CACHE_DIR=$work/cache "$program" svi --data "$here/../../examples/data/radon.csv" \
        --out fit --quiet >/dev/null
    awk -F, 'BEGIN { truth["mu"] = 1; truth["tau"] = 0.4; truth["slope"] = 0.7; truth["sigma"] = 0.6 }
             $1 in truth && $3 < 0.3 && ($2 - truth[$1]) ^ 2 < (3 * $3) ^ 2 { found++ }
             END { exit found != 4 }' fit/summary.csv || fail "$program gave $(cat fit/summary.csv)"
    rm -r fit
done

echo "Each header compiles alone, without warnings"
for header in prefix/include/kiln/*.h; do
    printf '#include <%s>\nint main(void) { return 0; }\n' "${header#prefix/include/}" >alone.c
    "$cc" -std=c11 -Wall -Wextra -Wpedantic -Werror -Iprefix/include -fsyntax-only alone.c
    if command -v c++ >/dev/null; then
        c++ -x c++ -Wall -Wextra -Werror -Iprefix/include -fsyntax-only alone.c
    fi
done

echo "The library exports only what its headers declare"
nm -D --defined-only "$library" | awk '{ print $3 }' >exported
grep -qx kiln_version exported || fail "kiln_version is not exported"
cat prefix/include/kiln/*.h | grep -ow 'kiln_[a-z0-9_]*' >declared
if grep -vxFf declared exported; then fail "the symbols above are exported but not declared"; fi

echo "The library starts without CUDA, NCCL, MPI or netCDF"
readelf -d "$library" >dynamic
if grep -E 'NEEDED.*lib(cu|nvrtc|nccl|mpi|netcdf)' dynamic; then fail "the libraries above are linked"; fi

echo "No order of linking can replace the routines that the library takes from OpenBLAS"
if nm -D --undefined-only "$library" | grep -E ' (cblas_.*|[sd][a-z0-9]*_)$'; then
    fail "the routines above belong in tensor/blas.c"
fi

echo "GSL's matrix products go to OpenBLAS"
LD_BIND_NOW=1 LD_DEBUG=bindings ./consumer 2>bindings
grep -q "libgsl\.so.* to .*libopenblas.*cblas_dgemm" bindings || fail "GSL has another CBLAS"

echo "On a machine without Open MPI, make install brings it unless told not to"
planned() { env -i PATH=/nowhere "$(command -v make)" -C "$here/../.." -n install "$@" 2>/dev/null; }
planned | grep -q "install_packages.sh.* libopenmpi-dev openmpi-bin" || fail "make leaves out MPI"
if planned CMAKE_FLAGS=-DKILN_WITH_MPI=OFF | grep openmpi; then fail "make brings an unwanted MPI"; fi
