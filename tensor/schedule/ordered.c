/* Mapping an ordered pass, a scan or a triangular matrix, onto the machine. Its units are the
 * positions of the axes along which nothing is shared. Each unit is worked through in order, by a
 * CPU's lane, a GPU's thread or, if it is large, a GPU's block. */
#include "tensor/terms/ordered.h"
#include "tensor/schedule/plan.h"

#include <math.h>

enum {
    FEWEST_LANED = 4,
    SMALLEST_FOR_LAPACK = 32,
    CPU_SHARED_WORK = 200000,
    MOST_FOR_A_THREAD = 1024, /* elements; local memory is reserved for every resident thread */
    WORTH_A_BLOCK = 64,       /* elements in one array, while threads would be idle */
    MOST_SCRATCH = 1 << 27    /* elements, for all blocks */
};

const kiln_term *kiln_ordered_term(const kiln_pass *pass) {
    const kiln_term *root = pass->roots.items[0];
    return root->op == KILN_OP_HISTORY ? root->in[0] : root;
}

/* The axes across which the term reads an open operand. */
static kiln_axes mixed_axes(kiln_terms *terms, const kiln_term *term) {
    kiln_axes mixed = kiln_axes_minus(term->over, term->axes);
    if (term->op == KILN_OP_SCATTER || (term->op == KILN_OP_GATHER && term->in[0]->open.count)) {
        kiln_indices at = kiln_indices_of(term);
        mixed = kiln_axes_union(terms, mixed, kiln_indices_targets(&at));
    }
    return kiln_axes_union(terms, mixed, kiln_ordered_axes(terms, term));
}

static kiln_axes units_of(kiln_terms *terms, const kiln_term *term) {
    kiln_axes units = term->axes;
    for (int k = 0; term->parts && k < term->parts->count; k++)
        units = kiln_axes_union(terms, units, term->parts->carries[k].carry->axes);
    for (int i = 0; term->parts && i < term->parts->inside.count; i++)
        units = kiln_axes_minus(units, mixed_axes(terms, term->parts->inside.items[i]));
    return kiln_axes_minus(units, kiln_ordered_axes(terms, term));
}

/* Of one unit. */
typedef struct size {
    double work, elements, largest;
} size;

static size size_of(kiln_terms *terms, const kiln_pass *pass) {
    kiln_term *term = (kiln_term *)kiln_ordered_term(pass);
    kiln_term_list list = term->parts ? term->parts->inside : (kiln_term_list){&term, 1};
    size s = {0};
    for (int i = 0; i < list.count; i++) {
        const kiln_term *each = list.items[i];
        kiln_axes domain = kiln_axes_minus(kiln_term_domain(terms, each), pass->units);
        double depth =
            kiln_op_is_triangular(each->op) ? (double)terms->axes[each->dims.axes[0]].size : 1;
        s.work += kiln_ops[each->op].cost * depth * kiln_axes_volume(terms, domain);
        kiln_axes held = kiln_axes_minus(kiln_axes_minus(each->axes, pass->units), each->open);
        s.elements += kiln_axes_volume(terms, held);
        if (each->op != KILN_OP_HISTORY) s.largest = fmax(s.largest, kiln_axes_volume(terms, held));
    }
    return s;
}

static void map_to_gpu(const kiln_plan *plan, kiln_pass *pass, size s) {
    double units = fmax(1, kiln_axes_volume(plan->terms, pass->units));
    double most = 8.0 * plan->target.multiprocessors;
    pass->cooperative =
        s.elements > MOST_FOR_A_THREAD || (s.largest >= WORTH_A_BLOCK && units <= most);
    if (pass->cooperative) most = fmin(most, fmax(1, floor(MOST_SCRATCH / s.elements)));
    pass->blocks = (int)fmin(most, pass->cooperative ? units : ceil(units / KILN_BLOCK));
    pass->one_block = pass->blocks == 1;
}

/* Many right-hand sides go to one call. One alone takes less time than copying its matrix. */
static void choose_lapack(const kiln_plan *plan, kiln_pass *pass, const kiln_term *term) {
    if (plan->target.gpu || !kiln_op_is_triangular(term->op) ||
        plan->terms->axes[term->dims.axes[0]].size < SMALLEST_FOR_LAPACK)
        return;
    kiln_axes matrices = kiln_axes_common(pass->units, term->in[0]->axes);
    pass->by_lapack = term->op == KILN_OP_CHOLESKY || matrices.count < pass->units.count;
    pass->units = matrices;
}

void kiln_map_ordered(kiln_plan *plan, kiln_pass *pass) {
    kiln_terms *terms = plan->terms;
    pass->generated = true;
    pass->units = units_of(terms, kiln_ordered_term(pass));
    choose_lapack(plan, pass, kiln_ordered_term(pass));
    pass->row = kiln_axes_longest(terms, pass->units);
    size s = size_of(terms, pass);
    if (plan->target.gpu) return map_to_gpu(plan, pass, s);
    if (pass->once || pass->by_lapack || pass->row == KILN_NO_AXIS ||
        terms->axes[pass->row].nominal < FEWEST_LANED)
        return;
    pass->lanes = pass->rows_at_once = plan->target.lanes;
    if (s.work * kiln_axes_volume(terms, pass->units) >= CPU_SHARED_WORK)
        pass->blocks = plan->target.threads;
}
