/* Spelling elementwise ops, on scalars or on a CPU's vectors. */
#include "tensor/emit/emitter.h"
#include "tensor/toolchain/embedded.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

void kiln_add_functions(const kiln_emitter *e, kiln_text *source) {
    const char *files[KILN_OP_COUNT] = {0};
    for (int id = 0; id < e->terms->count; id++)
        files[e->terms->all[id]->op] = kiln_ops[e->terms->all[id]->op].file;
    for (int op = 0; op < KILN_OP_COUNT; op++) {
        bool wanted = files[op];
        for (int earlier = 0; wanted && earlier < op; earlier++)
            wanted = !files[earlier] || strcmp(files[earlier], files[op]) != 0;
        if (wanted) kiln_add_embedded(source, files[op]);
    }
}

const char *kiln_c_type(kiln_type type, bool vector) {
    static const char *const names[][2] = {
        {"i32", "vbool"}, {"i32", "vi32"}, {"i64", "vi64"}, {"f32", "vf32"}, {"f64", "vf64"}};
    return names[type][vector];
}

/* Reals are written as an integer times a power of two: exact, and with no decimal point for the
 * locale to change. */
const char *kiln_literal(kiln_emitter *e, double value, kiln_type type) {
    if (!kiln_type_is_real(type))
        return KILN_FORMAT(e, "((%s)%" PRId64 ")", kiln_c_type(type, false),
                           fabs(value) < 0x1p63 ? (int64_t)value : 0);
    if (type == KILN_TYPE_F32)
        value = fabs(value) < 0x1.ffffffp127 ? (float)value : value * INFINITY;
    const char *sign = signbit(value) ? "-" : "", *suffix = type == KILN_TYPE_F32 ? "f" : "";
    if (!isfinite(value))
        return KILN_FORMAT(e, "((%s)%s%s)", kiln_c_type(type, false), sign,
                           isnan(value) ? "K_NAN" : "K_INF");
    if (fabs(value) < 1e9 && value == floor(value))
        return KILN_FORMAT(e, "(%s%" PRId64 ".0%s)", sign, (int64_t)fabs(value), suffix);
    int exponent;
    uint64_t digits = (uint64_t)ldexp(frexp(fabs(value), &exponent), 53);
    int zeros = __builtin_ctzll(digits);
    return KILN_FORMAT(e, "(%s0x%" PRIx64 "p%d%s)", sign, digits >> zeros, exponent - 53 + zeros,
                       suffix);
}

const char *kiln_as_vector(kiln_emitter *e, kiln_expression x, kiln_type type) {
    if (x.is_vector) return x.text;
    if (type == KILN_TYPE_BOOL) return KILN_FORMAT(e, "((vbool){0} - ((%s) != 0))", x.text);
    return KILN_FORMAT(e, "((%s)(%s) - (%s){0})", kiln_c_type(type, false), x.text,
                       kiln_c_type(type, true));
}

const char *kiln_lane_of(kiln_emitter *e, kiln_expression x) {
    return x.is_vector ? KILN_FORMAT(e, "%s[l]", x.text) : x.text;
}

const char *kiln_convert(kiln_emitter *e, kiln_expression x, kiln_type from, kiln_type to) {
    if (from == to) return x.text;
    bool truth = from == KILN_TYPE_BOOL;
    if (x.is_vector)
        return KILN_FORMAT(e, "__builtin_convertvector(%s%s, %s)", truth ? "-" : "", x.text,
                           kiln_c_type(to, true));
    return KILN_FORMAT(e, "((%s)(%s%s))", kiln_c_type(to, false), x.text, truth ? " != 0" : "");
}

const char *kiln_c_bits(kiln_type type) {
    return type == KILN_TYPE_BOOL ? "vbool" : kiln_type_bytes(type) == 4 ? "vi32" : "vi64";
}

const char *kiln_select(kiln_emitter *e, const char *mask, const char *yes, const char *no,
                        kiln_type type) {
    return KILN_FORMAT(e, "K_SELECT(%s, %s, %s, %s, %s)", kiln_c_type(type, true),
                       kiln_c_bits(type), mask, yes, no);
}

/* Each inlined draw keeps some twenty round keys alive, and allocating registers among those of a
 * hundred scalar sites takes a C compiler most of a minute. */
static bool has_many_draws(const kiln_emitter *e) {
    enum { MOST_INLINED = 8 };
    int draws = 0;
    for (int i = 0; i < e->kernel->body.terms.count; i++)
        draws += kiln_op_is_draw(e->kernel->body.terms.items[i]->op);
    return draws > MOST_INLINED;
}

/* The op's own spelling, or the call to its function, on operands that are all alike. */
static const char *fill_in(kiln_emitter *e, kiln_op op, const char *suffix, const char *const *x) {
    const kiln_op_row *row = &kiln_ops[op];
    const char *text = "";
    if (!row->spelling) {
        for (int i = 0; i < row->arity; i++)
            text = KILN_FORMAT(e, "%s%s%s", text, i ? ", " : "", x[i]);
        if (!e->gpu && kiln_op_is_draw(op) && has_many_draws(e))
            return KILN_FORMAT(e, "K_CALLED(k_%s_%s)(%s)", row->name, suffix, text);
        return KILN_FORMAT(e, "k_%s_%s(%s)", row->name, suffix, text);
    }
    for (const char *c = row->spelling; *c; c++)
        text = *c == '$' ? KILN_FORMAT(e, "%s%s", text, x[*++c - '0'])
                         : KILN_FORMAT(e, "%s%c", text, *c);
    return text;
}

const char *kiln_spell(kiln_emitter *e, kiln_op op, kiln_type type, const kiln_type *types,
                       const kiln_expression *x, bool has_vector_form) {
    if (op == KILN_OP_CAST) return kiln_convert(e, x[0], types[0], type);
    const char *texts[KILN_MAX_OPERANDS] = {"", "", "", "", "", ""},
               *scalar = kiln_c_type(type, false);
    bool vector = false;
    int arity = kiln_ops[op].arity;
    for (int i = 0; i < arity; i++) vector |= x[i].is_vector;
    if (!vector || !has_vector_form) {
        for (int i = 0; i < arity; i++) texts[i] = kiln_lane_of(e, x[i]);
        const char *one = fill_in(e, op, scalar, texts);
        return vector ? KILN_FORMAT(e, "K_EACH(%s, %s)", kiln_c_type(type, true), one) : one;
    }
    for (int i = 0; i < arity; i++)
        texts[i] = kiln_op_is_draw(op) && i >= 2 ? x[i].text : kiln_as_vector(e, x[i], types[i]);
    if (op == KILN_OP_WHERE) return kiln_select(e, texts[0], texts[1], texts[2], type);
    bool is_long = kiln_op_is_draw(op) && types[0] == KILN_TYPE_I64;
    const char *text = fill_in(e, op, is_long ? "long_v" : "v", texts);
    if (kiln_ops[op].typing != KILN_TYPING_COMPARE) return text;
    return KILN_FORMAT(e, "__builtin_convertvector(%s, vbool)", text);
}

const char *kiln_combine(kiln_emitter *e, kiln_op op, kiln_type type, kiln_expression a,
                         kiln_expression b) {
    return kiln_spell(e, op == KILN_OP_MAX ? KILN_OP_MAXIMUM : KILN_OP_ADD, type,
                      (kiln_type[]){type, type}, (kiln_expression[KILN_MAX_OPERANDS]){a, b},
                      op != KILN_OP_MAX || type == e->terms->real);
}

const char *kiln_fold_vector(kiln_emitter *e, kiln_op op, kiln_type type, const char *vector) {
    if (type == e->terms->real)
        return KILN_FORMAT(e, "k_%s_lanes_v(%s)", op == KILN_OP_MAX ? "max" : "sum", vector);
    return KILN_FORMAT(e, "K_FOLD(%s, %s, %s)", kiln_c_type(type, false), vector,
                       kiln_combine(e, op, type, (kiln_expression){"folded", false},
                                    (kiln_expression){"item", false}));
}

const char *kiln_identity(kiln_emitter *e, kiln_op op, kiln_type type) {
    if (op == KILN_OP_MAX && !kiln_type_is_real(type))
        return kiln_literal(e, type == KILN_TYPE_I64 ? -0x1p62 : -INT32_MAX, type);
    return kiln_literal(e, op == KILN_OP_MAX ? -INFINITY : 0, type);
}
