/* Matching an earlier fit's groups with a new one's, and copying arrays along the match. */
#include "inference/svi/init/matching.h"

#include "ppl/core/levels.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct label {
    const char *text;
    int64_t position;
} label;

static int by_text(const void *a, const void *b) {
    return strcmp(((const label *)a)->text, ((const label *)b)->text);
}

static void match_labels(kiln_matching *m, int axis, const kiln_label_list *now,
                         const kiln_stored *then) {
    const char *bytes = then->values;
    int64_t length = kiln_shape_count(then->shape), count = 0;
    label *labels = calloc((size_t)length + 1, sizeof *labels);
    m->positions[axis] = calloc((size_t)now->count + 1, sizeof(int64_t));
    if (!labels || !m->positions[axis]) return kiln_fail_memory(), free(labels);
    for (int64_t at = 0, start = 0; at < length; at++) {
        if (bytes[at]) continue;
        labels[count] = (label){bytes + start, count};
        count++;
        start = at + 1;
    }
    qsort(labels, (size_t)count, sizeof *labels, by_text);
    for (int64_t i = 0; i < now->count; i++) {
        const label *found =
            bsearch(&(label){now->labels[i], 0}, labels, (size_t)count, sizeof *labels, by_text);
        m->positions[axis][i] = found ? found->position : -1;
    }
    m->earlier.sizes[axis] = count;
    free(labels);
}

/* A plate's groups are the levels of the coded column that bears its name, or else its positions.
 */
static void match_axis(kiln_warming w, kiln_matching *m, int axis, const kiln_plate *plate) {
    const kiln_tracer *tracer = w.fit->job.first.tracer;
    bool named = kiln_tracer_coded(tracer, plate->name);
    for (const kiln_coded_column *each = tracer->coded; each; each = each->next) {
        const kiln_stored *then = kiln_sealed_find(w.saved, "levels/", each->name);
        if ((!named || strcmp(each->name, plate->name) == 0) && then && then->dtype == KILN_U8 &&
            each->levels.count == plate->size)
            return match_labels(m, axis, &each->levels, then);
    }
    const char *described = kiln_sealed_text(w.saved, "plate/", plate->name), *size = "size ";
    if (described && strncmp(described, size, strlen(size)) == 0)
        m->earlier.sizes[axis] = strtoll(described + strlen(size), NULL, 10);
}

kiln_matching kiln_match(kiln_warming w, kiln_shape shape, const kiln_plate *const *axes) {
    kiln_matching m = {.shape = shape, .earlier = shape};
    for (int axis = 0; axis < shape.rank; axis++)
        if (axes[axis]) match_axis(w, &m, axis, axes[axis]);
    return m;
}

void kiln_matching_free(kiln_matching *m) {
    for (int axis = 0; axis < KILN_MAX_RANK; axis++) free(m->positions[axis]);
}

int64_t kiln_earlier_position(const kiln_matching *m, int64_t position) {
    int64_t source = 0, stride = 1;
    for (int axis = m->shape.rank - 1; axis >= 0; axis--) {
        int64_t along = position % m->shape.sizes[axis];
        if (m->positions[axis]) along = m->positions[axis][along];
        if (along < 0 || along >= m->earlier.sizes[axis]) return -1;
        source += stride * along;
        position /= m->shape.sizes[axis];
        stride *= m->earlier.sizes[axis];
    }
    return source;
}

double *kiln_matched(const kiln_matching *m, const kiln_stored *from, int64_t first) {
    int64_t count = kiln_shape_count(m->shape);
    double *to = kiln_failed() ? NULL : kiln_doubles(count);
    for (int64_t i = 0; to && i < count; i++) {
        int64_t source = kiln_earlier_position(m, i);
        to[i] = source < 0 ? NAN : kiln_stored_real(from, first + source);
    }
    return to;
}

void kiln_overlay(kiln_warming w, const kiln_trained *trained, int64_t offset, int64_t count,
                  const double *values) {
    if (!values) return;
    kiln_job *job = &w.fit->job;
    KILN_SCOPED double *all =
        kiln_doubles(kiln_shape_count(kiln_job_shape(job, trained->parameter.variable)));
    if (kiln_failed() || kiln_job_read_variable(job, trained->index, all) != KILN_OK) return;
    for (int64_t i = 0; i < count; i++)
        if (isfinite(values[i])) all[offset + i] = values[i];
    kiln_job_write_parameter(job, trained, all);
}

const kiln_stored *kiln_earlier_array(kiln_warming w, const kiln_trained *trained) {
    return kiln_sealed_find(w.saved, "param/", trained->parameter.name);
}

bool kiln_copy_matched(kiln_warming w, const kiln_trained *trained, const kiln_matching *m,
                       double fresh) {
    const kiln_stored *from = kiln_earlier_array(w, trained);
    if (!kiln_stored_has_reals(from, m->earlier)) return false;
    int64_t count = kiln_shape_count(m->shape);
    KILN_SCOPED double *values = kiln_matched(m, from, 0);
    for (int64_t i = 0; values && i < count; i++)
        if (isnan(values[i])) values[i] = fresh;
    kiln_overlay(w, trained, 0, count, values);
    return true;
}
