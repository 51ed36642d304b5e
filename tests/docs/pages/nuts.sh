# shellcheck shell=sh
# The fit that the page starts its chains from.
before() { run ./radon svi --data radon.csv --out fit; }
