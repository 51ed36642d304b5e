/* Epilogues: elementwise work on a product's results, which its kernel does before it stores them.
 * That saves a launch, or leaves in it only sums and other work, for which the next product need
 * not wait. */
#include "tensor/schedule/plan.h"

#include <math.h>

/* Few threads share a tile, so its instructions take longer than a pass's. All are written out. */
enum { EPILOGUE_SLOWNESS = 2, MOST_INSTRUCTIONS = 64, MOST_STORES = 3 };

typedef struct finder {
    kiln_plan *plan;
    kiln_terms *terms;
    const kiln_term *product;
    bool *is_late; /* by a buffer's number: the product would have to wait for it */
} finder;

static int number_of(const kiln_term *term) { return kiln_base_of(term->buffer)->number; }

/* Only what the product waits for already is there in time. Within a scan, that is all before it.
 */
static void find_late_buffers(finder *f, int product_pass) {
    int count = f->plan->compiler.buffer_count;
    bool *is_needed = KILN_NEW(&f->terms->arena, bool, count);
    f->is_late = KILN_NEW(&f->terms->arena, bool, count);
    for (int p = f->plan->pass_count; p-- > 0;) {
        const kiln_pass *pass = f->plan->passes[p];
        kiln_term_list stores = kiln_pass_stores(pass);
        bool is_awaited = p < product_pass && f->product->open.count;
        for (int i = 0; p < product_pass && i < stores.count; i++)
            is_awaited |= is_needed[number_of(stores.items[i])];
        for (int i = 0; !is_awaited && !pass->body.once && i < stores.count; i++)
            f->is_late[number_of(stores.items[i])] = true;
        for (int i = 0; (is_awaited || p == product_pass) && i < pass->body.reads.count; i++)
            is_needed[number_of(pass->body.reads.items[i])] |= pass->body.reads.items[i]->arity > 0;
    }
}

static bool can_load(const finder *f, kiln_term *term) {
    if (term == f->product || term->op == KILN_OP_CONSTANT || term->op == KILN_OP_IOTA) return true;
    return term->buffer && (!kiln_behind_views(term)->arity || !f->is_late[number_of(term)]);
}

static bool is_local(const finder *f, const kiln_term *term) {
    if (term->op == KILN_OP_GATHER) return term->in[0]->buffer && term->in[0] != f->product;
    return kiln_op_is_elementwise(term->op) && !kiln_op_is_draw(term->op);
}

/* It lies as the product does, at each step if it is a scan's history. */
static bool can_store(const finder *f, const kiln_term *term) {
    const kiln_layout *own = &term->buffer->layout, *wanted = &f->product->buffer->layout;
    bool fits = term->type == f->product->type && (!term->buffer->half || term->buffer->by_turn) &&
                kiln_axes_equal(kiln_axes_minus(own->axes, f->product->open), wanted->axes);
    for (int i = 0; fits && i < own->axes.count; i++)
        fits = kiln_axes_has(wanted->axes, own->axes.ids[i])
                   ? own->strides[i] == kiln_layout_stride(wanted, own->axes.ids[i])
                   : own->strides[i] >= wanted->count &&
                         own->strides[i] % kiln_pack_size(f->terms) == 0;
    return fits;
}

/* Parts the body's stores into those that follow from the product element by element, and the
 * rest. A scan's step has no work beside it, so there any that fits may move. Returns whether all
 * of the rest that need the product are reduced from it. */
static bool part_stores(const finder *f, const kiln_body *body, kiln_term_list *moved,
                        kiln_term_list *rest) {
    bool *fits = KILN_NEW(&f->terms->arena, bool, body->terms.count);
    bool *follows = KILN_NEW(&f->terms->arena, bool, body->terms.count);
    for (int i = 0; i < body->terms.count; i++) {
        kiln_term *term = body->terms.items[i];
        fits[i] = is_local(f, term) && kiln_axes_within(term->axes, f->product->axes);
        for (int j = 0; j < term->arity; j++) {
            int at = kiln_body_find(body, term->in[j]);
            fits[i] &= at < 0 ? can_load(f, term->in[j]) : fits[at];
            follows[i] |= at < 0 ? kiln_behind_views(term->in[j]) == f->product : follows[at];
        }
        if (!kiln_term_list_has(body->stores, term)) continue;
        bool moves = fits[i] && (follows[i] || f->product->open.count) && can_store(f, term);
        if (!moves && follows[i] && kiln_axes_within(f->product->axes, term->axes)) return false;
        kiln_term_list_add(f->terms, moves ? moved : rest, term);
    }
    return true;
}

/* What it adds to the product's time. Its first store takes the place of the product's. */
static double time_of(const finder *f, const kiln_body *epilogue) {
    const kiln_machine *m = &f->plan->compiler.machine;
    double instructions = 0, results = kiln_axes_volume(f->terms, f->product->buffer->layout.axes);
    double moved = results * (epilogue->stores.count - 1);
    for (int i = 0; i < epilogue->terms.count; i++)
        instructions += kiln_ops[epilogue->terms.items[i]->op].cost;
    for (int i = 0; i < epilogue->reads.count; i++)
        moved += fmin(results, kiln_axes_volume(f->terms, epilogue->reads.items[i]->axes));
    if (instructions > MOST_INSTRUCTIONS || epilogue->stores.count > MOST_STORES) return INFINITY;
    return (EPILOGUE_SLOWNESS * instructions * results / m->instruction_rate +
            sizeof(float) * moved / m->memory_rate) /
           m->cores;
}

/* Moves what it can of the reader's work to the product's pass, if that pays; returns whether it
 * did. Outside a scan the launch of the rest is not counted, since it goes on beside what follows.
 */
static bool move_work(const finder *f, kiln_pass *pass, int reader_pass) {
    kiln_compiler *compiler = &f->plan->compiler;
    kiln_pass *reader = f->plan->passes[reader_pass];
    kiln_term_list moved = {0}, left = {0};
    if (!part_stores(f, &reader->body, &moved, &left) || !moved.count) return false;
    kiln_body epilogue =
        kiln_part_of_body(f->terms, &reader->body, moved, (kiln_term_list){0}, f->product);
    kiln_body rest = kiln_part_of_body(f->terms, &reader->body, left, moved, NULL);
    if (kiln_term_list_has(rest.reads, f->product) ||
        kiln_only_reader(f->plan, f->product) != reader_pass)
        kiln_term_list_add(f->terms, &epilogue.stores, pass->body.stores.items[0]);
    kiln_spread spread;
    double time = time_of(f, &epilogue);
    if (left.count)
        time += kiln_choose_spread(compiler, &rest, &spread) -
                (pass->scan ? 0 : compiler->machine.launch_time);
    if (time >= reader->kernel->time) return false;
    pass->epilogue = epilogue;
    pass->body.condition = reader->body.condition;
    for (int i = 0; i < epilogue.reads.count; i++)
        kiln_term_list_add(f->terms, &pass->body.reads, epilogue.reads.items[i]);
    reader->body = rest;
    if (left.count)
        reader->kernel = kiln_build_kernel(compiler, &reader->body, spread);
    else
        kiln_remove_pass(f->plan, reader_pass);
    return true;
}

void kiln_add_epilogues(kiln_plan *plan) {
    for (int p = 0; p < plan->pass_count; p++) {
        kiln_pass *pass = plan->passes[p];
        if (pass->tiling.method == KILN_BY_LIBRARY || pass->body.once) continue;
        finder f = {plan, plan->compiler.terms, .product = pass->body.stores.items[0]};
        if (pass->tiling.slices > 1 && kiln_product_of(f.terms, f.product).c.count > 1) continue;
        find_late_buffers(&f, p);
        for (int r = p + 1; r < plan->pass_count; r++)
            if (kiln_term_list_has(plan->passes[r]->body.reads, f.product) &&
                kiln_can_part_pass(plan->passes[r], pass->scan) && move_work(&f, pass, r))
                break;
    }
}
