/* Data keeps its digits until it is subtracted. Float32 holds a timestamp only to 128 seconds, so a
 * difference of such numbers is taken in float64 and rounded afterwards: once, if it is the same at
 * every step, and else for the minibatch's rows. All other terms are left as they are. */
#include "tensor/graph/cells.h"
#include "tensor/terms/accuracy.h"

#include <math.h>

/* Float32 errs by 1e-5 of the range of a column that lies this many ranges from zero. */
static const double far_from_zero = 256;

/* What is known of an array beyond its sample. */
typedef enum reading { ITS_SAMPLE, ITS_VALUES, THE_WORST } reading;

typedef struct facts {
    bool data;    /* follows from no variable or draw, though those may choose among its values */
    bool inexact; /* reads data that float32 rounds */
    bool coarse;  /* reads numbers that are too large for float32 to hold their differences */
    bool offset;  /* is itself of about their size */
    bool reduces;
    bool widened; /* it, or data that it uses, is now computed in float64 */
    bool is_output;
    reading reading;
    int addends;         /* of a sum, how many are data */
    double array_volume; /* of the largest array that it reads */
    kiln_term *narrow, *wide;
} facts;

/* A sample's range is no wider than its column's. Returns false if it has none. */
static bool survey_column(const kiln_cells *cells, int64_t column, facts *found) {
    double low = INFINITY, high = -INFINITY;
    for (int64_t row = 0; row < cells->taken; row++) {
        double value = kiln_cells_at(cells, row, column);
        if (!isfinite(value)) continue;
        found->inexact |= value != (float)value;
        low = value < low ? value : low;
        high = value > high ? value : high;
    }
    double size = fmax(-low, high);
    found->coarse |=
        size > KILN_LARGE_NUMBER || (low < high && size > far_from_zero * (high - low));
    return low < high || size == 0;
}

/* Float32 then errs by no more than the numbers' own last digit, whatever a sample has missed. */
static bool is_float32_already(kiln_source source) {
    return !source.columns && source.dtype == KILN_F32;
}

static void survey_array(const kiln_node *array, facts *found) {
    kiln_cells cells = kiln_sampled_cells(array);
    bool ranges = true;
    for (int64_t column = 0; column < cells.columns; column++)
        ranges &= survey_column(&cells, column, found);
    if (cells.taken == cells.rows || found->reading == ITS_SAMPLE ||
        is_float32_already(cells.source))
        return;
    unsigned contents = found->reading == THE_WORST ? ~0U : kiln_array_contents(array);
    found->inexact |= (contents & KILN_HOLDS_INEXACT) != 0;
    found->coarse |= contents & KILN_HOLDS_LARGE || (!ranges && found->inexact);
}

static void survey_leaf(const kiln_terms *terms, const kiln_term *x, facts *found) {
    if (x->op == KILN_OP_CONSTANT)
        found->coarse = fabs(x->value) > KILN_LARGE_NUMBER && fabs(x->value) < 0x1p53;
    if (x->op == KILN_OP_ARRAY) {
        survey_array(x->node, found);
        found->array_volume = kiln_axes_volume(terms, x->axes);
    }
    found->offset = found->coarse;
}

static bool adds(kiln_op op) { return op == KILN_OP_ADD || op == KILN_OP_SUB; }
static bool compares(kiln_op op) {
    return op == KILN_OP_EQ || op == KILN_OP_LT || op == KILN_OP_LE;
}

/* Whether the result has the offset of an operand, even if the other one is latent. */
static bool passes_offset(kiln_op op) {
    return adds(op) || op == KILN_OP_NEG || op == KILN_OP_WHERE;
}

static bool keeps_size(kiln_op op) {
    return passes_offset(op) || !kiln_op_is_elementwise(op) || op == KILN_OP_MUL ||
           op == KILN_OP_DIV || op == KILN_OP_CAST || op == KILN_OP_FLOOR ||
           op == KILN_OP_MINIMUM || op == KILN_OP_MAXIMUM;
}

static void survey(const kiln_terms *terms, const kiln_term *x, facts *all) {
    facts *own = &all[x->id];
    own->data = !x->open.count && !kiln_op_is_draw(x->op) && x->op != KILN_OP_SCAN &&
                x->op != KILN_OP_VARIABLE && x->op != KILN_OP_NEXT && x->op != KILN_OP_PUT;
    own->reduces = x->over.count > 0;
    if (!x->arity && kiln_type_is_real(x->type)) survey_leaf(terms, x, own);
    for (int i = 0; i < x->arity; i++) {
        const facts *in = &all[x->in[i]->id];
        own->widened |= in->widened;
        own->array_volume = fmax(own->array_volume, in->array_volume);
        if (!kiln_type_is_real(x->in[i]->type)) continue;
        own->data &= x->op == KILN_OP_HISTORY ? x->is_static : in->data;
        own->inexact |= in->inexact;
        own->coarse |= in->coarse;
        own->offset |= in->offset;
        own->reduces |= in->reduces;
        own->addends += in->addends;
    }
    own->offset &= own->data ? keeps_size(x->op) : passes_offset(x->op);
    if (own->data || !passes_offset(x->op) || own->addends > 2)
        own->addends = own->data ? !kiln_term_is(x, 0) : 2 * passes_offset(x->op);
}

/* Whether rounding the operands, which changes only their last digits, could change all of x. */
static bool cancels(const kiln_term *x, const facts *all) {
    const facts *own = &all[x->id];
    if (!x->arity || !kiln_type_is_real(x->in[0]->type)) return false;
    if (!own->data) return adds(x->op) && own->offset && own->addends > 1;
    bool periodic = x->op == KILN_OP_SIN || x->op == KILN_OP_COS || x->op == KILN_OP_TAN ||
                    x->op == KILN_OP_FLOOR;
    bool counts = x->op == KILN_OP_CAST && !kiln_type_is_real(x->type);
    if (own->coarse) return adds(x->op) || compares(x->op) || periodic || counts;
    /* Two columns may be close in every row, however widely each of them ranges. */
    return (x->op == KILN_OP_SUB || compares(x->op)) && own->inexact && x->axes.count &&
           kiln_axes_equal(x->in[0]->axes, x->in[1]->axes);
}

static kiln_term *wide(kiln_terms *terms, kiln_term *x, facts *all);

static kiln_term *on_wide_operands(kiln_terms *terms, kiln_term *x, facts *all) {
    kiln_term *in[1 + KILN_MAX_AXES] = {0};
    for (int i = 0; i < x->arity; i++) in[i] = wide(terms, x->in[i], all);
    return kiln_term_widened(terms, x, in);
}

static kiln_term *wide(kiln_terms *terms, kiln_term *x, facts *all) {
    facts *own = &all[x->id];
    bool tests_data = x->type == KILN_TYPE_BOOL && x->is_static && own->data;
    if (!kiln_type_is_real(x->type) && !tests_data) return own->narrow;
    if (own->wide) return own->wide;
    if (own->data && x->op == KILN_OP_HISTORY) {
        own->wide = x;
        kiln_terms_widen(terms, &own->wide, 1);
    } else if (own->data || (own->addends && passes_offset(x->op))) {
        own->wide = on_wide_operands(terms, x, all);
    } else {
        own->wide = kiln_term_cast(terms, own->narrow, KILN_TYPE_F64);
    }
    return own->wide;
}

/* A step then loads the rounded result, and costs what it did. An outer product is not stored. */
static kiln_term *stored(kiln_terms *terms, kiln_term *x, facts *all) {
    const facts *own = &all[x->id];
    bool is_index = x->type == KILN_TYPE_I32 || x->type == KILN_TYPE_I64;
    if (!x->is_static || !own->data || !own->widened || is_index ||
        kiln_axes_volume(terms, x->axes) > own->array_volume)
        return own->narrow;
    kiln_term *rounded = kiln_term_cast(terms, wide(terms, x, all), x->type);
    return kiln_term_spread(terms, KILN_OP_COPY, rounded, x->axes, -1);
}

/* A statistic of the data may be kept, and subtracted by a later program. */
static bool is_read_wide(const kiln_term *x, const facts *own) {
    enum { FEW_ROWS = 4096 }; /* which may not show how narrow their column is */
    bool is_short = own->inexact && own->array_volume <= FEW_ROWS;
    return own->offset || (own->data && x->is_static && (own->coarse || own->reduces || is_short));
}

static kiln_term *offset_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    facts *all = context, *own = &all[old->id];
    survey(terms, old, all);
    if (cancels(old, all)) {
        own->widened = true;
        own->narrow = kiln_term_cast(terms, on_wide_operands(terms, old, all), old->type);
        return own->narrow;
    }
    for (int i = 0; !old->is_static && i < old->arity; i++) in[i] = stored(terms, old->in[i], all);
    if (own->is_output && is_read_wide(old->in[0], &all[old->in[0]->id]))
        in[0] = wide(terms, old->in[0], all);
    return own->narrow = kiln_term_rebuild(terms, old, in);
}

/* A large array is read whole only if some values of it would cancel, or be output, since a worker
 * otherwise touches only its own share of a mapped file. */
static void choose_readings(kiln_step_graph *step, facts *all) {
    facts *worst = KILN_NEW(&step->terms.arena, facts, step->terms.count);
    kiln_term_list list = kiln_step_terms(step);
    for (int k = 0; k < list.count; k++) {
        worst[list.items[k]->id].reading = THE_WORST;
        survey(&step->terms, list.items[k], worst);
    }
    for (int k = list.count; k-- > 0;) {
        const kiln_term *x = list.items[k];
        const facts *own = &all[x->id];
        if (own->reading != ITS_VALUES && !own->is_output && !cancels(x, worst)) continue;
        for (int i = 0; i < x->arity; i++)
            if (worst[x->in[i]->id].data || worst[x->in[i]->id].offset)
                all[x->in[i]->id].reading = ITS_VALUES;
    }
}

void kiln_step_keep_offsets(kiln_step_graph *step) {
    if (step->terms.real != KILN_TYPE_F32) return;
    facts *all = KILN_NEW(&step->terms.arena, facts, step->terms.count);
    for (int i = 0; i < step->output_count; i++)
        all[step->roots.items[step->outputs[i].root]->id].is_output = true;
    choose_readings(step, all);
    kiln_step_rewrite(step, offset_rule, all);
}
