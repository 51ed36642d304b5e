/* Ordering and naming elements as Stan does. */
#include "inference/bridgestan/layout.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

typedef enum block { PARAMETERS, TRANSFORMED, GENERATED, BLOCKS } block;

/* Stan's clients split names at commas, points and colons. */
static void add_name(kiln_text *names, const char *site) {
    size_t start = names->length + (names->length > 0);
    kiln_text_add(names, "%s%s", start ? "," : "", site);
    for (size_t at = start; !names->failed && at < names->length; at++)
        if (strchr(",.:", names->chars[at])) names->chars[at] = '_';
}

static void add_site(kiln_stan_layout *layout, const char *name, kiln_shape shape, int64_t first) {
    for (int64_t i = 0, count = kiln_shape_count(shape); i < count; i++) {
        add_name(&layout->names, name);
        int64_t place = 0, rest = i;
        for (int axis = 0; axis < shape.rank; rest /= shape.sizes[axis++]) {
            place = place * shape.sizes[axis] + rest % shape.sizes[axis];
            kiln_text_add(&layout->names, ".%" PRId64, rest % shape.sizes[axis] + 1);
        }
        layout->places[layout->count++] = first + place;
    }
}

static bool make_room(kiln_stan_layout *layout, int64_t most) {
    if (most > INT_MAX)
        kiln_fail("the model has %" PRId64 " elements, but BridgeStan counts to %d", most, INT_MAX);
    else if (!(layout->places = calloc((size_t)most + 1, sizeof *layout->places)))
        kiln_fail_memory();
    return layout->places != NULL;
}

kiln_status kiln_stan_layout_of_position(const kiln_density *density, kiln_stan_layout *layout) {
    const kiln_computation *plan = &density->job.first;
    if (!make_room(layout, density->dimension)) return KILN_FAILED;
    for (int s = 0; s < plan->model->count; s++) {
        const char *name = plan->model->sequence[s]->name;
        int i = kiln_computation_find_input(plan, "", name);
        if (i >= 0)
            add_site(layout, name, kiln_job_shape(&density->job, plan->inputs[i].variable),
                     density->gradient.input_offsets[i]);
    }
    return kiln_status_now();
}

static block block_of(const kiln_computation *plan, const kiln_site *site) {
    if (site->kind != KILN_SITE_DETERMINISTIC) return site->enumerated ? GENERATED : PARAMETERS;
    bool random = false;
    KILN_IN_GRAPH(plan->graph);
    for (int s = 0; s < plan->model->count; s++)
        if (plan->model->sites[s]->enumerated)
            kiln_find_uses(site->value, 1, &plan->model->sites[s]->value, &random);
    return random ? GENERATED : TRANSFORMED;
}

kiln_status kiln_stan_layout_of_sites(const kiln_density *density, bool transformed, bool generated,
                                      kiln_stan_layout *layout) {
    const kiln_computation *plan = &density->sites_job.first;
    const bool wanted[BLOCKS] = {true, transformed, generated};
    if (!make_room(layout, density->sites.output_size)) return KILN_FAILED;
    for (block b = PARAMETERS; b < BLOCKS; b++)
        for (int s = 0; wanted[b] && s < plan->model->count; s++)
            for (int i = 0; i < plan->output_count; i++) {
                const kiln_site *site = plan->outputs[i].site;
                if (site == plan->model->sequence[s] && block_of(plan, site) == b)
                    add_site(layout, site->name, kiln_site_shape(site),
                             density->sites.output_offsets[i]);
            }
    return kiln_status_now();
}

void kiln_stan_layout_free(kiln_stan_layout *layout) {
    free(layout->places);
    kiln_text_free(&layout->names);
}
