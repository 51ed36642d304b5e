#!/bin/sh
# Programs written from the manual of Kiln 0.1.0 still build against an installed Kiln, give the
# same answers, and open what 0.1.0 stored. Users cannot edit theirs to suit a change, so these are
# not edited either. Usage: check.sh BUILD_FOLDER CMAKE CC
set -eu
build=$1 cmake=$2 cc=$3
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$(dirname "$0")/." "$work"
cd "$work"

# expect FILE NAME VALUE TOLERANCE: the second field of the line that starts with NAME.
expect() {
    awk -F, -v name="$2" -v value="$3" -v tolerance="$4" \
        '$1 == name && $2 ~ /^ *-?[0-9]/ && ($2 - value) ^ 2 <= tolerance ^ 2 { found = 1 }
         END { exit !found }' "$1" || { echo "FAILED: $2 is not $3 in: $(cat "$1")" >&2 && exit 1; }
}

"$cmake" --install "$build" --prefix "$work/prefix" >/dev/null
flags=$(PKG_CONFIG_PATH=$(dirname "$(find "$work/prefix" -name kiln.pc)") pkg-config --cflags --libs kiln)
for source in *.c; do
    # shellcheck disable=SC2086
    "$cc" -Wall -Wextra -Werror "$source" $flags -o "${source%.c}"
done

echo "A user's own distribution has its posterior, Gamma(6, 10), within five standard errors"
./wind >wind.txt
expect wind.txt precision 0.6 0.05

echo "A scan has the log density that its formula gives"
printf 'sales\n1\n2\n4\n' >sales.csv
echo '{"rate": 0.5, "sigma": 1}' >at.json
./smoothing logp --data sales.csv --at at.json --device reference >logp.json
tr -d '" {}' <logp.json | tr ',:' '\n,' >logp.txt
expect logp.txt log_prob -8.483392 1e-6

echo "The checkpoint holds the guide that 0.1.0 fitted"
./reload >reload.txt
if grep warning reload.txt; then exit 1; fi
expect reload.txt steps 300 0
expect reload.txt slope 0.0978 0.0009
expect reload.txt sd 0.0078 0.0006

echo "The training record gives new rows the codes and the frozen mean, as it did in 0.1.0"
./homes predict --fit homes_0.1.0 --data new_homes.csv --draws 20 --out new --device reference >/dev/null
expect new/summary.csv 'mean[0]' 6.92496666 1e-6
expect new/summary.csv 'mean[1]' 1.05240202 1e-6

echo "A guide that only the checkpoint held encodes new rows, and integrates out their latents"
printf 'county,age,y\nPine,60,4\nElm,0,2\n' >held_out.csv
./encoder encode --fit encoder_0.1.0 --data held_out.csv --draws 20 --out codes --device reference >/dev/null
expect codes/summary.csv 'shift[0]' -0.04740929 1e-6
expect codes/summary.csv 'shift[1]' -0.14737108 1e-6
./encoder loglik --fit encoder_0.1.0 --data held_out.csv --device reference >scores.txt 2>&1
if grep "does not serve" scores.txt; then exit 1; fi

echo "The fit goes on"
./homes svi --resume --data homes.csv --steps 310 --out homes_0.1.0 --device reference 2>&1 | tee resumed.txt
grep -q "Took 10 more steps" resumed.txt
