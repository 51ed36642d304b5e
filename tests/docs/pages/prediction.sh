# shellcheck shell=sh
# Rows to score, and the scan of docs/scans.md with a fit and a longer series.
before() {
    head -20 radon.csv >held_out.csv
    awk '/^```c/ { inside = 1; next } /^```/ { inside = 0 } inside' "$source/docs/scans.md" >series.c
    run compile series.c -o series
    run ./series svi --data held_out.csv --steps 3 --rate 0.01 --device reference --draws 50 --out series_fit
    { cat held_out.csv && printf 'Cedar,0,\nCedar,0,\n'; } >longer.csv
}
