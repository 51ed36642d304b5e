#!/usr/bin/env bash
# Builds the fuzz targets with Clang, ASan and UBSan, and runs each for so many seconds:
#
#     tests/fuzz/run.sh 600 [TARGET...]
#
# JOBS of them run at once (default: the cores). BUILD names the folder (default: build-fuzz), which
# keeps each target's corpus, log and findings. If it is configured already, it keeps its settings.
# SEED fixes libFuzzer's seed.
set -euo pipefail
cd "$(dirname "$0")/../.."
[[ ${1:-} =~ ^[1-9][0-9]*$ ]] || { echo "usage: $0 SECONDS [TARGET...]" >&2 && exit 2; }
seconds=$1 && shift
targets=("$@")
[ $# -gt 0 ] || mapfile -t targets < <(basename -s .c tests/fuzz/fuzz_*.c | cut -d_ -f2-)
build=${BUILD:-build-fuzz} jobs=${JOBS:-$(nproc)}

settings=(-DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=None "-DCMAKE_C_FLAGS=-O1 -gline-tables-only"
    "-DKILN_SANITIZE=address,undefined" -DKILN_FUZZ=ON -DKILN_BUILD_TESTS=OFF
    -DKILN_BUILD_EXAMPLES=OFF -DKILN_WITH_CUDA=OFF -DKILN_WITH_MPI=OFF)
[ ! -e "$build/CMakeCache.txt" ] || settings=()
cmake -S . -B "$build" --log-level=WARNING "${settings[@]}" >/dev/null
cmake --build "$build" --parallel "$jobs" --target "${targets[@]/#/fuzz_}" >"$build/build.log" ||
    { cat "$build/build.log" && exit 1; }

# Older sanitizers crash under the address randomisation of newer kernels.
fixed_addresses=()
if setarch -R true 2>/dev/null; then fixed_addresses=(setarch -R); fi

fuzz() {
    local folder=$build/runs/$1 seeds=() words=binary status=0
    case $1 in csv | json | cells | draws | formula | market | h5ad) words=text ;; esac
    [ ! -d "tests/fuzz/seeds/$1" ] || seeds=("tests/fuzz/seeds/$1")
    [ "$1" != gzip ] || seeds=(tests/fuzz/seeds)
    mkdir -p "$folder/corpus"
    KILN_FUZZ_CORPUS=$folder/corpus OPENBLAS_NUM_THREADS=1 UBSAN_OPTIONS=print_stacktrace=1 \
        "${fixed_addresses[@]}" "$build/fuzz_$1" -max_total_time="$seconds" -seed="${SEED:-0}" \
        -timeout=25 -max_len=8192 -dict="tests/fuzz/$words.dict" -print_final_stats=1 \
        -artifact_prefix="$folder/" "$folder/corpus" "${seeds[@]}" >"$folder/log" 2>&1 || status=$?
    echo $status >"$folder/status"
}

for target in "${targets[@]}"; do
    while [ "$(jobs -rp | wc -l)" -ge "$jobs" ]; do wait -n; done
    fuzz "$target" &
done
wait

failed=0
printf '%-12s %12s %8s  %s\n' target executions edges finding
for target in "${targets[@]}"; do
    log=$build/runs/$target/log finding=none
    if [ "$(cat "$build/runs/$target/status")" != 0 ]; then
        failed=1
        finding="$(grep -m1 -a 'SUMMARY\|fails;' "$log" || echo 'it stopped'); see $log"
        tail -n 60 "$log" >&2
    fi
    printf '%-12s %12s %8s  %s\n' "$target" \
        "$(sed -n 's/^stat::number_of_executed_units: *//p' "$log")" \
        "$(sed -n 's/^#.* cov: \([0-9]*\) .*/\1/p' "$log" | tail -n 1)" "$finding"
done
exit $failed
