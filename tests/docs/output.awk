# Usage: awk -f output.awk PRINTED SHOWN. Prints each line that the manual shows and no run printed.
# "..." stands for any text. Numbers depend on the machine, so any will do, except that a row of a
# summary must have about the same mean and standard deviation.
function is_number(word) { return word ~ /^-?[0-9.]+(e[-+]?[0-9]+)?$/ }

function words(line) {
    gsub(/\.\.\./, "\001", line)
    gsub(/-?[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?/, "0", line)
    gsub(/ +/, " ", line)
    sub(/^ /, "", line)
    return line
}

function same_words(shown, printed, parts, count, i, at) {
    count = split(shown, parts, "\001")
    if (count == 1) return shown == printed
    for (i = 1; i <= count; i++) {
        if (parts[i] == "") continue
        at = index(printed, parts[i])
        if (at == 0 || (i == 1 && at > 1)) return 0
        printed = substr(printed, at + length(parts[i]))
    }
    return 1
}

# The mean may be off by a quarter of the sd, and the sd by a fifth: with 1,000 draws, each is over
# five standard errors of the difference between two runs.
function same_summary(shown, printed, a, b, last, first) {
    last = split(shown, a, " ")
    split(printed, b, " ")
    for (first = last + 1; first > 1 && is_number(a[first - 1]);) first--
    if (last - first < 4) return 1
    return a[1] == b[1] && (a[first] - b[first]) ^ 2 <= (a[first + 1] / 4) ^ 2 &&
           (a[first + 1] - b[first + 1]) ^ 2 <= (a[first + 1] / 5) ^ 2
}

FILENAME == ARGV[1] { lines[++count] = $0; plain[count] = words($0); next }

NF {
    wanted = words($0)
    for (i = 1; i <= count; i++)
        if (same_words(wanted, plain[i]) && same_summary($0, lines[i])) next
    print
}
