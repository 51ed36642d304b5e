/* The rules that a distribution's arguments must keep: as tests in the graph, and in words. */
#include "ppl/distribution/rules.h"

#include "base/number.h"
#include "ppl/distribution/constraint.h"
#include "tensor/simplex.h"

#include <math.h>

int kiln_rule_rank(kiln_argument_rule rule) {
    return rule >= KILN_RULE_LOWER_CHOLESKY ? 2 : rule >= KILN_RULE_SIMPLEX;
}

const char *kiln_rule_text(kiln_argument_rule rule) {
    static const char *const texts[] = {
        [KILN_RULE_NUMBER] = "a number",
        [KILN_RULE_LOGARITHM] = "finite or -inf",
        [KILN_RULE_FINITE] = "finite",
        [KILN_RULE_POSITIVE] = "positive and finite",
        [KILN_RULE_NONNEGATIVE] = "finite and not negative",
        [KILN_RULE_PROBABILITY] = "between 0 and 1",
        [KILN_RULE_ABOVE_PREVIOUS] = "finite and greater than the argument before it",
        [KILN_RULE_INTEGER] = "a whole number",
        [KILN_RULE_COUNT] = "a whole number that is not negative",
        [KILN_RULE_SIMPLEX] = "part of a vector of non-negative numbers that add up to 1",
        [KILN_RULE_ORDERED] = "part of an increasing vector of finite numbers",
        [KILN_RULE_LOWER_CHOLESKY] =
            "part of a finite lower triangular matrix with a positive diagonal",
        [KILN_RULE_POSITIVE_DEFINITE] = "part of a finite, symmetric, positive definite matrix"};
    return texts[rule];
}

bool kiln_rule_holds(kiln_argument_rule rule, double value, double previous) {
    switch (rule) {
    case KILN_RULE_NUMBER: return !isnan(value);
    case KILN_RULE_LOGARITHM: return value < INFINITY;
    case KILN_RULE_POSITIVE: return isfinite(value) && value > 0;
    case KILN_RULE_SIMPLEX:
    case KILN_RULE_NONNEGATIVE: return isfinite(value) && value >= 0;
    case KILN_RULE_PROBABILITY: return value >= 0 && value <= 1;
    case KILN_RULE_ABOVE_PREVIOUS: return isfinite(value) && value > previous;
    case KILN_RULE_INTEGER: return isfinite(value) && value == floor(value);
    case KILN_RULE_COUNT: return isfinite(value) && value == floor(value) && value >= 0;
    default: return isfinite(value);
    }
}

/* ---- In the graph ---- */

/* 1 for each vector that is off the simplex, and 0 for the others. */
static kiln_tensor off_simplex(kiln_tensor t) {
    if (kiln_is_marked_simplex(t)) return kiln_scalar(0);
    return kiln_unsqueeze(kiln_where(kiln_is_simplex(t), 0.0, 1.0), -1);
}

static kiln_tensor are_shares(kiln_tensor t) {
    kiln_tensor faults = kiln_for_each_vector(t, off_simplex);
    return kiln_rank(faults) ? kiln_eq(kiln_squeeze(faults, -1), 0) : kiln_truth();
}

static kiln_tensor rule_test(kiln_argument_rule rule, const kiln_tensor *argument) {
    kiln_tensor t = *argument, zero = kiln_scalar(0);
    switch (rule) {
    case KILN_RULE_POSITIVE:
    case KILN_RULE_NONNEGATIVE: return kiln_at_most(zero, t);
    case KILN_RULE_PROBABILITY:
        return kiln_both(kiln_at_most(zero, t), kiln_at_most(t, kiln_scalar(1)));
    case KILN_RULE_ABOVE_PREVIOUS: return kiln_at_most(argument[-1], t);
    case KILN_RULE_INTEGER: return kiln_is_whole(t);
    case KILN_RULE_COUNT: return kiln_both(kiln_at_most(zero, t), kiln_is_whole(t));
    case KILN_RULE_SIMPLEX: return are_shares(t);
    case KILN_RULE_ORDERED: return kiln_is_ordered(t);
    case KILN_RULE_LOWER_CHOLESKY: return kiln_is_lower_cholesky(t);
    case KILN_RULE_POSITIVE_DEFINITE: return kiln_is_positive_definite(t);
    default: return kiln_truth();
    }
}

kiln_tensor kiln_argument_test(const kiln_family *family, const kiln_tensor *arguments, int index,
                               bool all) {
    const kiln_argument *argument = &family->arguments[index];
    kiln_tensor holds = kiln_truth();
    if (all || !argument->self_checking)
        holds = kiln_all(rule_test(argument->rule, arguments + index),
                         argument->event_rank - kiln_rule_rank(argument->rule));
    return argument->test ? kiln_both(holds, argument->test(arguments)) : holds;
}

/* ---- In words ---- */

/* The first element of a vector or matrix at which its rule fails, or -1. Each is finite. */
typedef int64_t fault_finder(const double *values, int64_t size, kiln_text *note);

static kiln_number_text number(double value) { return kiln_number_rounded(value, 9); }

static int64_t find_wrong_sum(const double *values, int64_t size, kiln_text *note) {
    double sum = 0;
    for (int64_t i = 0; i < size; i++) sum += values[i];
    if (fabs(sum - 1) <= KILN_SET_TOLERANCE) return -1;
    kiln_text_add(note, "; they add up to %s", number(sum).chars);
    return 0;
}

static int64_t find_disorder(const double *values, int64_t size, kiln_text *note) {
    for (int64_t i = 1; i < size; i++) {
        if (values[i] > values[i - 1]) continue;
        kiln_text_add(note, "; the element before it is %s", number(values[i - 1]).chars);
        return i;
    }
    return -1;
}

static int64_t find_not_cholesky(const double *values, int64_t size, kiln_text *note) {
    for (int64_t i = 0; i < size * size; i++) {
        int64_t row = i / size, column = i % size;
        if (row == column && values[i] <= 0) return i;
        if (row >= column || values[i] == 0) continue;
        kiln_text_add(note, "; kiln_cholesky gives the factor of a covariance matrix");
        return i;
    }
    return -1;
}

/* Gaussian elimination meets a pivot that is not positive where a leading block stops being so. */
static int64_t find_bad_pivot(double *matrix, int64_t size) {
    for (int64_t k = 0; k < size; k++) {
        double pivot = matrix[k * size + k];
        if (!(pivot > 0)) return k;
        for (int64_t i = k + 1; i < size; i++)
            for (int64_t j = k + 1; j < size; j++)
                matrix[i * size + j] -= matrix[i * size + k] * matrix[k * size + j] / pivot;
    }
    return -1;
}

static int64_t find_not_definite(const double *values, int64_t size, kiln_text *note) {
    for (int64_t i = 0; i < size * size; i++) {
        int64_t row = i / size, column = i % size;
        double mirror = values[column * size + row];
        double scale = sqrt(fabs(values[row * (size + 1)] * values[column * (size + 1)]));
        if (fabs(values[i] - mirror) <= KILN_SET_TOLERANCE * scale) continue;
        kiln_text_add(note, "; the element across the diagonal is %s", number(mirror).chars);
        return i;
    }
    KILN_SCOPED double *copy = kiln_calloc((size_t)(size * size) + 1, sizeof *copy);
    if (!copy) return -1;
    for (int64_t i = 0; i < size * size; i++) copy[i] = values[i];
    int64_t k = find_bad_pivot(copy, size);
    if (k < 0) return -1;
    kiln_text_add(note, "; the block that ends at this element is not");
    return k * (size + 1);
}

static int64_t find_fault(kiln_argument_rule rule, kiln_argument_values given, kiln_text *note) {
    static fault_finder *const finders[] = {[KILN_RULE_SIMPLEX] = find_wrong_sum,
                                            [KILN_RULE_ORDERED] = find_disorder,
                                            [KILN_RULE_LOWER_CHOLESKY] = find_not_cholesky,
                                            [KILN_RULE_POSITIVE_DEFINITE] = find_not_definite};
    int64_t count = kiln_shape_count(given.shape);
    for (int64_t i = 0; i < count; i++) {
        if (kiln_rule_holds(rule, given.values[i], given.previous ? given.previous[i] : NAN))
            continue;
        if (isnan(given.values[i]))
            kiln_text_add(note, "; look for a missing value in the data that it uses, or the "
                                "logarithm or root of a negative number");
        return i;
    }
    fault_finder *finder = finders[rule];
    if (!finder) return -1;
    int64_t size = given.shape.sizes[given.shape.rank - 1];
    int64_t stride = kiln_rule_rank(rule) == 2 ? size * size : size;
    for (int64_t start = 0; start < count; start += stride) {
        int64_t found = finder(given.values + start, size, note);
        if (found >= 0) return start + found;
    }
    return -1;
}

bool kiln_argument_blame(const kiln_family *family, int index, kiln_argument_values given,
                         kiln_text *why) {
    const kiln_argument *argument = &family->arguments[index];
    const char *rule = kiln_rule_text(argument->rule);
    KILN_SCOPED_TEXT note = {0};
    int64_t at = find_fault(argument->rule, given, &note);
    for (int64_t i = 0; at < 0 && given.passed && i < kiln_shape_count(given.shape); i++) {
        if (given.passed[i] != 0) continue;
        at = i;
        rule = argument->must_be;
    }
    if (at >= 0) {
        kiln_text_add(why, "%s's %s", family->name, argument->name);
        kiln_text_add_position(why, given.shape, at);
        kiln_text_add(why, " is %s, but must be %s%s", number(given.values[at]).chars, rule,
                      kiln_text_string(&note));
    }
    return at >= 0;
}
