# shellcheck shell=sh
# The page's JSON is read, and so is a checkpoint, if Python has safetensors.
before() {
    cat >model.c <<'END'
#include <kiln/kiln.h>
static void model(void *context) { kiln_sample("m", kiln_normal(0, 1)); }
int main(int argc, char **argv) { return kiln_main(argc, argv, .model = model); }
END
    run compile model.c -o model
    cp "$source/tests/fuzz/seeds/npy/f64" x.npy
    cp x.npy y.npy
    gzip <"$source/tests/fuzz/seeds/idx/images" >train-images-idx3-ubyte.gz
}

after() {
    block "json.json" >example.json
    run ./model svi --data example.json --out fit
    if python3 -c 'import numpy, safetensors' 2>/dev/null; then
        run python3 -c "$(block "checkpoints.python")"
    fi
}
