#!/bin/sh
# Holds the manual's links, C names, keywords, flags and variables to what exists, and the reverse.
# Usage: names.sh BUILD_FOLDER CC
# shellcheck source=tests/docs/common.sh disable=SC2086
. "$(dirname "$0")/common.sh"

# only_in A B: the lines of the first list that the second lacks.
only_in() { grep -vxFf "$work/$2" "$work/$1" || true; }
kiln_names() { grep -IohwE '(kiln|KILN)_[A-Za-z0-9_]*[A-Za-z0-9]' "$@" | sort -u; }
items() { awk -f "$here/markdown.awk" "$2" | sed -n "s/^$1 //p"; }

echo "Links lead to files and headings"
for page in $pages; do
    items link "$page" | grep -v '^https\?:' | while IFS='#' read -r file anchor; do
        target=$(dirname "$page")/${file:-$(basename "$page")}
        [ -e "$target" ] && { [ -z "$anchor" ] || items anchor "$target" | grep -qxF "$anchor"; } ||
            fault "$page links to $file#$anchor"
    done
done
items link README.md >"$work/listed"
printf '%s\n' docs/*.md >"$work/written"
only_in written listed | fault_each "the README has no link to a page"

echo "The reference has each public name, and no other"
# Names that end in an underscore are private, as are the tags of structs that have no typedef.
echo '#include <kiln/kiln.h>' | "$cc" -Iinclude -E -P - >"$work/declarations"
{
    sed 's/\(struct\|union\) kiln_[a-z_]*//g' "$work/declarations"
    echo '#include <kiln/kiln.h>' | "$cc" -Iinclude -E -dM - | sed 's/^#define \([A-Za-z0-9_]*\).*/\1/'
} | kiln_names | grep -v '_H$' >"$work/public"
kiln_names docs/reference.md >"$work/referenced"
only_in public referenced | fault_each "docs/reference.md lacks a name"
only_in referenced public | fault_each "docs/reference.md has a name that no header declares"

echo "The reference has each keyword of each struct of options, and no other"
tr '\n;' ' \n' <"$work/declarations" | awk '
    match($0, /struct kiln_[a-z_]*_options *\{/) { name = substr($0, RSTART + 7); sub(/ *\{.*/, "", name); next }
    /^ *\}/ { name = "" }
    name == "" || /reserved_/ { next }
    match($0, /\(\*[a-z_]+\)/) { print name, substr($0, RSTART + 2, RLENGTH - 3); next }
    { count = split($0, fields, ",")
      for (i = 1; i <= count; i++) { sub(/.*[ *]/, "", fields[i]); print name, fields[i] } }
' >"$work/fields"
# A keyword in a table's second column belongs to the structs last named in its first.
awk -F'|' '
    /^#/ { count = 0 }
    $2 ~ /_options`/ { count = split($2, structs, "`") }
    { n = split($3, keywords, "`")
      for (i = 2; i <= count; i += 2) for (j = 2; j <= n; j += 2)
          if (sub(/^\./, "", keywords[j]) || i > 2) print structs[i], keywords[j] }
' docs/reference.md >"$work/keywords"
only_in fields keywords | fault_each "docs/reference.md lacks a keyword"
only_in keywords fields | fault_each "docs/reference.md has a keyword that does not exist"

echo "Other pages name only what exists, and name every variable and build option"
library="base tensor parallel io ppl distributions inference report output cli"
{
    grep -rhE 'getenv|"KILN_[A-Z_]*"' $library | grep -oE '"KILN_[A-Z_]*"'
    grep -E '^(option|set)\(KILN_' CMakeLists.txt
} | kiln_names >"$work/settings"
kiln_names $pages >"$work/named"
only_in settings named | fault_each "no page explains a setting"
kiln_names -r --exclude='*.md' $library include tests bench tools cmake CMakeLists.txt >"$work/existing"
only_in named existing | grep -vx kiln_VERSION_ARCH | fault_each "a page has a name that is in no source"
# Only the pages for contributors may name what users cannot call.
kiln_names $(printf '%s\n' $pages | grep -v 'architecture\|contributing\|building') | grep ^kiln_ >"$work/offered"
only_in offered public | fault_each "a page for users has a private name"

echo "The pages' flags are those of the command line"
flags() { grep -IohE -e '(^|[^-a-z])--[a-z][a-z0-9-]*' "$@" | sed 's/^[^-]//' | sort -u; }
compile examples/radon.c -o "$work/radon"
for command in $("$work/radon" 2>&1 | sed -n 's/.*no command; use //p' | sed 's/,\| or//g'); do
    "$work/radon" "$command" --help
done | flags >"$work/flags"
grep -qx -- --chains "$work/flags" || fault "the commands' help was not read"
flags docs/command-line.md >"$work/explained"
only_in flags explained | fault_each "docs/command-line.md lacks a flag"
# The benchmarks have flags of their own, as do kiln-regression, CMake, pkg-config and the launchers.
{
    cat "$work/flags"
    flags examples/kiln-regression.c
    printf '%s\n' --build --install --parallel --prefix --test-dir --cflags --libs --bind-to --map-by --mca --mpi \
        --oversubscribe
} >"$work/known"
{ cat "$work/known" && flags -r --exclude='*.md' bench; } >"$work/known_to_benchmarks"
for page in $pages; do
    sed '/^```diagram/,/^```$/d' "$page" | flags >"$work/used"
    known=known
    if grep -q 'bench/[a-z_/]*[. ]' "$page"; then known=known_to_benchmarks; fi
    only_in used $known | fault_each "$page has an unknown flag"
done
finish
