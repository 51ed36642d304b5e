#!/bin/sh
# tools/check_layers.py accepts a sound tree, and names each kind of wrong include, call or type.
set -eu
check=$(cd "$(dirname "$0")/../.." && pwd)/tools/check_layers.py
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

mkdir -p include/kiln base io/csv io/json io/text ppl cli
touch include/kiln/data.h base/text.h io/data.h io/text/stream.h ppl/site.h
printf '#include "io/data.h"\n#include "io/text/stream.h"\n' >io/csv/scan.h
printf '#include "io/csv/scan.h"\n' >io/json/scan.h
printf '#include "io/json/scan.h"\n#include "base/text.h"\n' >io/read.c
printf '#include <kiln/data.h>\n#include <stdio.h>\n#include "base/text.h"\n' >cli/main.c
"$check" .

# refused FILE INCLUDE REASON
refused() {
    cp "$1" before
    echo "#include $2" >>"$1"
    if "$check" . >findings || ! grep -q "$3" findings; then
        echo "FAILED: $1 includes $2, and the check said: $(cat findings)" >&2
        exit 1
    fi
    mv before "$1"
}
refused io/read.c '"ppl/site.h"' "io/read.c:3: .* ppl/ is not below io/"
refused io/read.c '"../ppl/site.h"' "ppl/ is not below io/"
refused include/kiln/data.h '<base/text.h>' "base/ is not below include/"
refused cli/main.c '"ppl/site.h"' "cli/ may use only"
refused cli/main.c '"io/data.h"' "cli/ may use only"
refused io/text/stream.h '"io/csv/scan.h"' "cycle .*io/csv"
refused io/text/stream.h '"io/json/scan.h"' "cycle .*io/json"
refused io/data.h '"io/csv/scan.h"' "cycle .*io/data.h"

echo 'typedef struct kiln_block {' | tee base/block.h >ppl/block.h
"$check" . | grep -q 'ppl/block.h: defines kiln_block, and so does base/block.h'
rm ppl/block.h

echo 'int site(void); int parse(void) { return site(); }' >io/parse.c
echo 'int site(void) { return 0; }' >ppl/site.c
mkdir -p objects/io objects/ppl
for file in io/parse.c ppl/site.c; do cc -c $file -o objects/$file.o; done
"$check" . objects | grep -q 'io/parse.c: uses site, but ppl/ is not below io/'
