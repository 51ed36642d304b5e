# shellcheck shell=sh
# The page's C is added to the radon example. Its Python runs where the libraries are at hand.
before() {
    export PKG_CONFIG_PATH="$HOME/.local/lib/pkgconfig"
    { echo '#include <stdio.h>' && block "tables-from-memory.c"; } >>radon.c
    block "samplers-for-bridgestan.c" >>radon.c
}

after() {
    python=${KILN_TEST_PYTHON:-python3}
    "$python" -c 'import arviz, bridgestan, pandas, pyarrow' 2>/dev/null || return 0
    run "$python" -c "$(block "results-in-arviz.python")"
    run "$python" -c "$(block "tables-from-memory.python")"
    run "$python" -c "$(block "samplers-for-bridgestan.python")"
}
