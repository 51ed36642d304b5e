/* Dropout. Its noise is addressed like a site's, so workers do not change it. */
#include "ppl/layers/layer.h"

#include "base/number.h"
#include "ppl/core/scan.h"

static kiln_tensor noise_for(kiln_layer layer, kiln_tensor x) {
    const char *name = kiln_layer_part(layer, "dropout");
    kiln_noise_address at = kiln_layer_address(layer, name, kiln_shape_of(x));
    /* Each call has noise of its own, and so have a guide and the model that replays it. */
    const uint64_t use[] = {kiln_run_count_draw(layer.run, name),
                            layer.run->trace->replayed != NULL};
    at.stream = kiln_hash_bytes(at.stream, use, sizeof use);
    at.step = kiln_run_step(layer.run);
    return kiln_noise(KILN_NOISE_UNIFORM, &at, kiln_scalar(0));
}

kiln_tensor kiln_layer_dropout(kiln_layer layer, kiln_tensor x, double probability,
                               kiln_layer_mode mode) {
    if (!(probability >= 0 && probability < 1))
        kiln_fail("the probability of dropping is %s, but must be at least 0 and below 1",
                  kiln_number_rounded(probability, 6).chars);
    if (!kiln_layer_trains(layer, mode) || probability == 0 || kiln_failed()) return x;
    kiln_tensor kept = kiln_ge(noise_for(layer, x), probability);
    return kiln_mul(x, kiln_where(kept, 1 / (1 - probability), 0.0));
}

kiln_tensor kiln_dropout_with(const char *name, kiln_tensor x, double probability,
                              const kiln_dropout_options *options) {
    kiln_layer layer = kiln_layer_begin("kiln_dropout", name, x);
    kiln_dropout_options given;
    if (!layer.run || !KILN_READ_KEYWORDS(layer.call, given, options)) return (kiln_tensor){0};
    return kiln_layer_end(layer, kiln_layer_dropout(layer, x, probability, given.mode));
}
