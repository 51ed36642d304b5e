# Reads one page, and prints "anchor NAME", "link TARGET" and "block FILE" for what it holds.
# With -v folder=, each code block is written there as HEADING.LANGUAGE, or HEADING-2.LANGUAGE for
# a section's second in that language. An indented block is "sh". A whole C program is printed as
# "program FILE NAME", where NAME.c is the last such file that the text above it names.
function slug(text) {
    gsub(/\]\([^)]*\)/, "", text)
    text = tolower(text)
    gsub(/[^a-z0-9_ -]/, "", text)
    gsub(/ /, "-", text)
    return text
}

function begin_block(language, count) {
    count = ++blocks[heading, language]
    block = heading (count > 1 ? "-" count : "") "." language
    has_include = has_main = 0
    if (language ~ /^c(pp)?$/) keep("#line " FNR + 1 " \"" FILENAME "\"")
}

function keep(line) {
    if (folder != "") print line >(folder "/" block)
    if (line ~ /^#include <kiln/) has_include = 1
    if (line ~ /^int main\(/) has_main = 1
}

function end_block() {
    if (folder != "") close(folder "/" block)
    if (has_include && has_main) print "program", block, named == "" ? "program" : named
    else print "block", block
    block = fenced = ""
}

fenced { if (/^ *```/) end_block(); else keep($0); next }
/^    / && (block != "" || blank) { if (block == "") begin_block("sh"); keep(substr($0, 5)); next }
block != "" { end_block() }
{ blank = $0 == "" }
/^ *```/ { sub(/^ *```/, ""); begin_block($0); fenced = 1; next }

/^#+ / {
    sub(/^#+ /, "")
    heading = slug($0)
    print "anchor", heading (headings[heading] ? "-" headings[heading] : "")
    headings[heading]++
}

match($0, /`[a-z_]+\.c`/) { named = substr($0, RSTART + 1, RLENGTH - 4) }

{
    gsub(/`[^`]*`/, "")
    for (; match($0, /\]\([^)]*\)/); $0 = substr($0, RSTART + RLENGTH))
        print "link", substr($0, RSTART + 2, RLENGTH - 3)
}

END { if (block != "") end_block() }
