/* Finding the two operands of a large sum of products, and building their contraction. */
#include "tensor/terms/products.h"

#include "tensor/domain.h"
#include "tensor/graph/cells.h"
#include "tensor/terms/accuracy.h"

#include <math.h>

#define F(op, ...) KILN_APPLY(terms, KILN_OP_##op, __VA_ARGS__)

enum { MOST_FACTORS = 16 };

typedef struct factor {
    kiln_term *term;
    bool is_mask, is_inverted; /* the second: a mask that keeps where it is false */
} factor;

typedef struct factors {
    factor items[MOST_FACTORS];
    int count;
    bool negated;
    kiln_axes sides[2];
    double shortest; /* of the product's three sizes */
} factors;

static bool add(factors *found, factor f) {
    if (found->count == MOST_FACTORS) return false;
    found->items[found->count++] = f;
    return true;
}

static bool add_mask(factors *found, kiln_term *mask, bool inverted) {
    if (mask->op == KILN_OP_AND && !inverted && found->count < MOST_FACTORS / 2 &&
        !kiln_axes_equal(mask->in[0]->axes, mask->in[1]->axes))
        return add_mask(found, mask->in[0], false) && add_mask(found, mask->in[1], false);
    return add(found, (factor){mask, true, inverted});
}

/* Takes x apart for as long as it spans the whole domain. */
static bool collect(factors *found, kiln_term *x, int domain) {
    if (x->axes.count < domain) return add(found, (factor){.term = x});
    switch (x->op) {
    case KILN_OP_NEG: found->negated ^= true; return collect(found, x->in[0], domain);
    case KILN_OP_MUL: return collect(found, x->in[0], domain) && collect(found, x->in[1], domain);
    case KILN_OP_WHERE: {
        bool inverted = kiln_term_is(x->in[1], 0);
        return kiln_term_is(x->in[2 - inverted], 0) && add_mask(found, x->in[0], inverted) &&
               collect(found, x->in[1 + inverted], domain);
    }
    default: return false;
    }
}

/* Every factor and mask must lie within one of the two largest factors. */
static bool choose_sides(factors *found) {
    for (int side = 0; side < 2; side++)
        for (int i = 0; i < found->count; i++) {
            kiln_axes axes = found->items[i].term->axes;
            if (!found->items[i].is_mask && axes.count > found->sides[side].count &&
                (!side || !kiln_axes_within(axes, found->sides[0])))
                found->sides[side] = axes;
        }
    for (int i = 0; i < found->count; i++)
        if (!kiln_axes_within(found->items[i].term->axes, found->sides[0]) &&
            !kiln_axes_within(found->items[i].term->axes, found->sides[1]))
            return false;
    return true;
}

kiln_product_axes kiln_axes_of_product(const kiln_term *product, kiln_axes a, kiln_axes b) {
    kiln_axes kept = kiln_axes_minus(product->axes, product->open), both = kiln_axes_common(a, b);
    return (kiln_product_axes){kiln_axes_common(kept, both), kiln_axes_minus(kept, b),
                               kiln_axes_minus(kept, a), kiln_axes_common(product->over, both)};
}

/* The size of its smallest matrix; 0 if the sum is no product, or has a very short side. */
static double weights_of(const kiln_terms *terms, const kiln_term *sum, factors *found) {
    if (sum->op != KILN_OP_SUM || sum->in[0]->type != sum->type || sum->axes.count < 2 ||
        !collect(found, sum->in[0], sum->in[0]->axes.count) || !choose_sides(found))
        return 0;
    kiln_product_axes sets = kiln_axes_of_product(sum, found->sides[0], found->sides[1]);
    double m = kiln_axes_volume(terms, sets.m), n = kiln_axes_volume(terms, sets.n);
    double k = kiln_axes_volume(terms, sets.k);
    found->shortest = fmin(m, fmin(n, k));
    return found->shortest < KILN_SHORTEST_SIDE ? 0 : m * n * k / fmax(m, fmax(n, k));
}

static bool factorise(const kiln_terms *terms, const kiln_term *sum, factors *found) {
    return weights_of(terms, sum, found) > KILN_FUSED_WEIGHTS;
}

bool kiln_sum_is_product(const kiln_terms *terms, const kiln_term *sum) {
    return factorise(terms, sum, &(factors){0});
}

bool kiln_library_takes(const kiln_machine *machine, const kiln_terms *terms,
                        const kiln_term *sum) {
    factors found = {0};
    double weights = weights_of(terms, sum, &found);
    bool is_thin = !machine->gpu && found.shortest < KILN_WIDE_AXIS;
    return weights > (is_thin ? KILN_CPU_FUSED_WEIGHTS : KILN_FUSED_WEIGHTS);
}

static int side_of(const kiln_terms *terms, const factors *found, kiln_axes axes) {
    bool smaller =
        kiln_axes_volume(terms, found->sides[1]) < kiln_axes_volume(terms, found->sides[0]);
    return kiln_axes_within(axes, found->sides[smaller]) ? smaller : !smaller;
}

static bool any_part(kiln_terms *terms, kiln_term *x,
                     bool (*test)(const kiln_terms *, const kiln_term *)) {
    kiln_term_list parts = kiln_terms_reachable(terms, &x, 1);
    for (int i = 0; i < parts.count; i++)
        if (test(terms, parts.items[i])) return true;
    return false;
}

/* Missing data, or the values of a choice, which may be impossible. */
static bool has_gaps(const kiln_terms *terms, const kiln_term *x) {
    if (x->op == KILN_OP_ARRAY && kiln_type_is_real(x->type))
        return kiln_array_contents(x->node) & KILN_HOLDS_NOT_FINITE;
    return kiln_term_has_choice(terms, x);
}

/* Whether the op can leave the finite numbers, given operands of any ordinary size. */
static bool can_escape(const kiln_terms *terms, const kiln_term *x) {
    if (x->op == KILN_OP_CONSTANT) return !isfinite(x->value);
    return kiln_op_keeps_finite(x->op) ? has_gaps(terms, x) : kiln_type_is_real(x->type);
}

static bool is_exposed(const factors *found, int side) {
    for (int i = 0; i < found->count; i++)
        if (found->items[i].is_mask &&
            !kiln_axes_within(found->items[i].term->axes, found->sides[side]))
            return true;
    return false;
}

/* A mask with axes of the other operand hides only the elements that it hides along all of those.
 * Any other that is not finite reaches the result, so the step is refused. Finding them takes a
 * pass over the mask, which an activation's is spared unless there is a sign of such elements. */
static kiln_term *without_unused(kiln_terms *terms, const factors *found, int side, kiln_term *x) {
    kiln_term *kept = kiln_term_constant(terms, 1, KILN_TYPE_BOOL);
    for (int i = 0; i < found->count; i++) {
        factor f = found->items[i];
        if (f.is_mask) kept = F(AND, kept, f.is_inverted ? F(NOT, f.term) : f.term);
    }
    kiln_extremes *extremes = kiln_extremes_create(terms);
    if (!kept->is_static && !kiln_may_be_infinite(extremes, x) &&
        !kiln_may_be_undefined(extremes, x) && !any_part(terms, x, has_gaps))
        return x;
    kiln_term *zero = kiln_term_constant(terms, 0, x->type);
    kiln_term *uses = kiln_term_sum(terms, kiln_term_cast(terms, kept, x->type),
                                    kiln_axes_minus(kept->axes, found->sides[side]), x->type);
    return F(WHERE, F(EQ, uses, zero), zero, x);
}

/* A masked element of either operand must not carry a NaN or an infinity into the product. */
static kiln_term *operand(kiln_terms *terms, const factors *found, int side, kiln_type type) {
    kiln_term *x = kiln_term_constant(terms, 1, type), *zero = kiln_term_constant(terms, 0, type);
    for (int i = 0; i < found->count; i++)
        if (!found->items[i].is_mask && side_of(terms, found, found->items[i].term->axes) == side)
            x = F(MUL, x, found->items[i].term);
    if (is_exposed(found, side) && any_part(terms, x, can_escape))
        x = without_unused(terms, found, side, x);
    for (int i = 0; i < found->count; i++) {
        factor f = found->items[i];
        if (f.is_mask && kiln_axes_within(f.term->axes, found->sides[side]))
            x = f.is_inverted ? F(WHERE, f.term, zero, x) : F(WHERE, f.term, x, zero);
    }
    return x;
}

static bool exposes_non_finite(kiln_terms *terms, const kiln_term *sum) {
    factors found = {0};
    if (!factorise(terms, sum, &found)) return false;
    for (int i = 0; i < found.count; i++) {
        factor f = found.items[i];
        if (!f.is_mask && is_exposed(&found, side_of(terms, &found, f.term->axes)) &&
            any_part(terms, f.term, can_escape))
            return true;
    }
    return false;
}

kiln_term *kiln_sum_as_contraction(kiln_terms *terms, const kiln_term *sum, bool is_called) {
    if (!is_called && exposes_non_finite(terms, sum)) return NULL;
    factors found = {0};
    factorise(terms, sum, &found);
    kiln_term *in[2];
    for (int side = 0; side < 2; side++) {
        kiln_axes alone =
            kiln_axes_minus(kiln_axes_common(sum->over, found.sides[side]), found.sides[!side]);
        in[side] = operand(terms, &found, side, sum->type);
        if (alone.count) in[side] = kiln_term_sum(terms, in[side], alone, sum->type);
    }
    kiln_axes depth = kiln_axes_of_product(sum, found.sides[0], found.sides[1]).k;
    kiln_term *product = is_called ? kiln_term_contract(terms, in[0], in[1], depth)
                                   : kiln_term_sum(terms, F(MUL, in[0], in[1]), depth, sum->type);
    return found.negated ? F(NEG, product) : product;
}

/* A computed 0, which is not simplified away, hides the product but not those of its gradient. */
static kiln_term *keep_infinite_sums(kiln_terms *terms, kiln_term *x, int depth) {
    if (exposes_non_finite(terms, x)) {
        kiln_term *position = kiln_term_iota(terms, x->over.ids[0]);
        kiln_term *zero = F(POISON, kiln_term_cast(terms, position, x->type));
        return kiln_term_sum(terms, F(ADD, x->in[0], zero), x->over, x->type);
    }
    bool joins = x->op == KILN_OP_ADD || x->op == KILN_OP_SUB || x->op == KILN_OP_MUL ||
                 x->op == KILN_OP_NEG;
    if (!depth || !joins || x->axes.count < 2) return x;
    kiln_term *a = keep_infinite_sums(terms, x->in[0], depth - 1);
    kiln_term *b = x->arity > 1 ? keep_infinite_sums(terms, x->in[1], depth - 1) : NULL;
    return a == x->in[0] && (!b || b == x->in[1]) ? x : KILN_APPLY(terms, x->op, a, b);
}

kiln_term *kiln_keep_infinite_sums(kiln_terms *terms, kiln_term *x) {
    enum { DEEPEST = 8 }; /* the sums of a sum's addends lie near its top */
    return keep_infinite_sums(terms, x, DEEPEST);
}

kiln_term *kiln_term_contract(kiln_terms *terms, kiln_term *a, kiln_term *b, kiln_axes over) {
    kiln_type type = a->type > b->type ? a->type : b->type;
    if (!kiln_axes_within(over, a->axes) || !kiln_axes_within(over, b->axes))
        return kiln_term_sum(terms, F(MUL, a, b), over, type);
    return kiln_term_intern(
        terms, (kiln_term){.op = KILN_OP_CONTRACT,
                           .type = type,
                           .axes = kiln_axes_minus(kiln_axes_union(terms, a->axes, b->axes), over),
                           .over = over,
                           .arity = 2,
                           .in = {kiln_term_cast(terms, a, type), kiln_term_cast(terms, b, type)}});
}
