/* Choosing the plate whose rows the workers share out. */
#include "inference/job.h"

#include <string.h>

static bool splits(const kiln_job *job, const kiln_plate *plate, kiln_text *why) {
    kiln_program_spec spec = kiln_job_spec(job, 1);
    kiln_text op = {0};
    bool can = kiln_program_splits(&spec, plate->id, &op);
    if (!can && why->length == 0)
        kiln_text_add(why, "plate '%s' cannot be split: %s", plate->name, kiln_text_string(&op));
    kiln_text_free(&op);
    return can;
}

/* By the rows that a step covers, most first, and then by name. */
static bool precedes(const kiln_plate *a, const kiln_plate *b) {
    return a->batch != b->batch ? a->batch > b->batch : strcmp(a->name, b->name) < 0;
}

static const kiln_plate *next_candidate(const kiln_tracer *tracer, const kiln_plate *previous) {
    const kiln_plate *best = NULL;
    for (const kiln_declared_plate *each = tracer->plates; each; each = each->next) {
        const kiln_plate *plate = &each->plate;
        if (plate->shard == KILN_NEVER || (previous && !precedes(previous, plate))) continue;
        if (!best || precedes(plate, best)) best = plate;
    }
    return best;
}

static const kiln_plate *marked_plate(const kiln_tracer *tracer) {
    const kiln_plate *marked = NULL;
    for (const kiln_declared_plate *each = tracer->plates; each; each = each->next) {
        if (each->plate.shard != KILN_ALWAYS) continue;
        if (marked)
            kiln_fail("plates '%s' and '%s' both have .shard = KILN_ALWAYS, but only one plate can "
                      "be sharded",
                      marked->name, each->plate.name);
        marked = &each->plate;
    }
    return marked;
}

kiln_status kiln_job_choose_plate(kiln_job *job, kiln_text *why) {
    const kiln_tracer *tracer = job->first.tracer;
    const kiln_plate *plate = marked_plate(tracer);
    job->plate = KILN_NO_PLATE;
    if (kiln_failed()) return KILN_FAILED;
    if (!plate) {
        do plate = next_candidate(tracer, plate);
        while (plate && !splits(job, plate, why) && !kiln_failed());
    } else if (!splits(job, plate, why)) {
        /* A fit that has run must still be able to give its results. */
        if (!job->parent)
            return kiln_fail("%s; remove its .shard = KILN_ALWAYS, or keep its rows apart",
                             kiln_text_string(why));
        plate = NULL;
    }
    if (plate) job->plate = plate->id;
    if (!plate && why->length == 0) kiln_text_add(why, "the model has no plate to split");
    return kiln_status_now();
}
