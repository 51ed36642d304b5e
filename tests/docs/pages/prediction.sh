# shellcheck shell=sh disable=SC2154
# Rows to score, and the scan of docs/scans.md with a fit and a longer series.
before() {
    head -20 radon.csv >held_out.csv
    awk '/^```c/ { inside = 1; next } /^```/ { inside = 0 } inside' "$source/docs/scans.md" >series.c
    run compile series.c -o series
    printf 'week,sales\n1,3\n2,4\n3,4\n' >sales.csv
    run ./series svi --data sales.csv --steps 3 --rate 0.01 --device reference --draws 50 --out series_fit
    { cat sales.csv && printf '4,\n5,\n'; } >longer.csv
}
