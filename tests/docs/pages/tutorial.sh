# shellcheck shell=sh
# The page's text blocks hold its results; this adds the files that it promises.
after() {
    for file in fit/report.html fit/summary.csv fit/draws-1.csv predicted/summary.csv; do
        run test -s $file
    done
    run ./rents predict --fit exact --data new.csv
    run ./rents loo --fit fit --data rents.csv
}
