/* Logarithms of probabilities. A link or a distribution function rounds to 1 at a few standard
 * deviations and to 0 at a dozen, so the logarithm is taken of its formula and not of its value:
 * through complements, products, differences and indexing. */
#include "tensor/terms/accuracy.h"

#include <math.h>

#define F(op, ...) KILN_APPLY(w->terms, KILN_OP_##op, __VA_ARGS__)
#define K(value) kiln_term_constant(w->terms, value, x->type)

/* Operands are shared, so a walk through them as a tree needs a limit. */
enum { MOST_VISITS = 2000, DEEPEST = 48 };

typedef struct walk {
    kiln_terms *terms;
    int visits;
    bool in_complement; /* whose sums are accurate already */
    bool in_sum;        /* where a gain costs another pass */
} walk;

static bool goes_on(walk *w, const kiln_term *x, int depth) {
    return kiln_type_is_real(x->type) && depth < DEEPEST && w->visits++ < MOST_VISITS;
}

static bool is(const kiln_term *x, kiln_op op) { return x->op == op; }

/* ---- Terms that only move the elements of one operand ---- */

static kiln_term *moved_operand(const kiln_term *x) {
    if (is(x, KILN_OP_GATHER) || is(x, KILN_OP_CAST)) return x->in[0];
    return kiln_term_picked_at(x) ? x->in[0]->in[1] : NULL;
}

/* x with `operand` in place of that one. A position that is out of range picks `otherwise`. */
static kiln_term *moved(walk *w, const kiln_term *x, kiln_term *operand, double otherwise) {
    if (is(x, KILN_OP_CAST)) return kiln_term_cast(w->terms, operand, x->type);
    if (is(x, KILN_OP_GATHER))
        return kiln_term_gather(w->terms, operand, kiln_indices_of(x), x->origin);
    kiln_term *at = kiln_term_picked_at(x), *picked = operand;
    if (kiln_axes_common(operand->axes, x->over).count)
        picked =
            kiln_term_sum(w->terms, F(WHERE, x->in[0]->in[0], operand, K(0)), x->over, x->type);
    kiln_term *inside = F(AND, F(LE, kiln_term_constant(w->terms, 0, at->type), at),
                          F(LT, at, kiln_term_size(w->terms, x->over.ids[0], at->type)));
    return F(WHERE, inside, picked, K(otherwise));
}

/* ---- Complements ---- */

/* x = top - rest, where the rest is accurate however near x is to the top. */
typedef struct reflection {
    kiln_term *top, *rest; /* NULL if x has no such form */
} reflection;

static reflection reflect(walk *w, kiln_term *x, int depth);

/* 1 - x, or NULL if subtracting is as good. */
static kiln_term *complement(walk *w, kiln_term *x, int depth) {
    reflection r = reflect(w, x, depth);
    if (!r.top) return NULL;
    if (is(r.top, KILN_OP_CONSTANT) && fabs(r.top->value - 1) < 1e-15) return r.rest;
    kiln_term *gap = complement(w, r.top, depth + 1);
    if (!gap) gap = F(SUB, K(1), r.top);
    kiln_term *is_share = F(AND, F(LE, K(0), gap), F(LE, gap, K(1))); /* else the sum cancels */
    return F(WHERE, is_share, F(ADD, gap, r.rest), F(SUB, K(1), x));
}

static bool is_one_less(const kiln_term *x, const kiln_term *other) {
    return is(x, KILN_OP_SUB) && kiln_term_is(x->in[0], 1) && (!other || x->in[1] == other);
}

/* The factor that varies more is the probability, and the other its weight. */
static reflection reflect_product(walk *w, kiln_term *x, int depth) {
    int later = x->in[1]->axes.count >= x->in[0]->axes.count && !is_one_less(x->in[1], NULL);
    for (int turn = 0; turn < 2; turn++) {
        int i = turn ? !later : later;
        reflection r = reflect(w, x->in[i], depth + 1);
        if (r.top) return (reflection){F(MUL, x->in[!i], r.top), F(MUL, x->in[!i], r.rest)};
    }
    return (reflection){0};
}

/* A floor under a probability, c + (1 - c) p, or a mixture of two. */
static reflection reflect_sum(walk *w, kiln_term *x, int depth) {
    int check = kiln_term_find_check(x);
    reflection r[2] = {reflect(w, x->in[0], depth + 1), reflect(w, x->in[1], depth + 1)};
    for (int i = 0; i < 2; i++) {
        kiln_term *other = x->in[!i];
        if (!r[i].top) continue;
        if (check == !i) return (reflection){r[i].top, F(ADD, r[i].rest, other)};
        if (is_one_less(r[i].top, other)) return (reflection){K(1), r[i].rest};
        if (r[!i].top && is_one_less(r[i].top, r[!i].top))
            return (reflection){K(1), F(ADD, r[0].rest, r[1].rest)};
    }
    if (!r[0].top && !r[1].top) return (reflection){0};
    for (int i = 0; i < 2; i++)
        if (!r[i].top) r[i] = (reflection){x->in[i], K(0)};
    return (reflection){F(ADD, r[0].top, r[1].top), F(ADD, r[0].rest, r[1].rest)};
}

/* The maximum that a softmax has taken from this exponent, or NULL. */
static kiln_term *shift_in(kiln_term *x, int depth) {
    kiln_term *found = is(x, KILN_OP_MAX) ? x : NULL;
    for (int i = x->arity; depth && !found && i-- > 0;) found = shift_in(x->in[i], depth - 1);
    return found;
}

/* What a sum holds besides one of its terms; NULL if `part` is not known to be one. Only the
 * largest term can be nearly all of a softmax's sum, and that one is exp(0). */
static kiln_term *others_in(walk *w, kiln_term *x, kiln_term *part) {
    if (is(x, KILN_OP_ADD) && (x->in[0] == part || x->in[1] == part))
        return x->in[x->in[0] == part];
    if (!is(x, KILN_OP_SUM) || !is(x->in[0], KILN_OP_EXP) || !is(part, KILN_OP_EXP)) return NULL;
    kiln_term *shift = shift_in(part->in[0], 2);
    if (!shift || shift != shift_in(x->in[0]->in[0], 2)) return NULL;
    kiln_term *is_top = F(LT, K(0.5), x->in[0]);
    kiln_term *small = kiln_term_sum(w->terms, F(WHERE, is_top, K(0), x->in[0]), x->over, x->type);
    kiln_term *gap = F(SUB, x, part);
    kiln_term *alone = F(AND, F(LT, K(0.75), part), F(LT, F(ABS, F(SUB, gap, small)), K(1e-6)));
    return F(WHERE, alone, small, gap);
}

static reflection reflect_share(walk *w, kiln_term *x, kiln_term *part, kiln_term *whole) {
    kiln_term *others = others_in(w, whole, part);
    return others ? (reflection){K(1), F(DIV, others, whole)} : (reflection){0};
}

static reflection reflect_choice(walk *w, kiln_term *x, int depth) {
    kiln_term *a = complement(w, x->in[1], depth + 1), *b = complement(w, x->in[2], depth + 1);
    if (!a && !b) return (reflection){0};
    return (reflection){
        K(1), F(WHERE, x->in[0], a ? a : F(SUB, K(1), x->in[1]), b ? b : F(SUB, K(1), x->in[2]))};
}

static kiln_term *exponent_of(walk *w, kiln_term *x, int depth);

static reflection reflect_power(walk *w, kiln_term *x, int depth) {
    if (is(x, KILN_OP_SQUARE) && is(x->in[0], KILN_OP_TANH)) { /* (1 - tanh) (1 + tanh) */
        kiln_term *twice = F(MUL, K(2), x->in[0]->in[0]);
        return (reflection){K(1),
                            F(MUL, K(4), F(MUL, F(SIGMOID, twice), F(SIGMOID, F(NEG, twice))))};
    }
    kiln_term *exponent = exponent_of(w, x, depth);
    return exponent ? (reflection){K(1), F(NEG, F(EXPM1, exponent))} : (reflection){0};
}

static reflection reflect(walk *w, kiln_term *x, int depth) {
    reflection none = {0};
    if (!goes_on(w, x, depth)) return none;
    if (is(kiln_term_unrounded(x), KILN_OP_SIGMOID)) x = kiln_term_unrounded(x);
    kiln_term *a = x->in[0], *b = x->in[1], *operand = moved_operand(x);
    if (operand) {
        kiln_term *rest = complement(w, operand, depth + 1);
        return rest ? (reflection){K(1), moved(w, x, rest, 1)} : none;
    }
    switch (x->op) {
    case KILN_OP_SIGMOID: return (reflection){K(1), F(SIGMOID, F(NEG, a))};
    case KILN_OP_ERFC: return (reflection){K(2), F(ERFC, F(NEG, a))};
    case KILN_OP_ERF: return (reflection){K(1), F(ERFC, a)};
    case KILN_OP_TANH: return (reflection){K(1), F(MUL, K(2), F(SIGMOID, F(MUL, K(-2), a)))};
    case KILN_OP_EXP: return (reflection){K(1), F(NEG, F(EXPM1, a))};
    case KILN_OP_NEG: return is(a, KILN_OP_EXPM1) ? (reflection){K(1), F(EXP, a->in[0])} : none;
    case KILN_OP_SUB:
        if (kiln_term_is_check(a) && is(b, KILN_OP_EXPM1))
            return (reflection){K(1), F(ADD, F(EXP, b->in[0]), a)};
        return is_one_less(x, NULL) ? (reflection){a, b} : none;
    case KILN_OP_SQUARE:
    case KILN_OP_POW: return reflect_power(w, x, depth);
    case KILN_OP_ADD: return reflect_sum(w, x, depth);
    case KILN_OP_WHERE: return reflect_choice(w, x, depth);
    case KILN_OP_RECIPROCAL: return reflect_share(w, x, K(1), a);
    case KILN_OP_DIV: return reflect_share(w, x, a, b);
    case KILN_OP_MUL:
        for (int i = 0; i < 2; i++) {
            if (!is(x->in[i], KILN_OP_RECIPROCAL)) continue;
            reflection share = reflect_share(w, x, x->in[!i], x->in[i]->in[0]);
            if (share.top) return share;
        }
        return reflect_product(w, x, depth);
    default: return none;
    }
}

/* ---- Exponents ---- */

/* x = exp(exponent) * factor. The factor may have either sign, and is far from underflowing. */
typedef struct scaled {
    kiln_term *exponent, *factor;
    bool gains; /* whether that is any better than x itself */
} scaled;

static scaled as_it_is(walk *w, kiln_term *x) {
    if (is(x, KILN_OP_CONSTANT) && x->value == 0) return (scaled){K(-INFINITY), K(1), false};
    return (scaled){K(0), x, false};
}

static scaled scale(walk *w, kiln_term *x, int depth);

/* The logarithm of x, if that needs no factor; else NULL. */
static kiln_term *exponent_of(walk *w, kiln_term *x, int depth) {
    bool outer = w->in_complement;
    w->in_complement = false;
    scaled s = scale(w, x, depth + 1);
    w->in_complement = outer;
    return s.gains && kiln_term_is(s.factor, 1) ? s.exponent : NULL;
}

static scaled scale_power(walk *w, kiln_term *x, int depth) {
    kiln_term *exponent = exponent_of(w, x->in[0], depth);
    if (!exponent) return as_it_is(w, x);
    kiln_term *power = is(x, KILN_OP_POW) ? x->in[1] : K(is(x, KILN_OP_SQRT) ? 0.5 : 2);
    return (scaled){F(WHERE, F(EQ, power, K(0)), K(0), F(MUL, power, exponent)), K(1), true};
}

static scaled scale_complement(walk *w, kiln_term *rest, int depth) {
    bool outer = w->in_complement;
    w->in_complement = true;
    scaled s = scale(w, rest, depth);
    w->in_complement = outer;
    return s;
}

static scaled either(walk *w, kiln_term *condition, scaled a, scaled b) {
    return (scaled){F(WHERE, condition, a.exponent, b.exponent),
                    F(WHERE, condition, a.factor, b.factor), true};
}

static kiln_term *size_of(walk *w, const kiln_term *x, scaled s) {
    return F(WHERE, F(EQ, s.factor, K(0)), K(-INFINITY), s.exponent);
}

/* Only under a factor of 0 can the exponent exceed the shift, and it must not overflow there. */
static kiln_term *shifted(walk *w, const kiln_term *x, scaled s, kiln_term *shift) {
    kiln_term *exponent = F(SUB, s.exponent, shift);
    if (!is(s.factor, KILN_OP_CONSTANT)) exponent = F(MINIMUM, exponent, K(60));
    return F(MUL, s.factor, F(EXP, exponent));
}

/* Any shift would do, so it needs no gradient. */
static kiln_term *shift_of(walk *w, const kiln_term *x, kiln_term *top) {
    return F(WHERE, F(LT, F(ABS, top), K(INFINITY)), top, K(0));
}

/* x, a sum or a difference, from its operands. */
static scaled combined(walk *w, const kiln_term *x, scaled a, scaled b) {
    kiln_term *top = F(DETACH, F(MAXIMUM, size_of(w, x, a), size_of(w, x, b)));
    kiln_term *shift = shift_of(w, x, top);
    if (is(x, KILN_OP_SUB) && a.factor == b.factor) { /* the exponents may be tiny */
        kiln_term *gap =
            F(SUB, F(EXPM1, F(SUB, a.exponent, shift)), F(EXPM1, F(SUB, b.exponent, shift)));
        return (scaled){shift, F(MUL, a.factor, gap), true};
    }
    kiln_term *first = shifted(w, x, a, shift), *second = shifted(w, x, b, shift);
    return (scaled){shift, KILN_APPLY(w->terms, x->op, first, second), true};
}

/* A mixture that is written as a sum. One that is shifted already, a sum over a plate, which would
 * need another pass, and a matrix product, whose exponentials each serve many rows, stay as they
 * are. */
static scaled scale_components(walk *w, kiln_term *x) {
    kiln_term *each = x->in[0];
    for (int i = 0; i < x->over.count; i++)
        if (w->terms->axes[x->over.ids[i]].label >= 0) return as_it_is(w, x);
    if (is(each, KILN_OP_EXP) && shift_in(each->in[0], 3)) return as_it_is(w, x);
    bool outer = w->in_sum;
    w->in_sum = true;
    scaled s = scale(w, each, 1);
    w->in_sum = outer;
    bool is_spread = is(each, KILN_OP_MUL) && !kiln_axes_equal(each->in[0]->axes, each->axes) &&
                     !kiln_axes_equal(each->in[1]->axes, each->axes);
    if (!s.gains || is_spread ||
        (!is(each, KILN_OP_WHERE) && !kiln_axes_equal(s.exponent->axes, each->axes)))
        return as_it_is(w, x);
    kiln_term *top = kiln_term_max(w->terms, F(DETACH, size_of(w, x, s)), x->over);
    kiln_term *shift = shift_of(w, x, top);
    return (scaled){shift, kiln_term_sum(w->terms, shifted(w, x, s, shift), x->over, x->type),
                    true};
}

/* In the upper tail, a difference of distribution functions is that of their complements. */
static scaled scale_difference(walk *w, kiln_term *x, int depth) {
    kiln_term *a = x->in[0], *b = x->in[1];
    if (is(a, KILN_OP_EXPM1) && is(b, KILN_OP_EXPM1))
        return combined(w, x, (scaled){a->in[0], K(1), true}, (scaled){b->in[0], K(1), true});
    kiln_term *above_b = complement(w, b, depth + 1);
    if (!above_b) return as_it_is(w, x);
    scaled upper_b = scale_complement(w, above_b, depth + 1);
    if (kiln_term_is(a, 1)) return (scaled){upper_b.exponent, upper_b.factor, true};
    kiln_term *above_a = complement(w, a, depth + 1);
    scaled upper_a = above_a ? scale_complement(w, above_a, depth + 1) : as_it_is(w, x);
    scaled lower_a = scale(w, a, depth + 1), lower_b = scale(w, b, depth + 1);
    if (upper_a.gains && upper_b.gains) {
        kiln_term *upper = F(LT, K(0.5), b);
        return combined(w, x, either(w, upper, upper_b, lower_a),
                        either(w, upper, upper_a, lower_b));
    }
    return lower_a.gains && lower_b.gains ? combined(w, x, lower_a, lower_b) : as_it_is(w, x);
}

/* k + k f(a), for erf, tanh and expm1, in forms that do not cancel in the lower tail; else NULL. */
static kiln_term *as_tail(walk *w, kiln_term *k, kiln_term *x) {
    if (!is(k, KILN_OP_CONSTANT)) return NULL;
    if (!kiln_term_is(k, 1)) {
        if (!is(x, KILN_OP_MUL) || (x->in[0] != k && x->in[1] != k)) return NULL;
        x = x->in[x->in[0] == k];
    }
    if (is(x, KILN_OP_EXPM1)) return F(MUL, k, F(EXP, x->in[0]));
    if (is(x, KILN_OP_ERF)) return F(MUL, k, F(ERFC, F(NEG, x->in[0])));
    return is(x, KILN_OP_TANH) ? F(MUL, F(MUL, k, K(2)), F(SIGMOID, F(MUL, K(2), x->in[0]))) : NULL;
}

/* Whether x is a weight times a density or a tail of its own for each element of `sum`. */
static bool is_component(const kiln_term *x, const kiln_term *sum, int depth) {
    if (is(x, KILN_OP_EXP) || is(x, KILN_OP_ERFC)) return kiln_axes_equal(x->axes, sum->axes);
    return depth && (is(x, KILN_OP_MUL) || is(x, KILN_OP_DIV)) &&
           (is_component(x->in[0], sum, depth - 1) || is_component(x->in[1], sum, depth - 1));
}

/* A sum that is only a part of the operand is often wanted for itself too, and so is left alone. */
static scaled scale_sum(walk *w, kiln_term *x, int depth) {
    int check = kiln_term_find_check(x);
    if (check >= 0) {
        scaled s = scale(w, x->in[!check], depth);
        return (scaled){s.exponent, F(ADD, s.factor, x->in[check]), s.gains};
    }
    for (int i = 0; i < 2; i++) {
        kiln_term *tail = as_tail(w, x->in[i], x->in[!i]);
        if (tail) return scale(w, tail, depth + 1);
    }
    if (depth || w->in_complement || !is_component(x->in[0], x, 3) || !is_component(x->in[1], x, 3))
        return as_it_is(w, x);
    scaled a = scale(w, x->in[0], depth + 1), b = scale(w, x->in[1], depth + 1);
    return a.gains && b.gains ? combined(w, x, a, b) : as_it_is(w, x);
}

static scaled scale_product(walk *w, kiln_term *x, int depth) {
    scaled a = scale(w, x->in[0], depth + 1), b = scale(w, x->in[1], depth + 1);
    kiln_op op = is(x, KILN_OP_MUL) ? KILN_OP_ADD : KILN_OP_SUB;
    return (scaled){KILN_APPLY(w->terms, op, a.exponent, b.exponent),
                    KILN_APPLY(w->terms, x->op, a.factor, b.factor), a.gains || b.gains};
}

/* 1 - exp(-exp(a)) and softplus(a) are exp(a) to every digit, from well before that underflows. */
static scaled with_exponential_tail(walk *w, kiln_term *x, kiln_term *a) {
    return either(w, F(LT, a, K(-40)), (scaled){a, K(1), true}, as_it_is(w, x));
}

static scaled scale_negation(walk *w, kiln_term *x, int depth) {
    kiln_term *a = x->in[0];
    if (is(a, KILN_OP_EXPM1) && is(a->in[0], KILN_OP_NEG) && is(a->in[0]->in[0], KILN_OP_EXP))
        return with_exponential_tail(w, x, a->in[0]->in[0]->in[0]);
    scaled s = scale(w, a, depth + 1);
    return (scaled){s.exponent, F(NEG, s.factor), s.gains};
}

/* A positive latent is kept from underflowing, so there is nothing to gain from its exponent. */
static scaled scale_by_op(walk *w, kiln_term *x, int depth) {
    if (is(kiln_term_unrounded(x), KILN_OP_SIGMOID)) x = kiln_term_unrounded(x);
    kiln_term *a = x->in[0], *operand = moved_operand(x);
    if (operand || is(x, KILN_OP_RECIPROCAL)) {
        scaled s = scale(w, operand ? operand : a, depth + 1);
        if (!s.gains) return s;
        if (!operand) return (scaled){F(NEG, s.exponent), F(RECIPROCAL, s.factor), true};
        return (scaled){moved(w, x, s.exponent, -INFINITY), moved(w, x, s.factor, 1), true};
    }
    switch (x->op) {
    case KILN_OP_EXP:
    case KILN_OP_SIGMOID: return (scaled){F(LOG, x), K(1), true};
    case KILN_OP_SOFTPLUS: return w->in_sum ? as_it_is(w, x) : with_exponential_tail(w, x, a);
    case KILN_OP_ERFC: return (scaled){F(NORMAL_LOG_CDF, F(MUL, K(-M_SQRT2), a)), K(2), true};
    case KILN_OP_MUL:
    case KILN_OP_DIV: return scale_product(w, x, depth);
    case KILN_OP_SQUARE:
    case KILN_OP_SQRT:
    case KILN_OP_POW: return scale_power(w, x, depth);
    case KILN_OP_SUM: return depth ? as_it_is(w, x) : scale_components(w, x);
    case KILN_OP_NEG: return scale_negation(w, x, depth);
    case KILN_OP_ADD: return scale_sum(w, x, depth);
    case KILN_OP_SUB: return w->in_complement ? as_it_is(w, x) : scale_difference(w, x, depth);
    case KILN_OP_WHERE: {
        scaled first = scale(w, x->in[1], depth + 1), second = scale(w, x->in[2], depth + 1);
        return first.gains || second.gains ? either(w, a, first, second) : first;
    }
    default: return as_it_is(w, x);
    }
}

static scaled scale(walk *w, kiln_term *x, int depth) {
    scaled s = goes_on(w, x, depth) ? scale_by_op(w, x, depth) : as_it_is(w, x);
    return s.gains ? s : as_it_is(w, x);
}

kiln_term *kiln_term_logarithm(kiln_terms *terms, kiln_op op, kiln_term *x) {
    walk *w = &(walk){.terms = terms};
    if (op == KILN_OP_LOG) {
        scaled s = scale(w, x, 0);
        return s.gains ? F(ADD, s.exponent, F(LOG, s.factor)) : F(LOG, x);
    }
    kiln_term *p = F(NEG, x), *rest = complement(w, p, 0);
    if (!rest || (is_one_less(p, NULL) && !scale_complement(w, rest, 0).gains)) return F(LOG1P, x);
    scaled s = scale_complement(w, rest, 0);
    kiln_term *logarithm = F(ADD, s.exponent, F(LOG, s.factor));
    if (is(s.factor, KILN_OP_CONSTANT)) return logarithm;
    /* The complement of a small probability has lost its last digits, which are added back. */
    kiln_term *lost = F(SUB, F(SUB, K(1), s.factor), p);
    kiln_term *is_small = F(AND, F(LT, F(ABS, p), K(0.5)), F(LT, F(ABS, lost), K(1e-6)));
    is_small = F(AND, is_small, F(EQ, s.exponent, K(0)));
    return F(ADD, logarithm, F(DETACH, F(WHERE, is_small, lost, K(0))));
}
