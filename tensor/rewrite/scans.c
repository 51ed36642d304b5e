/* Where a scan's loop over time goes: inside one kernel, whose threads each keep to some series, or
 * around ordinary passes, which gives each step the whole machine and its libraries. */
#include "tensor/rewrite/rewrite.h"
#include "tensor/terms/products.h"

#include <math.h>

enum { SERIES_SHARING_A_LOAD = 4 };

bool kiln_is_stepwise(const kiln_terms *terms, const kiln_term *term) {
    return term->open.count == 1 && terms->axes[term->open.ids[0]].is_stepwise;
}

kiln_axes kiln_mixed_axes(kiln_terms *terms, const kiln_term *term) {
    kiln_axes mixed = kiln_axes_minus(term->over, term->axes);
    if (term->op == KILN_OP_SCATTER || (term->op == KILN_OP_GATHER && term->in[0]->open.count)) {
        kiln_indices at = kiln_indices_of(term);
        mixed = kiln_axes_union(terms, mixed, kiln_indices_targets(&at));
    }
    return kiln_axes_union(terms, mixed, kiln_ordered_axes(terms, term));
}

kiln_axes kiln_series_axes(kiln_terms *terms, const kiln_term *scan) {
    kiln_axes series = {0};
    for (int k = 0; k < scan->parts->count; k++)
        series = kiln_axes_union(terms, series, scan->parts->carries[k].carry->axes);
    for (int i = 0; i < scan->parts->inside.count; i++)
        series = kiln_axes_minus(series, kiln_mixed_axes(terms, scan->parts->inside.items[i]));
    return kiln_axes_without(series, scan->axis);
}

/* Of one step. */
typedef struct step_work {
    double instructions, multiplications;
    double weight_bytes; /* what every series reads */
    int products, sums;
    bool is_irregular; /* it has an inner scan or a scatter */
} step_work;

static step_work work_of(const kiln_compiler *compiler, const kiln_term *scan, kiln_axes series) {
    kiln_terms *terms = compiler->terms;
    step_work work = {0};
    for (int i = 0; i < scan->parts->inside.count; i++) {
        const kiln_term *term = scan->parts->inside.items[i];
        double volume =
            kiln_axes_volume(terms, kiln_axes_minus(kiln_term_domain(terms, term), term->open));
        work.is_irregular |= term->op == KILN_OP_SCAN || term->op == KILN_OP_SCATTER;
        if (kiln_library_takes(&compiler->machine, terms, term)) {
            work.products++;
            work.multiplications += volume;
        } else if (term->op != KILN_OP_MUL && term->op != KILN_OP_WHERE) {
            double depth =
                kiln_op_is_triangular(term->op) ? (double)terms->axes[term->dims.axes[0]].size : 1;
            work.sums += kiln_mixed_axes(terms, term).count && term->op != KILN_OP_GATHER;
            work.instructions += kiln_ops[term->op].cost * depth * volume;
        }
    }
    for (int i = 0; i < scan->parts->captured.count; i++) {
        const kiln_term *read = scan->parts->captured.items[i];
        if (!kiln_axes_common(read->axes, series).count)
            work.weight_bytes += kiln_type_bytes(read->type) *
                                 kiln_axes_volume(terms, kiln_axes_without(read->axes, scan->axis));
    }
    return work;
}

/* The time that launching passes at each step would save; -INFINITY if that cannot be done. */
static double stepwise_gain(const kiln_compiler *compiler, const kiln_term *scan) {
    const kiln_machine *m = &compiler->machine;
    kiln_axes series = kiln_series_axes(compiler->terms, scan);
    step_work work = work_of(compiler, scan, series);
    double steps = (double)compiler->terms->axes[scan->axis].size;
    double launches = 1 + work.products + 2 * work.sums;
    if (scan->open.count || work.is_irregular ||
        (m->gpu && steps * (launches + work.products) > KILN_MOST_GRAPH_NODES))
        return -INFINITY;
    double count = fmax(1, kiln_axes_volume(compiler->terms, series));
    double rate = m->instruction_rate * m->lanes, busy = fmin(m->cores, count);
    double inside = (work.instructions + 3 * work.multiplications) / (rate * busy);
    if (work.weight_bytes > m->near_cache_bytes)
        inside += ceil(count / (busy * SERIES_SHARING_A_LOAD)) * work.weight_bytes / m->cache_rate;
    double around = (work.instructions / rate + work.multiplications / m->product_rate) / m->cores +
                    launches * (m->launch_time + m->fork_time) + work.products * m->library_time;
    return steps * (inside - around);
}

/* A scan and its gradient share their time axis, and are placed alike. */
void kiln_place_scans(kiln_compiler *compiler) {
    kiln_terms *terms = compiler->terms;
    kiln_term_list list = kiln_step_terms(compiler->graph);
    double *gains = KILN_NEW(&terms->arena, double, terms->axis_count);
    for (int k = 0; k < list.count; k++)
        if (list.items[k]->op == KILN_OP_SCAN)
            gains[list.items[k]->axis] += stepwise_gain(compiler, list.items[k]);
    for (int axis = 0; axis < terms->axis_count; axis++)
        terms->axes[axis].is_stepwise = gains[axis] > 0;
}
