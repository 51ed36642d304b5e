# shellcheck shell=sh
# The program is the radon example, and its fit recovers the slope behind the generated data.
before() { rm radon radon.c; }

after() {
    run awk -F, '$1 == "slope" && $3 < 0.1 && ($2 - 0.7) ^ 2 < (3 * $3) ^ 2 { found = 1 } END { exit !found }' \
        fit/summary.csv
}
