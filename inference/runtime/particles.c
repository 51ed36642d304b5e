/* Seeds, chunks of particles, and the labels of draws. */
#include "inference/runtime/particles.h"

#include "ppl/core/levels.h"
#include "ppl/core/outcomes.h"

enum { MOST_PARTICLES = 250, CHUNK_ELEMENTS = 1 << 20 };

uint64_t kiln_seed_for(uint64_t seed, const char *purpose) {
    return kiln_hash_bytes(kiln_hash_string(0, purpose), &seed, sizeof seed);
}

kiln_tensor kiln_with_host_step(kiln_computation *plan, kiln_tensor t) {
    plan->host_scalar = kiln_variable("auto.step", kiln_cast(kiln_scalar(0), KILN_WIDE));
    kiln_tensor step = kiln_step(), stopped = kiln_cast(plan->host_scalar, KILN_INT);
    return kiln_rewrite(t, 1, &step, &stopped);
}

/* Observed sites count too, since a drawn site may need intermediate tensors of their size. */
int64_t kiln_chunk_of(const kiln_trace *model) {
    int64_t elements = 1;
    for (int i = 0; i < model->count; i++)
        elements += kiln_shape_count(kiln_site_shape(model->sites[i]));
    int64_t chunk = CHUNK_ELEMENTS / elements;
    return chunk < 1 ? 1 : chunk > MOST_PARTICLES ? MOST_PARTICLES : chunk;
}

kiln_status kiln_drawn_label_axes(kiln_drawn *drawn, const kiln_site *site,
                                  const kiln_tracer *tracer) {
    drawn->discrete = site->kind == KILN_SITE_SAMPLE && kiln_constraint_is_discrete(site->support);
    for (int axis = 0; axis < drawn->site.rank; axis++) {
        const kiln_plate *plate = site->axes[axis];
        if (plate) kiln_drawn_plate(drawn, axis, plate->name);
        if (!plate || !kiln_tracer_coded(tracer, plate->name)) continue;
        kiln_label_list levels = kiln_tracer_labels(tracer, plate->name);
        if (levels.count == drawn->site.sizes[axis]) kiln_drawn_label(drawn, axis, levels.labels);
    }
    const kiln_column_read *read = tracer->reads;
    while (read && read->predicted_by != site) read = read->next;
    if (read) {
        kiln_label_list levels = kiln_tracer_labels(tracer, read->name);
        kiln_drawn_categories(drawn, levels.labels, levels.count);
        drawn->as_labels = kiln_given(kiln_site_numbers(tracer, site));
    }
    return kiln_status_now();
}
