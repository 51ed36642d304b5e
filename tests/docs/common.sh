# shellcheck shell=sh
# What the manual's checks share. Each is run as: SCRIPT BUILD_FOLDER CC
set -eu
export LC_ALL=C
build=$(cd "$1" && pwd) cc=$2
here=$(cd "$(dirname "$0")" && pwd)
source=$(cd "$here/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$source"
pages=$(echo README.md docs/*.md bench/README.md examples/data/README.md)

# A check goes on after a fault, so that one run lists them all.
fault() { echo "FAILED: $*" | tee -a "$work/faults" >&2; }
fault_each() { while read -r item; do fault "$1: $item"; done; }
finish() { [ ! -e "$work/faults" ]; }

# compile ARGUMENT...: against the library, as strictly as a careful user would.
compile() {
    "$cc" -Wall -Werror -I"$source/include" "$@" -L"$build" -lkiln -lm -Wl,-rpath,"$build"
}
