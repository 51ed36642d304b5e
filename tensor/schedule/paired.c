/* Finding a pass that lies between a product and those of its gradients, and making them one. */
#include "tensor/schedule/paired.h"

enum {
    DEEPEST = 64, /* of a gradient that fits in registers */
    MOST_ROWS = 1 << 30,
    FEWEST_TILES = 3,   /* for each multiprocessor */
    TILE_PADDING = 8,   /* after each row, against conflicts of banks */
    BLOCK_EXTRA = 1024, /* bytes of shared memory, which the driver takes */
    DEPTH_AT_ONCE = 8
};

typedef struct candidate {
    kiln_pairing pair;
    int first, between, gradients[2]; /* passes; the last: by rows and by columns, or -1 */
} candidate;

static const kiln_term *product_of(const kiln_pass *pass) {
    bool plain = pass->kind == KILN_PASS_PRODUCT && !pass->scan && !pass->body.once;
    return plain && pass->body.stores.items[0]->type == KILN_TYPE_F32 ? pass->body.stores.items[0]
                                                                      : NULL;
}

static bool is_shallow(const kiln_terms *terms, const kiln_term *product) {
    if (product->op != KILN_OP_CONTRACT || product->axes.count != 2 || product->over.count != 1 ||
        product->in[0]->axes.count != 2 || product->in[1]->axes.count != 2 ||
        kiln_axes_common(product->in[0]->axes, product->in[1]->axes).count != 1)
        return false;
    const kiln_axis *depth = &terms->axes[product->over.ids[0]];
    return depth->size <= DEEPEST && !depth->sharded;
}

/* The shorter axis, unless that too needs several tiles and the pass's data lies the other way. */
static int columns_of(const kiln_terms *terms, const kiln_body *body, const kiln_term *product) {
    int longer = kiln_axes_longest(terms, product->axes),
        shorter = kiln_axes_without(product->axes, longer).ids[0];
    for (int i = 0; terms->axes[shorter].nominal > 8 * KILN_TILE_ROWS && i < body->reads.count;
         i++) {
        const kiln_term *read = body->reads.items[i];
        if (read != product && kiln_axes_equal(read->axes, product->axes))
            return kiln_is_contiguous(read->buffer, longer) ? longer : shorter;
    }
    return shorter;
}

bool kiln_spread_after(kiln_compiler *compiler, const kiln_term *product, const kiln_body *body,
                       kiln_spread *spread) {
    const kiln_terms *terms = compiler->terms;
    if (compiler->machine.split_product_rate == 0 || !is_shallow(terms, product)) return false;
    int columns = columns_of(terms, body, product),
        rows = kiln_axes_without(product->axes, columns).ids[0];
    int64_t tiles = kiln_divide_up(terms->axes[rows].nominal, KILN_TILE_ROWS) *
                    kiln_divide_up(terms->axes[columns].nominal, 2 * KILN_TILE_ROWS);
    return tiles >= (int64_t)FEWEST_TILES * compiler->machine.cores &&
           terms->axes[rows].nominal <= MOST_ROWS &&
           kiln_spread_over_tiles(compiler, body, rows, columns, spread);
}

static kiln_pairing orient(const kiln_term *product, kiln_spread spread) {
    int rows = spread.rows.axes[0], x = !kiln_axes_has(product->in[0]->axes, rows);
    return (kiln_pairing){product->in[x],
                          product->in[!x],
                          product,
                          .rows = rows,
                          .depth = product->over.ids[0],
                          .columns = spread.laned.ids[0]};
}

static bool is_gradient(const kiln_term *product, const kiln_term *adjoint, const kiln_term *of,
                        const kiln_term *other) {
    return product && kiln_axes_equal(product->axes, of->axes) &&
           ((product->in[0] == adjoint && product->in[1] == other) ||
            (product->in[1] == adjoint && product->in[0] == other));
}

/* Whether the gradients' products, and nothing else, need the term. */
static bool find_gradients(const kiln_plan *plan, const kiln_term *adjoint, candidate *c) {
    c->gradients[0] = c->gradients[1] = -1;
    c->pair.adjoint = adjoint;
    for (int p = c->between + 1; p < plan->pass_count; p++) {
        if (!kiln_term_list_has(plan->passes[p]->body.reads, adjoint)) continue;
        const kiln_term *product = product_of(plan->passes[p]);
        bool by_columns = is_gradient(product, adjoint, c->pair.w, c->pair.x);
        if (c->gradients[by_columns] >= 0 ||
            (!by_columns && !is_gradient(product, adjoint, c->pair.x, c->pair.w)))
            return false;
        c->gradients[by_columns] = p;
    }
    return (c->gradients[0] >= 0 || c->gradients[1] >= 0) &&
           !kiln_term_list_has(plan->compiler.graph->roots, adjoint);
}

/* Points the product's load and the adjoint's store at the tile, if each lane overwrites only what
 * it has loaded and used. */
static bool use_tile(kiln_terms *terms, kiln_kernel *k, kiln_pairing *pair) {
    kiln_term *adjoint = terms->all[pair->adjoint->id];
    if (!kiln_term_list_has(kiln_terms_reachable(terms, &adjoint, 1), pair->product)) return false;
    kiln_statement *load = NULL, *store = NULL;
    for (int i = 0; i < k->statement_count; i++) {
        kiln_statement *s = k->statements[i];
        if (s->kind == KILN_STORE && s->buffer == pair->adjoint->buffer) store = s;
        for (int j = 0; j < s->in_count; j++) {
            kiln_statement *in = s->in[j];
            if (!in->buffer || kiln_base_of(in->buffer) != pair->product->buffer) continue;
            if (in->term != pair->product || in->is_inlined || (load && load != in)) return false;
            load = in;
        }
    }
    if (!load || !store || load->loops != store->loops || load->number > store->number)
        return false;
    kiln_layout *layout = &pair->tile.layout;
    *layout = (kiln_layout){.type = KILN_TYPE_F32, .axes = pair->product->axes};
    layout->strides[kiln_axes_find(layout->axes, pair->columns)] = 1;
    layout->strides[kiln_axes_find(layout->axes, pair->rows)] = k->spread.tile_width + TILE_PADDING;
    layout->count = (int64_t)KILN_TILE_ROWS * (k->spread.tile_width + TILE_PADDING);
    pair->tile.region = KILN_TILE;
    load->buffer = store->buffer = &pair->tile;
    return true;
}

/* Beside the tile, shared memory holds its rows of x, and for their gradient its columns of w.
 * Returns whether the pass has enough registers and threads left. */
static bool fit(const kiln_compiler *compiler, const kiln_kernel *k, const candidate *c,
                kiln_pairing *pair) {
    int64_t deep = kiln_round_up(compiler->terms->axes[pair->depth].size, DEPTH_AT_ONCE);
    int64_t operands = deep * (KILN_TILE_ROWS + (c->gradients[0] < 0 ? 0 : k->spread.tile_width));
    pair->shared_bytes =
        (int)(kiln_buffer_bytes(&pair->tile) + operands * 4 * kiln_tf32_parts(&compiler->machine));
    int by_threads = KILN_BUSY_THREADS / k->threads;
    int by_bytes = KILN_HOPPER_SHARED / (pair->shared_bytes + (int)k->shared_bytes + BLOCK_EXTRA);
    pair->resident = by_threads < by_bytes ? by_threads : by_bytes;
    return !k->local_bytes && !k->has_empty_rows && !k->scratch_bytes &&
           k->registers + (c->gradients[1] < 0 ? 0 : deep / 2) <= KILN_AMPLE_REGISTERS &&
           2 * pair->resident * k->threads > KILN_BUSY_THREADS;
}

/* Each block leaves a copy of the gradient by columns, and each tile one of that by rows. */
static kiln_split_sum *add_gradient(kiln_plan *plan, kiln_kernel *k, int place, bool by_columns) {
    if (place < 0) return NULL;
    kiln_terms *terms = plan->compiler.terms;
    kiln_split_sum *sum = KILN_NEW(&terms->arena, kiln_split_sum, 1);
    *sum = (kiln_split_sum){.term = plan->passes[place]->body.stores.items[0],
                            .accumulator = by_columns ? k->walk : NULL,
                            .type = KILN_TYPE_F32,
                            .copies = by_columns ? 1 : k->spread.tiles,
                            .kernel = k};
    if (by_columns || sum->copies > 1)
        sum->partials = kiln_add_buffer(&plan->compiler, sum->type, kiln_partial_count(sum));
    KILN_PUSH(&terms->arena, k->sums, k->sum_count, sum);
    return sum;
}

static void add_all(kiln_terms *terms, kiln_term_list *list, kiln_term_list more) {
    for (int i = 0; i < more.count; i++)
        if (!kiln_term_list_has(*list, more.items[i]))
            kiln_term_list_add(terms, list, more.items[i]);
}

static void join(kiln_plan *plan, const candidate *c, kiln_spread spread) {
    kiln_terms *terms = plan->compiler.terms;
    kiln_pass *pass = plan->passes[c->between];
    kiln_kernel *k = kiln_build_kernel(&plan->compiler, &pass->body, spread);
    kiln_pairing *pair = KILN_NEW(&terms->arena, kiln_pairing, 1);
    *pair = c->pair;
    if (!use_tile(terms, k, pair) || !fit(&plan->compiler, k, c, pair)) return;
    pair->by_rows = add_gradient(plan, k, c->gradients[0], false);
    pair->by_columns = add_gradient(plan, k, c->gradients[1], true);
    pass->kernel = k;
    pass->pairing = pair;
    pass->body.reads = kiln_term_list_without(terms, pass->body.reads, pair->product);
    pass->body.stores = kiln_term_list_without(terms, pass->body.stores, pair->adjoint);
    add_all(terms, &pass->body.reads, plan->passes[c->first]->body.reads);
    for (int p = plan->pass_count; p-- > c->between;) {
        if (p != c->gradients[0] && p != c->gradients[1]) continue;
        add_all(terms, &pass->body.stores, plan->passes[p]->body.stores);
        kiln_remove_pass(plan, p);
    }
    kiln_remove_pass(plan, c->first);
}

void kiln_pair_products(kiln_plan *plan) {
    for (int first = plan->pass_count; first-- > 0;) {
        const kiln_term *product = product_of(plan->passes[first]);
        int between = product ? kiln_only_reader(plan, product) : -1;
        const kiln_pass *pass = between < 0 ? NULL : plan->passes[between];
        kiln_spread spread;
        if (!pass || !pass->kernel || pass->pairing || pass->scan || pass->puts ||
            pass->body.condition.test ||
            !kiln_spread_after(&plan->compiler, product, &pass->body, &spread))
            continue;
        candidate c = {orient(product, spread), first, between, {-1, -1}};
        bool found = false;
        for (int i = 0; !found && i < pass->body.stores.count; i++)
            found = kiln_axes_equal(pass->body.stores.items[i]->axes, product->axes) &&
                    find_gradients(plan, pass->body.stores.items[i], &c);
        if (found) join(plan, &c, spread);
    }
}
