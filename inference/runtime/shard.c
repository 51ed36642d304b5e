/* Choosing the plate whose rows the workers share out. */
#include "inference/runtime/job.h"

#include <string.h>

static bool splits(const kiln_job *job, const kiln_plate *plate, kiln_text *why) {
    kiln_program_spec spec = kiln_job_spec(job, 1);
    KILN_SCOPED_TEXT op = {0};
    bool can = kiln_program_splits(&spec, plate->id, &op);
    if (!can && why->length == 0)
        kiln_text_add(why, "plate '%s' cannot be split: %s", plate->name, kiln_text_string(&op));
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

static bool are_nested(const kiln_trace *model, const kiln_plate *a, const kiln_plate *b) {
    for (int i = 0; i < model->count; i++) {
        const kiln_site *site = model->sites[i];
        int open = 0;
        for (int j = 0; j < site->plate_count; j++)
            open += site->plates[j] == a || site->plates[j] == b;
        if (open == 2) return true;
    }
    return false;
}

/* Nested plates share their elements, so there the larger is the one that covers more work: a batch
 * of 128 images with captions, not the captions' 183 tokens. */
static const kiln_plate *largest_that_splits(const kiln_job *job, kiln_text *why) {
    const kiln_plate *best = NULL;
    for (const kiln_plate *plate = next_candidate(job->first.tracer, NULL); plate && !kiln_failed();
         plate = next_candidate(job->first.tracer, plate)) {
        if (best && !(are_nested(job->first.model, best, plate) &&
                      kiln_job_work(job, plate->id).split > kiln_job_work(job, best->id).split))
            continue;
        if (splits(job, plate, why)) best = plate;
    }
    return best;
}

/* A trace has at most one. */
static const kiln_plate *marked_plate(const kiln_tracer *tracer) {
    for (const kiln_declared_plate *each = tracer->plates; each; each = each->next)
        if (each->plate.shard == KILN_ALWAYS) return &each->plate;
    return NULL;
}

kiln_status kiln_job_choose_plate(kiln_job *job, kiln_text *why) {
    const kiln_plate *plate = marked_plate(job->first.tracer);
    job->plate = KILN_NO_PLATE;
    if (kiln_failed()) return KILN_FAILED;
    if (!plate) {
        plate = largest_that_splits(job, why);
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
