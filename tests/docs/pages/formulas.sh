# shellcheck shell=sh disable=SC2154
# The page runs the installed program by its name.
before() {
    run compile "$source/examples/kiln-regression.c" -o kiln-regression
    PATH=$PWD:$PATH
}
