#!/bin/sh
# Compiles model.cpp without warnings, as old and new C++, and runs it.
# Usage: check.sh BUILD_FOLDER CXX
set -eu
build=$1 cxx=$2
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

compile() { "$cxx" -Wall -Wextra -Wpedantic -Werror -I"$here/../../include" "$here/model.cpp" "$@"; }
compile -std=c++11 -fsyntax-only
compile -std=c++20 -L"$build" -Wl,-rpath,"$build" -lkiln -o "$work/model"
"$work/model" describe --device reference | grep -q '^slope  *latent'
