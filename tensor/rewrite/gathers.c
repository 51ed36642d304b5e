/* Gathers that compute their elements in place of fetching them: gather(f(x)) is f(gather(x)). A
 * minibatch then draws only the rows that it names, and a chain of gathers becomes one. */
#include "tensor/rewrite/rewrite.h"
#include "tensor/terms/affine.h"

enum { LARGEST_MOVED = 96 }; /* terms */

/* The part of a gather's source that the indices reach, operands first. */
typedef struct cone {
    kiln_indices at;
    kiln_axes targets;
    kiln_replacement known;
    kiln_replacement terms[LARGEST_MOVED];
    int count;
} cone;

static int find(const cone *c, const kiln_term *x) {
    for (int i = 0; i < c->count; i++)
        if (c->terms[i].from == x) return i;
    return -1;
}

static bool grow(cone *c, kiln_term *x, int depth) {
    if (!kiln_axes_common(x->axes, c->targets).count || find(c, x) >= 0) return true;
    if (depth == LARGEST_MOVED) return false;
    for (int i = x->op == KILN_OP_GATHER;
         x != c->known.from && kiln_term_is_local(x) && i < x->arity; i++)
        if (!grow(c, x->in[i], depth + 1)) return false;
    if (c->count == LARGEST_MOVED) return false;
    c->terms[c->count++].from = x;
    return true;
}

static kiln_term *moved(kiln_terms *terms, cone *c, const char *origin) {
    for (int k = 0; k < c->count; k++) {
        kiln_term *x = c->terms[k].from, *in[1 + KILN_MAX_AXES] = {0};
        for (int i = 0; i < x->arity; i++) {
            int at = x->op == KILN_OP_GATHER && !i ? -1 : find(c, x->in[i]);
            in[i] = at < 0 ? x->in[i] : c->terms[at].to;
        }
        c->terms[k].to = x == c->known.from      ? c->known.to
                         : kiln_term_is_local(x) ? kiln_term_rebuild(terms, x, in)
                                                 : kiln_term_gather(terms, x, c->at, origin);
    }
    return c->terms[c->count - 1].to;
}

/* The instructions for one element, given those of fetching data, and anything else. */
static double cost_of(const cone *c, double of_data, double of_other) {
    double cost = 0;
    for (int k = 0; k < c->count; k++) {
        const kiln_term *x = c->terms[k].from;
        if (x->op == KILN_OP_IOTA || x == c->known.from) continue;
        if (x->op == KILN_OP_GATHER || (x->is_static && !kiln_term_is_local(x)))
            cost += of_data;
        else
            cost += kiln_term_is_local(x) ? kiln_ops[x->op].cost : of_other;
    }
    return cost;
}

static bool find_cone(cone *c, kiln_term *x, kiln_indices at, kiln_replacement known) {
    *c = (cone){.at = at, .targets = kiln_indices_targets(&at), .known = known};
    return kiln_term_is_local(x) && !x->open.count && grow(c, x, 0) && c->count;
}

/* Data is permuted once, when it is bound, and is then read in order. */
kiln_term *kiln_permuted(kiln_compiler *compiler, kiln_term *x, kiln_indices at,
                         kiln_replacement known) {
    const kiln_machine *machine = &compiler->machine;
    double in_order = kiln_bytes_as_instructions(machine, kiln_type_bytes(x->type));
    double at_random = kiln_bytes_as_instructions(machine, 2 * machine->sector_bytes);
    cone c;
    if (find_cone(&c, x, at, known) && cost_of(&c, in_order, at_random) < at_random + 2 * in_order)
        return moved(compiler->terms, &c, "kiln_take");
    return kiln_term_gather(compiler->terms, x, at, "kiln_take");
}

/* Whether every row of every plate takes the same elements, at every step. */
static bool is_pattern(const kiln_terms *terms, const kiln_indices *at) {
    kiln_axes targets = kiln_indices_targets(at);
    bool all = true;
    for (int i = 0; i < targets.count; i++) {
        const kiln_term *index = at->at[kiln_axes_find(at->axes, targets.ids[i])];
        all &= index->is_static;
        for (int j = 0; j < index->axes.count; j++)
            all &= terms->axes[index->axes.ids[j]].label < 0;
    }
    return all;
}

static kiln_term *recompute_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    const kiln_users *r = context;
    if (old->op != KILN_OP_GATHER || old->open.count) return NULL;
    bool shared = r->counts[old->in[0]->id] > 1;
    kiln_indices at = kiln_indices_with(old, in);
    /* A view costs nothing, and shows which of its axes are contiguous. */
    bool of_view = in[0]->op == KILN_OP_GATHER && kiln_gather_is_affine(terms, in[0]) &&
                   is_pattern(terms, &at) && !kiln_gather_is_affine(terms, old);
    cone c;
    if (of_view || (shared && kiln_gather_is_affine(terms, old)) ||
        !find_cone(&c, in[0], at, (kiln_replacement){0}))
        return NULL;
    double gather = r->machine->gather_instructions;
    double storing = kiln_bytes_as_instructions(r->machine, 2 * kiln_type_bytes(old->type)) +
                     (shared ? 0 : cost_of(&c, 1, 1));
    double wanted = kiln_axes_volume(terms, old->axes), all = kiln_axes_volume(terms, in[0]->axes);
    bool cheaper = wanted * cost_of(&c, gather, gather) < all * storing + wanted * gather;
    return cheaper ? moved(terms, &c, old->origin) : NULL;
}

/* A sum of fetched elements, such as the gradient of windows, is taken in the shape that is wanted.
 */
static kiln_term *sum_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    const kiln_users *r = context;
    if (old->op != KILN_OP_GATHER || old->open.count || in[0]->op != KILN_OP_SUM ||
        r->counts[old->in[0]->id] > 1 || kiln_gather_is_affine(terms, old))
        return NULL;
    const kiln_term *sum = in[0];
    kiln_term *x = sum->in[0];
    kiln_indices at = kiln_indices_with(old, in);
    cone c;
    if ((x->op == KILN_OP_WHERE ? x->in[1] : x)->op != KILN_OP_GATHER ||
        kiln_axes_common(sum->over, old->axes).count || !is_pattern(terms, &at) ||
        kiln_axes_volume(terms, old->axes) > kiln_axes_volume(terms, sum->axes) ||
        !find_cone(&c, x, at, (kiln_replacement){0}))
        return NULL;
    return kiln_term_sum(terms, moved(terms, &c, old->origin), sum->over, sum->type);
}

void kiln_recompute_gathers(kiln_compiler *compiler) {
    kiln_rewrite_by_users(compiler, recompute_rule);
    kiln_rewrite_by_users(compiler, sum_rule);
}
