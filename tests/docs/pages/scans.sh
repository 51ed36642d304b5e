# shellcheck shell=sh
# The page's program reads a column of sales.
before() { sed -i 1s/log_radon/sales/ radon.csv; }
