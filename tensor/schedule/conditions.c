/* Scans that only one side of a scalar `where` needs, and updates that only some steps make. Their
 * passes, and those around them, first look at the condition, and leave their results as they were
 * if it chooses the other side. */
#include "tensor/schedule/fusion.h"

enum { DEEPEST_MASK = 8 };

typedef struct finder {
    kiln_fusion *f;
    bool *is_reached, *is_useful; /* by id; the second is NULL until the useful tests are known */
} finder;

/* A scalar test whose result follows from the mask's being `value`. */
static kiln_condition implied_by(const finder *s, kiln_term *mask, bool value, int depth) {
    if (mask->op == KILN_OP_NOT) return implied_by(s, mask->in[0], !value, depth);
    for (int i = 0; i < 2 && depth && mask->op == (value ? KILN_OP_AND : KILN_OP_OR); i++) {
        kiln_condition part = implied_by(s, mask->in[i], value, depth - 1);
        if (part.test) return part;
    }
    bool is_test = kiln_ops[mask->op].typing == KILN_TYPING_COMPARE && !mask->axes.count &&
                   (!s->is_useful || s->is_useful[mask->id]);
    return is_test ? (kiln_condition){mask, value} : (kiln_condition){0};
}

static kiln_condition for_operand(const finder *s, const kiln_term *user, int operand) {
    kiln_condition own = s->f->notes[user->id].condition;
    if (own.test) return own;
    if (user->op == KILN_OP_WHERE && operand)
        return implied_by(s, user->in[0], operand == 1, DEEPEST_MASK);
    if (user->op != KILN_OP_AND) return own;
    /* Both operands may not be left to each other. */
    kiln_condition first = implied_by(s, user->in[0], true, DEEPEST_MASK);
    if (first.test) return operand ? first : own;
    return operand ? own : implied_by(s, user->in[1], true, DEEPEST_MASK);
}

static void need(finder *s, const kiln_term *term, kiln_condition condition) {
    kiln_term_notes *own = &s->f->notes[term->id];
    bool always = own->is_wanted || term->is_static ||
                  (s->is_reached[term->id] && !kiln_conditions_equal(own->condition, condition));
    own->condition = always ? (kiln_condition){0} : condition;
    s->is_reached[term->id] = true;
}

/* Without this, the put gives its variable the values that it has. */
static kiln_condition of_put(const finder *s, const kiln_term *put) {
    const kiln_term *value = put->in[0]->op == KILN_OP_COPY ? put->in[0]->in[0] : put->in[0];
    bool keeps = value->op == KILN_OP_WHERE && value->in[2]->op == KILN_OP_VARIABLE &&
                 value->in[2]->node == put->node;
    return keeps ? implied_by(s, value->in[0], true, DEEPEST_MASK) : (kiln_condition){0};
}

static void sweep(finder *s, kiln_term_list list) {
    s->is_reached = KILN_NEW(&s->f->terms->arena, bool, s->f->terms->count);
    for (int k = list.count; k-- > 0;) {
        const kiln_term *user = list.items[k];
        if (user->op == KILN_OP_PUT) s->f->notes[user->id].condition = of_put(s, user);
        for (int i = 0; i < user->arity; i++) need(s, user->in[i], for_operand(s, user, i));
    }
}

void kiln_find_conditions(kiln_fusion *f, kiln_term_list list) {
    finder s = {.f = f};
    sweep(&s, list);
    s.is_useful = KILN_NEW(&f->terms->arena, bool, f->terms->count);
    for (int k = 0; k < list.count; k++) {
        const kiln_term *test = f->notes[list.items[k]->id].condition.test;
        if (test && (list.items[k]->op == KILN_OP_SCAN || list.items[k]->op == KILN_OP_PUT))
            s.is_useful[test->id] = f->notes[test->id].is_root = f->notes[test->id].is_wanted =
                true;
    }
    sweep(&s, list);
}
