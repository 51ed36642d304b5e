/* Writes folders whose names and numbers of draws are awkward for posterior.nc. It makes the draws
 * by hand: each number is its row's. */
#include "inference/results/chains.h"

#include <kiln/kiln.h>
#include <stdio.h>

static kiln_drawn *add(kiln_draws *draws, const char *name, int64_t size, int64_t count) {
    kiln_drawn *drawn = kiln_draws_add(draws, name, (kiln_shape){1, {size}}, count);
    for (int64_t row = 0; drawn && row < count; row++)
        for (int64_t i = 0; i < size; i++) drawn->draws[row * size + i] = (double)row;
    return drawn;
}

static bool write_to(const char *folder, kiln_draws *draws) {
    bool done = !kiln_failed() && kiln_output_write(folder, .draws = draws) == KILN_OK;
    kiln_draws_destroy(draws);
    return done;
}

static kiln_draws *with_awkward_names(void) {
    kiln_draws *draws = kiln_draws_create();
    const char *const names[] = {"(a/b) ", "_a_b)_", "chain", "town", "\xff\n"};
    for (int i = 0; i < 5 && !kiln_failed(); i++) {
        kiln_drawn *drawn = add(draws, names[i], i == 0 ? 0 : 2, 4);
        if (drawn) kiln_drawn_plate(drawn, 0, i == 2 ? "draw" : "town");
    }
    return draws;
}

static kiln_draws *with_many_labels(void) {
    enum { COUNT = 10000 };
    static char texts[COUNT][16];
    static const char *labels[COUNT];
    for (int i = 0; i < COUNT; i++) {
        snprintf(texts[i], sizeof *texts, i % 2 ? "0%d" : "Troms\u00f8 %d", i);
        labels[i] = texts[i];
    }
    kiln_draws *draws = kiln_draws_create();
    kiln_drawn *drawn = add(draws, "a", COUNT, 105);
    if (drawn && kiln_drawn_plate(drawn, 0, "town") == KILN_OK) kiln_drawn_label(drawn, 0, labels);
    return draws;
}

static kiln_draws *with_ragged_sites(kiln_draws *draws) {
    if (add(draws, "all", 1, 600) && add(draws, "half", 2, 300)) add(draws, "tenth", 3, 60);
    return draws;
}

int main(void) {
    kiln_chain_settings own = {.count = 2, .length = 300, .max_depth = 1, .sampler = KILN_BY_USER};
    if (write_to("names", with_awkward_names()) && write_to("labels", with_many_labels()) &&
        write_to("ragged", with_ragged_sites(kiln_draws_create())) &&
        write_to("ragged-chains", with_ragged_sites(kiln_chains_create(own))))
        return 0;
    puts(kiln_error());
    return 1;
}
