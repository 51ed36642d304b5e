/* Which exact values a term can take whatever the variables are: a zero in the data stays 0 when it
 * is scaled, and its logarithm is infinite. This is abstract interpretation over a few classes of
 * number, in which an op is tried on some members of each. Gradients are guarded only where it
 * finds a slope that can be infinite. */
#include "tensor/graph/cells.h"
#include "tensor/terms/accuracy.h"
#include "tensor/terms/ordered.h"

#include <math.h>
#include <string.h>

enum {
    MINUS_INFINITY = KILN_HOLDS_MINUS_INFINITY,
    NEGATIVE = KILN_HOLDS_NEGATIVE,
    MINUS_ONE = KILN_HOLDS_MINUS_ONE,
    ZERO = KILN_HOLDS_ZERO,
    ONE = KILN_HOLDS_ONE,
    POSITIVE = KILN_HOLDS_POSITIVE,
    PLUS_INFINITY = KILN_HOLDS_PLUS_INFINITY,
    LATENT = 128,    /* follows from a variable or a draw */
    BY_ROWS = 256,   /* follows from single rows of data, and not only from statistics of them */
    UNDEFINED = 512, /* follows from an operand that may be outside its op's domain */
    KNOWN = 1024,

    BELOW_ZERO = NEGATIVE | MINUS_ONE,
    ABOVE_ZERO = POSITIVE | ONE,
    GENERIC = NEGATIVE | POSITIVE,
    FINITE = BELOW_ZERO | ZERO | ABOVE_ZERO,
    INFINITE = MINUS_INFINITY | PLUS_INFINITY,
    ORIGIN = LATENT | BY_ROWS | UNDEFINED
};

enum { MOST_MEMBERS = 9, DEAREST_TRIED = 100, SHORTEST_STATISTIC = 8, DEEPEST_TWIN = 4 };

/* What a large array is taken to hold. */
typedef enum reading { ANY_FINITE, ITS_SAMPLE, ITS_VALUES, READINGS } reading;

/* The classes of each term, by id. */
typedef struct analysis {
    kiln_terms *terms;
    reading arrays;
    uint16_t *of;
    int capacity;
} analysis;

struct kiln_extremes {
    analysis by[READINGS];
};

static unsigned class_of(double x) { return kiln_kind_of_number(x) & ~KILN_HOLDS_NAN; }

static bool has_both_signs(unsigned classes) {
    return (classes & BELOW_ZERO) && (classes & ABOVE_ZERO);
}

static unsigned of_array(const analysis *a, const kiln_node *array) {
    if (a->arrays == ITS_VALUES)
        return (kiln_array_contents(array) & (FINITE | INFINITE)) | BY_ROWS;
    kiln_cells cells = kiln_sampled_cells(array);
    unsigned classes = a->arrays == ANY_FINITE && cells.taken < cells.rows ? FINITE : 0;
    for (int64_t row = 0; row < cells.taken; row++)
        for (int64_t column = 0; column < cells.columns; column++)
            classes |= class_of(kiln_cells_at(&cells, row, column));
    return classes | BY_ROWS;
}

static unsigned classes_of(analysis *a, const kiln_term *x);

/* Each operand has generic members of its own, so that they do not cancel by chance. */
static int members_of(const analysis *a, const kiln_term *x, int operand, double *members) {
    if (x->op == KILN_OP_CONSTANT) return members[0] = x->value, 1;
    double small = M_1_PI + operand * M_LN2 / 9, big = M_SQRT2 + operand * M_LN2;
    const double all[MOST_MEMBERS] = {-INFINITY, -big, -1, -small, 0, small, 1, big, INFINITY};
    int count = 0;
    for (int i = 0; i < MOST_MEMBERS; i++)
        if (a->of[x->id] & class_of(all[i])) members[count++] = all[i];
    return count;
}

/* Its operands have been analysed. */
static unsigned by_trial(const analysis *a, const kiln_term *x) {
    double left[MOST_MEMBERS], right[MOST_MEMBERS] = {0};
    int lefts = members_of(a, x->in[0], 0, left);
    int rights = x->arity > 1 ? members_of(a, x->in[1], 1, right) : 1;
    unsigned classes = 0;
    for (int i = 0; i < lefts; i++)
        for (int j = 0; j < rights; j++) {
            double result = kiln_ops[x->op].value((const double[]){left[i], right[j]});
            bool is_generic = (class_of(left[i]) & GENERIC) && isfinite(right[j]);
            classes |= isnan(result) && is_generic ? UNDEFINED : class_of(result);
        }
    return classes;
}

/* Whether the two are one formula on different rows or data, which may agree. */
static bool are_twins(const analysis *a, const kiln_term *x, const kiln_term *y, int depth) {
    while (x->op == KILN_OP_GATHER) x = x->in[0];
    while (y->op == KILN_OP_GATHER) y = y->in[0];
    if (x == y || !((a->of[x->id] | a->of[y->id]) & LATENT)) return true;
    bool alike = depth && x->op == y->op && x->arity == y->arity && x->arity && x->arity <= 3;
    for (int i = 0; alike && i < x->arity; i++) alike = are_twins(a, x->in[i], y->in[i], depth - 1);
    return alike;
}

static unsigned of_arithmetic(analysis *a, const kiln_term *x, unsigned origin) {
    if (x->arity > 2 || kiln_ops[x->op].cost > DEAREST_TRIED) return GENERIC;
    unsigned classes = by_trial(a, x), first = a->of[x->in[0]->id];
    if (x->op == KILN_OP_SQUARE || x->op == KILN_OP_ABS) /* a distance */
        return classes | (has_both_signs(first) && (origin & ~UNDEFINED) ? ZERO : 0);
    bool is_data = (origin & ~UNDEFINED) == BY_ROWS;
    if (x->op == KILN_OP_DIV && is_data && (classes & POSITIVE)) return classes | ONE;
    if (x->op != KILN_OP_ADD && x->op != KILN_OP_SUB) return classes;
    /* The members tried need not reach across a constant, as other numbers of their classes do. */
    unsigned second = a->of[x->in[1]->id];
    unsigned lowers = x->op == KILN_OP_ADD ? BELOW_ZERO : ABOVE_ZERO;
    unsigned raises = x->op == KILN_OP_ADD ? ABOVE_ZERO : BELOW_ZERO;
    bool opposed =
        ((first & ABOVE_ZERO) && (second & lowers)) || ((first & BELOW_ZERO) && (second & raises));
    bool cancels = is_data || (x->op == KILN_OP_SUB && (origin & LATENT) &&
                               are_twins(a, x->in[0], x->in[1], DEEPEST_TWIN));
    return classes | (opposed ? GENERIC : 0) | (opposed && cancels ? ZERO : 0);
}

static unsigned of_sum(analysis *a, const kiln_term *x, unsigned *origin) {
    if (kiln_term_picked_at(x)) return classes_of(a, x->in[0]->in[1]);
    unsigned each = classes_of(a, x->in[0]) & ~ORIGIN;
    unsigned classes = each | (each & BELOW_ZERO ? NEGATIVE : 0) | (each & ONE ? POSITIVE : 0);
    if (x->op == KILN_OP_SCATTER) return classes | ZERO;
    if (x->op == KILN_OP_MAX) classes &= ~MINUS_INFINITY; /* it is a shift for exponentials */
    double count = kiln_axes_volume(a->terms, x->over);
    if ((*origin & LATENT) || count < SHORTEST_STATISTIC ||
        count < kiln_axes_volume(a->terms, x->axes))
        return classes;
    *origin &= UNDEFINED;
    return classes & GENERIC ? classes & (GENERIC | INFINITE) : classes;
}

static unsigned of_choice(analysis *a, const kiln_term *x) {
    const kiln_term *test = x->in[0];
    bool restates = test->op == KILN_OP_EQ && test->in[0] == x->in[2] && test->in[1] == x->in[1];
    if (test->op == KILN_OP_LT && test->in[0] == x->in[2] && test->in[1] == x->in[1]) /* a floor */
        return (classes_of(a, x->in[2]) & ~MINUS_INFINITY) | classes_of(a, x->in[1]);
    return classes_of(a, x->in[2]) | (restates ? 0 : classes_of(a, x->in[1]));
}

/* A carry stands for any finite number, and the history adds what the scan starts from. */
static unsigned of_history(analysis *a, const kiln_term *x) {
    const kiln_carry *carry = &x->in[0]->parts->carries[kiln_history_carry(x)];
    return classes_of(a, carry->initial) | classes_of(a, carry->next);
}

static unsigned analyse(analysis *a, const kiln_term *x) {
    if (x->op == KILN_OP_CONSTANT) return class_of(x->value);
    if (x->op == KILN_OP_SIZE) return POSITIVE;
    if (x->type == KILN_TYPE_BOOL) return ZERO | ONE | BY_ROWS;
    if (!kiln_type_is_real(x->type)) return ZERO | ABOVE_ZERO | BY_ROWS;
    switch (x->op) {
    case KILN_OP_ARRAY: return of_array(a, x->node);
    case KILN_OP_UNIFORM: return POSITIVE | LATENT;
    case KILN_OP_POISSON:
    case KILN_OP_BINOMIAL: return ZERO | ABOVE_ZERO | LATENT;
    case KILN_OP_WHERE: return of_choice(a, x);
    case KILN_OP_HISTORY: return of_history(a, x);
    case KILN_OP_HOLD: return classes_of(a, x->in[0]) | LATENT;
    case KILN_OP_SLOPED:
    case KILN_OP_GATHER: return classes_of(a, x->in[0]);
    default: break;
    }
    bool sums = kiln_op_is_reduction(x->op) || x->op == KILN_OP_SCATTER;
    if (!sums && (!kiln_op_is_elementwise(x->op) || kiln_op_is_draw(x->op)))
        return GENERIC | LATENT;
    unsigned origin = 0;
    for (int i = 0; i < x->arity; i++) origin |= classes_of(a, x->in[i]) & ORIGIN;
    unsigned classes = sums ? of_sum(a, x, &origin) : of_arithmetic(a, x, origin);
    return classes | origin;
}

static unsigned classes_of(analysis *a, const kiln_term *x) {
    if (x->id >= a->capacity) {
        uint16_t *larger = KILN_NEW(&a->terms->arena, uint16_t, 2 * a->terms->count);
        if (a->capacity) memcpy(larger, a->of, (size_t)a->capacity * sizeof *larger);
        a->of = larger;
        a->capacity = 2 * a->terms->count;
    }
    if (!a->of[x->id]) { /* its operands have lower ids, so the table stays where it is */
        unsigned classes = analyse(a, x);
        a->of[x->id] = (uint16_t)(classes | KNOWN);
    }
    return a->of[x->id];
}

kiln_extremes *kiln_extremes_create(kiln_terms *terms) {
    kiln_extremes *extremes = KILN_NEW(&terms->arena, kiln_extremes, 1);
    for (reading each = 0; each < READINGS; each++)
        extremes->by[each] = (analysis){.terms = terms, .arrays = each};
    return extremes;
}

/* A large array is read whole only if that could change the answer. */
static bool may_be(kiln_extremes *extremes, const kiln_term *x, unsigned classes) {
    return (classes_of(&extremes->by[ANY_FINITE], x) & classes) &&
           ((classes_of(&extremes->by[ITS_SAMPLE], x) & classes) ||
            (classes_of(&extremes->by[ITS_VALUES], x) & classes));
}

bool kiln_may_be_infinite(kiln_extremes *extremes, const kiln_term *x) {
    return may_be(extremes, x, INFINITE);
}

bool kiln_may_be_undefined(kiln_extremes *extremes, const kiln_term *x) {
    return may_be(extremes, x, UNDEFINED);
}

bool kiln_may_cross(kiln_extremes *extremes, const kiln_term *x, double value) {
    return x->is_active && x->op != KILN_OP_RECIPROCAL && may_be(extremes, x, NEGATIVE) &&
           (value < 0 || may_be(extremes, x, ABOVE_ZERO));
}
