/* Finding a pass that lies between two products of one matrix, and making the three one. */
#include "tensor/schedule/paired.h"

/* A deeper matrix would not fit in registers. */
enum { DEEPEST = 64, WIDEST = 1024, MOST_ROWS = 1 << 30 };
enum { WARPS = 4, WARP_COLUMNS = 16 };

static const kiln_term *product_of(const kiln_pass *pass) {
    bool plain = pass->kind == KILN_PASS_PRODUCT && !pass->scan && !pass->body.once;
    return plain && pass->body.stores.items[0]->type == KILN_TYPE_F32 ? pass->body.stores.items[0]
                                                                      : NULL;
}

/* Whether it is a product of a tall, constant matrix whose rows load as packs. */
static bool begins_pair(const kiln_terms *terms, const kiln_term *product, kiln_pairing *pair) {
    int side = !product->in[0]->is_static;
    const kiln_term *matrix = product->in[side], *weights = product->in[!side];
    kiln_axes rows = kiln_axes_minus(matrix->axes, weights->axes),
              columns = kiln_axes_minus(weights->axes, matrix->axes);
    if (!matrix->is_static || matrix->axes.count != 2 || weights->axes.count != 2 ||
        rows.count != 1 || product->over.count != 1)
        return false;
    *pair = (kiln_pairing){matrix,
                           weights,
                           product,
                           .rows = rows.ids[0],
                           .depth = product->over.ids[0],
                           .columns = columns.ids[0]};
    const kiln_axis *depth = &terms->axes[pair->depth], *across = &terms->axes[pair->columns];
    int64_t stride = kiln_layout_stride(&matrix->buffer->layout, pair->rows);
    return terms->axes[pair->rows].nominal >= KILN_TALL_ROWS &&
           terms->axes[pair->rows].nominal <= MOST_ROWS && depth->size <= DEEPEST &&
           across->size <= WIDEST && !depth->sharded && !across->sharded &&
           kiln_is_contiguous(matrix->buffer, pair->depth) &&
           (stride | matrix->buffer->start) % kiln_pack_size(terms) == 0;
}

/* Whether each element can be worked on alone: from what can be loaded there, to the second
 * product's operand and sums over the rows. Sets that operand. */
static bool can_lie_between(kiln_terms *terms, const kiln_pass *pass, kiln_pairing *pair) {
    const kiln_body *body = &pass->body;
    if (!pass->kernel || pass->scan || pass->puts || body->condition.test) return false;
    for (int i = 0; i < body->terms.count; i++) {
        const kiln_term *term = body->terms.items[i];
        kiln_axes domain = kiln_term_domain(terms, term);
        bool whole = kiln_axes_equal(domain, pair->first->axes);
        if (term->op == KILN_OP_SUM) {
            if (!whole || !kiln_axes_has(term->over, pair->rows) ||
                !kiln_term_list_has(body->stores, term))
                return false;
        } else if (!kiln_op_is_elementwise(term->op) || kiln_op_is_draw(term->op) ||
                   term->op == KILN_OP_NEXT || !kiln_axes_within(domain, pair->first->axes)) {
            return false;
        } else if (kiln_term_list_has(body->stores, term)) {
            if (pair->middle || !whole) return false;
            pair->middle = term;
        }
        for (int j = 0; j < term->arity; j++) {
            const kiln_term *in = term->in[j];
            if (kiln_term_is_view(in) ? in->buffer->base == pair->first->buffer
                : in->arity           ? in->op == KILN_OP_SUM && kiln_term_list_has(body->terms, in)
                                      : !in->buffer && in->op != KILN_OP_CONSTANT)
                return false;
        }
    }
    return pair->middle != NULL;
}

static bool ends_pair(const kiln_term *product, const kiln_pairing *pair) {
    return product && kiln_axes_equal(product->axes, pair->weights->axes) &&
           ((product->in[0] == pair->matrix && product->in[1] == pair->middle) ||
            (product->in[1] == pair->matrix && product->in[0] == pair->middle));
}

/* Every team leaves a copy, and of a sum over the columns too, one for each column. */
static void add_sum(kiln_compiler *compiler, const kiln_pairing *pair, kiln_kernel *k,
                    const kiln_term *term) {
    kiln_terms *terms = compiler->terms;
    kiln_split_sum *sum = KILN_NEW(&terms->arena, kiln_split_sum, 1);
    int64_t each = kiln_axes_has(term->axes, pair->columns) ? 1 : terms->axes[pair->columns].size;
    *sum = (kiln_split_sum){.term = term,
                            .accumulator = KILN_NEW(&terms->arena, kiln_statement, 1),
                            .type = term->op == KILN_OP_SUM ? KILN_TYPE_F64 : term->type,
                            .copies = pair->teams * (int)each,
                            .kernel = k};
    sum->partials = kiln_add_buffer(compiler, sum->type, kiln_partial_count(sum));
    KILN_PUSH(&terms->arena, k->sums, k->sum_count, sum);
}

static void join(kiln_compiler *compiler, kiln_pairing pair, const kiln_pass *first,
                 kiln_pass *pass, const kiln_pass *second) {
    kiln_terms *terms = compiler->terms;
    int64_t warps = kiln_divide_up(terms->axes[pair.columns].size, WARP_COLUMNS);
    int tiles = (int)kiln_divide_up(warps, WARPS);
    pair.teams = warps > WARPS / 2 ? 1 : WARPS / (int)warps;
    kiln_kernel *k = KILN_NEW(&terms->arena, kiln_kernel, 1);
    *k = (kiln_kernel){
        .spread = {.tiled = KILN_NO_AXIS, .tiles = tiles, .lanes = KILN_WARP, .rows_at_once = 1},
        .on_gpu = true,
        .threads = WARPS * KILN_WARP,
        .blocks = (int)kiln_divide_up((int64_t)KILN_PAIRED_BLOCKS * compiler->machine.cores, tiles),
        .time = pass->kernel->time};
    kiln_body body = {.terms = pass->body.terms};
    kiln_term_list_add(terms, &body.stores, second->body.stores.items[0]);
    for (int i = 0; i < pass->body.stores.count; i++)
        if (pass->body.stores.items[i] != pair.middle)
            kiln_term_list_add(terms, &body.stores, pass->body.stores.items[i]);
    for (int i = 0; i < body.stores.count; i++) add_sum(compiler, &pair, k, body.stores.items[i]);
    for (int i = 0; i < first->body.reads.count; i++)
        kiln_term_list_add(terms, &body.reads, first->body.reads.items[i]);
    for (int i = 0; i < pass->body.reads.count; i++)
        if (pass->body.reads.items[i] != pair.first)
            kiln_term_list_add(terms, &body.reads, pass->body.reads.items[i]);
    pass->body = k->body = body;
    pass->kernel = k;
    pass->pairing = KILN_NEW(&terms->arena, kiln_pairing, 1);
    *pass->pairing = pair;
}

void kiln_pair_products(kiln_plan *plan) {
    kiln_terms *terms = plan->compiler.terms;
    for (int first = plan->pass_count; first-- > 0;) {
        const kiln_term *product = product_of(plan->passes[first]);
        kiln_pairing pair;
        if (!product || !begins_pair(terms, product, &pair)) continue;
        int between = kiln_only_reader(plan, product);
        if (between < 0 || !can_lie_between(terms, plan->passes[between], &pair)) continue;
        int second = kiln_only_reader(plan, pair.middle);
        if (second < 0 || !ends_pair(product_of(plan->passes[second]), &pair)) continue;
        join(&plan->compiler, pair, plan->passes[first], plan->passes[between],
             plan->passes[second]);
        kiln_remove_pass(plan, second);
        kiln_remove_pass(plan, first);
    }
}
