/* A label's code, and sums over the rows of each level. */
#include "io/text/cells.h"
#include "ppl/core/levels.h"
#include "ppl/core/run.h"

#include <inttypes.h>
#include <kiln/tables.h>

int64_t kiln_code(const char *name, const char *label) {
    enum { LISTED = 8 };
    kiln_run *run = kiln_run_naming("kiln_code", name);
    if (run && !label) kiln_fail("kiln_code needs a label of '%s'", name);
    if (!run || !label) return 0;
    kiln_levels(name); /* a use, after which the levels may not be ordered or shared */
    if (kiln_failed()) return 0;
    kiln_label_list levels = kiln_tracer_labels(run->tracer, name);
    const int32_t *code = kiln_recoding(levels, (kiln_label_list){&label, 1});
    if (!code) return 0;
    if (*code >= 0) return *code < kiln_levels(name) ? *code : 0; /* see `pretended_rows` */
    if (run->tracer->ignores_blanks) return 0; /* new data need not have the fit's labels */
    kiln_fail("kiln_code: '%s' has no label '%s'; it has", name, kiln_string_excerpt(label).chars);
    for (int64_t i = 0; i < levels.count && i < LISTED; i++)
        kiln_error_append("%s '%s'", i ? "," : "", kiln_string_excerpt(levels.labels[i]).chars);
    if (levels.count > LISTED) kiln_error_append(" and %" PRId64 " more", levels.count - LISTED);
    return 0;
}

/* Adding rows into their levels is the transpose of giving each row its level's element, and so
 * the gradient of that gather. It gets the compiler's sums by segments, in a fixed order. */
static kiln_tensor sum_by(const char *call, kiln_tensor t, const char *name) {
    if (!kiln_run_naming(call, name)) return (kiln_tensor){0};
    kiln_tensor codes = kiln_codes(name);
    kiln_shape shape = kiln_shape_of(t);
    if (kiln_rank(codes) != 1 || shape.rank == 0 || shape.sizes[0] != kiln_size(codes, 0))
        return kiln_fail_tensor(
            "%s needs all the rows of '%s', which has shape %s, along the first axis, but "
            "got shape %s; a minibatch has only some, so take the sum before kiln_subsample",
            call, name, kiln_shape_format(kiln_shape_of(codes)).chars,
            kiln_shape_format(shape).chars);
    shape.sizes[0] = kiln_levels(name);
    kiln_tensor levels = kiln_hold(kiln_expand(kiln_scalar(0), shape));
    kiln_tensor products = kiln_mul(kiln_at(levels, codes), t);
    for (int axis = 0; axis < shape.rank; axis++) products = kiln_sum(products, 0);
    return kiln_grad(products, levels);
}

/* Indexing tells whose levels the axis has, so that other columns are matched to them by label. */
static kiln_tensor of_levels(kiln_tensor t, const char *name) {
    if (!kiln_failed()) kiln_at(t, kiln_codes(name));
    return t;
}

kiln_tensor kiln_group_sum(kiln_tensor t, const char *name) {
    return of_levels(sum_by("kiln_group_sum", t, name), name);
}

kiln_tensor kiln_group_mean(kiln_tensor t, const char *name) {
    const char *call = "kiln_group_mean";
    kiln_tensor sums = sum_by(call, t, name);
    kiln_tensor counts = sum_by(call, kiln_full(1.0, kiln_size(t, 0)), name);
    return of_levels(kiln_div(sums, kiln_append_axes(counts, kiln_rank(t) - 1)), name);
}
