#!/bin/sh
# Compiles and runs every code block of the manual, each page in a folder of its own.
# docs/contributing.md has the rules. Usage: code.sh BUILD_FOLDER CC [PAGE...]
# shellcheck source=tests/docs/common.sh
. "$(dirname "$0")/common.sh"
shift 2
[ $# = 0 ] || pages=$*
export HOME="$work/home" CUDA_VISIBLE_DEVICES=
grep -v '^#' "$here/not_run.txt" >"$work/not_run"

# The pages call these two. The build is at hand, so only `make install` has anything left to do.
cc() { command "$cc" "$@"; }
make() {
    dry=--dry-run
    [ "$*" != install ] || dry=
    MAKEFLAGS='' command make -s $dry -C "$source" -o configure compile=true BUILD="$build" "$@"
}

# Keeps what the command prints, for the page's text blocks.
run() {
    status=0
    "$@" >"$folder/latest" 2>&1 </dev/null || status=$?
    cat "$folder/latest" >>"$folder/printed"
    [ "$status" = "${expected:-0}" ] || fault "$page: $* gave $status: $(head -30 "$folder/latest")"
}

run_commands() {
    while read -r line; do
        if echo "$line" | grep -Eqf "$work/not_run"; then continue; fi
        expected=$(echo "$line" | sed -n 's/.*# .*status \([0-9]\)$/\1/p')
        run eval "$line"
        expected=
    done <"$1"
}

run_program() {
    cp "$1" "$2.c"
    run compile "$2.c" -o "$folder/program"
    cat "$folder"/page/*.sh 2>/dev/null | grep -q "^\./$2 " ||
        run "$folder/program" svi --data radon.csv --device reference --steps 3 --draws 10
}

# A page's fragments are included by pages/PAGE.c or .cpp, which runs them.
run_scaffolds() {
    if [ -e "$scaffold.c" ]; then
        run compile -I"$folder" "$scaffold.c" -o "$folder/scaffold"
        run "$folder/scaffold"
    fi
    if [ -e "$scaffold.cpp" ] && command -v c++ >/dev/null; then
        (cc=c++ && run compile -I"$folder" "$scaffold.cpp" -o "$folder/scaffold")
        run "$folder/scaffold"
    fi
}

run_block() {
    case $1 in
    *.sh) run_commands "$folder/page/$1" ;;
    *.text) awk -f "$here/output.awk" "$folder/printed" "$folder/page/$1" | fault_each "$page: not printed" ;;
    *.diagram) ;;
    *) cat "$scaffold".* 2>/dev/null | grep -Fq -e "include \"page/$1\"" -e "block \"$1\"" ||
        fault "$page: nothing in tests/docs/pages/${scaffold##*/}.* covers the block \"$1\"" ;;
    esac
}

# pages/PAGE.sh may define `before`, to make files, and `after`, which can read blocks with `block`.
before() { :; }
after() { :; }
block() { cat "$folder/page/$1"; }

run_page() {
    name=$(echo "${page#docs/}" | tr / -)
    scaffold=$here/pages/${name%.md} folder=$work/$name
    mkdir -p "$folder/page"
    : >"$folder/printed"
    awk -v folder="$folder/page" -f "$here/markdown.awk" "$page" >"$folder/contents"
    cp -R "$work/start" "$folder/files"
    cd "$folder/files"
    # shellcheck source=/dev/null
    [ ! -e "$scaffold.sh" ] || . "$scaffold.sh"
    before
    run_scaffolds
    while read -r kind file program; do
        [ "$kind" != program ] || run_program "$folder/page/$file" "$program"
        [ "$kind" != block ] || run_block "$file"
    done <"$folder/contents"
    after
}

# Every page starts with the radon example and its data.
mkdir "$HOME" "$work/start"
compile examples/radon.c -o "$work/start/radon"
cp examples/radon.c examples/data/radon.csv "$work/start"
printf 'county,basement\nCedar,0\nCook,1\nLake,0\n' >"$work/start/new_homes.csv"
ln -s "$source/examples" "$work/start/examples"
make install >/dev/null
[ -e "$HOME/.local/lib" ] || ln -s lib64 "$HOME/.local/lib"

for page in $pages; do
    echo "$page"
    (run_page)
done
finish
