/* Lets an error in a model give its file and line, by having each call note its own. The library's
 * sources do not include this, since their lines would hide the model's. Nothing here is meant for
 * direct use. */
#ifndef KILN_LINES_H
#define KILN_LINES_H

#include <kiln/formulas.h>
#include <kiln/linear_algebra.h>
#include <kiln/multivariate.h>
#include <kiln/scan.h>
#include <kiln/tables.h>

KILN_API void kiln_note_line_(const char *file, int line);

/* Most calls are macros that lift their operands, and the last of those is lifted just before. */
static inline kiln_tensor kiln_on_line_(kiln_tensor t, const char *file, int line) {
    kiln_note_line_(file, line);
    return t;
}
#undef KILN_TENSOR
#ifdef __cplusplus
#define KILN_TENSOR(x) kiln_on_line_(kiln_lift_(x), __FILE__, __LINE__)
#else
#define KILN_TENSOR(x)                                                                             \
    kiln_on_line_(KILN_TENSOR_AS_(x, KILN_JOIN(kiln_lifted_, __COUNTER__)), __FILE__, __LINE__)
#endif

/* For the others the line is noted inside a function, after the arguments have noted theirs. */
/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments are names, types and lists. */
#define KILN_WITH_LINE_(type, f, parameters, arguments) \
    static inline type f##_at_(const char *file, int line, KILN_SPREAD_ parameters) { \
        kiln_note_line_(file, line); \
        return f arguments; \
    }
#define KILN_VOID_WITH_LINE_(f, parameters, arguments) \
    static inline void f##_at_(const char *file, int line, KILN_SPREAD_ parameters) { \
        kiln_note_line_(file, line); \
        f arguments; \
    }
#define KILN_AT_LINE_(f, ...) f##_at_(__FILE__, __LINE__, __VA_ARGS__)
#undef KILN_CALL_AS_
#define KILN_CALL_AS_(o, set, function, type, positional, ...) __extension__({ \
    KILN_FILL_(o, set, type, __VA_ARGS__) \
    kiln_note_line_(__FILE__, __LINE__); \
    function(KILN_SPREAD_ positional &o); })
/* NOLINTEND(bugprone-macro-parentheses) */

KILN_WITH_LINE_(kiln_tensor, kiln_input, (const char *name), (name))
KILN_WITH_LINE_(kiln_tensor, kiln_codes, (const char *name), (name))
KILN_WITH_LINE_(int64_t, kiln_levels, (const char *name), (name))
KILN_WITH_LINE_(kiln_tensor, kiln_columns_of, (int count, const char *const *names), (count, names))
KILN_WITH_LINE_(kiln_tensor, kiln_standardize, (const char *name, kiln_tensor t), (name, t))
KILN_WITH_LINE_(kiln_tensor, kiln_plate_index, (const char *name), (name))
KILN_WITH_LINE_(int64_t, kiln_code, (const char *name, const char *label), (name, label))
KILN_WITH_LINE_(kiln_tensor, kiln_group_sum, (kiln_tensor t, const char *name), (t, name))
KILN_WITH_LINE_(kiln_tensor, kiln_group_mean, (kiln_tensor t, const char *name), (t, name))
KILN_WITH_LINE_(int64_t, kiln_table_rows, (const char *table), (table))
KILN_WITH_LINE_(kiln_tensor, kiln_sample_with, (const char *name, kiln_distribution distribution,
    const kiln_sample_options *options), (name, distribution, options))
KILN_WITH_LINE_(kiln_tensor, kiln_observe_with, (const char *name, kiln_distribution distribution,
    kiln_tensor value, const kiln_observe_options *options), (name, distribution, value, options))
KILN_WITH_LINE_(kiln_tensor, kiln_param_with, (const char *name, kiln_tensor initial, const
    kiln_param_options *options), (name, initial, options))
KILN_WITH_LINE_(int, kiln_plate_enter, (const char *name, int64_t size, const kiln_plate_options
    *options), (name, size, options))
KILN_WITH_LINE_(kiln_tensor, kiln_subsample_with, (kiln_tensor t, int axis, const
    kiln_subsample_options *options), (t, axis, options))
KILN_WITH_LINE_(kiln_tensor, kiln_arange, (int64_t size), (size))
KILN_WITH_LINE_(kiln_tensor, kiln_vector_of, (int64_t count, const double *values), (count, values))
KILN_WITH_LINE_(kiln_tensor, kiln_softmax, (kiln_tensor t, int axis), (t, axis))
KILN_WITH_LINE_(kiln_tensor, kiln_log_softmax, (kiln_tensor t, int axis), (t, axis))
KILN_WITH_LINE_(kiln_tensor, kiln_slice, (kiln_tensor t, int64_t start, int64_t stop, int axis), (t,
    start, stop, axis))
KILN_WITH_LINE_(kiln_tensor, kiln_flip, (kiln_tensor t, int axis), (t, axis))
KILN_WITH_LINE_(kiln_tensor, kiln_squeeze, (kiln_tensor t, int axis), (t, axis))
KILN_WITH_LINE_(kiln_tensor, kiln_transpose, (kiln_tensor t, int axis_a, int axis_b), (t, axis_a,
    axis_b))
KILN_WITH_LINE_(kiln_tensor, kiln_history, (kiln_tensor t), (t))
KILN_WITH_LINE_(kiln_tensor, kiln_cumsum, (kiln_tensor t, int axis), (t, axis))
KILN_WITH_LINE_(kiln_tensor, kiln_cholesky, (kiln_tensor a), (a))
KILN_WITH_LINE_(kiln_distribution, kiln_flat, (kiln_constraint constraint), (constraint))
KILN_WITH_LINE_(kiln_distribution, kiln_to_event, (kiln_distribution distribution, int rank),
    (distribution, rank))
KILN_WITH_LINE_(kiln_tensor, kiln_distribution_mean, (kiln_distribution distribution),
    (distribution))
KILN_WITH_LINE_(kiln_tensor, kiln_distribution_variance, (kiln_distribution distribution),
    (distribution))
KILN_WITH_LINE_(kiln_distribution, kiln_categorical, (kiln_tensor probs), (probs))
KILN_WITH_LINE_(kiln_distribution, kiln_categorical_logits, (kiln_tensor logits), (logits))
KILN_WITH_LINE_(kiln_distribution, kiln_one_hot_categorical, (kiln_tensor probs), (probs))
KILN_WITH_LINE_(kiln_distribution, kiln_one_hot_categorical_logits, (kiln_tensor logits), (logits))
KILN_WITH_LINE_(kiln_distribution, kiln_dirichlet, (kiln_tensor concentration), (concentration))
KILN_WITH_LINE_(kiln_distribution, kiln_discrete_hmm, (kiln_tensor initial_logits, kiln_tensor
    transition_logits, kiln_distribution observation, int64_t steps), (initial_logits,
    transition_logits, observation, steps))
KILN_WITH_LINE_(kiln_constraint, kiln_simplex, (int64_t size), (size))
KILN_WITH_LINE_(kiln_constraint, kiln_ordered, (int64_t size), (size))
KILN_WITH_LINE_(kiln_constraint, kiln_positive_ordered, (int64_t size), (size))
KILN_WITH_LINE_(kiln_constraint, kiln_zero_sum, (int64_t size), (size))
KILN_WITH_LINE_(kiln_constraint, kiln_corr_cholesky, (int64_t size), (size))
KILN_WITH_LINE_(kiln_constraint, kiln_lower_cholesky, (int64_t size), (size))
KILN_WITH_LINE_(kiln_constraint, kiln_positive_definite, (int64_t size), (size))
KILN_WITH_LINE_(kiln_tensor, kiln_index_with, (const char *name, const kiln_index_options *options),
    (name, options))
KILN_WITH_LINE_(kiln_tensor, kiln_design, (const char *terms, const char *formula), (terms, formula))
KILN_WITH_LINE_(kiln_tensor, kiln_design_product, (const char *terms, kiln_tensor coefficients),
    (terms, coefficients))
KILN_WITH_LINE_(kiln_outcome, kiln_response, (const char *formula), (formula))
static inline int64_t kiln_rows_at_(const char *file, int line) {
    kiln_note_line_(file, line);
    return kiln_rows();
}
KILN_VOID_WITH_LINE_(kiln_order_levels_of, (const char *name, int count, const char *const *labels),
    (name, count, labels))
KILN_VOID_WITH_LINE_(kiln_share_levels_of, (int count, const char *const *names), (count, names))

#define kiln_rows() kiln_rows_at_(__FILE__, __LINE__)
#define kiln_design(...) KILN_AT_LINE_(kiln_design, __VA_ARGS__)
#define kiln_design_product(...) KILN_AT_LINE_(kiln_design_product, __VA_ARGS__)
#define kiln_response(...) KILN_AT_LINE_(kiln_response, __VA_ARGS__)
#define kiln_order_levels_of(...) KILN_AT_LINE_(kiln_order_levels_of, __VA_ARGS__)
#define kiln_share_levels_of(...) KILN_AT_LINE_(kiln_share_levels_of, __VA_ARGS__)
#define kiln_index_with(...) KILN_AT_LINE_(kiln_index_with, __VA_ARGS__)
#define kiln_input(...) KILN_AT_LINE_(kiln_input, __VA_ARGS__)
#define kiln_codes(...) KILN_AT_LINE_(kiln_codes, __VA_ARGS__)
#define kiln_levels(...) KILN_AT_LINE_(kiln_levels, __VA_ARGS__)
#define kiln_columns_of(...) KILN_AT_LINE_(kiln_columns_of, __VA_ARGS__)
#define kiln_standardize(...) KILN_AT_LINE_(kiln_standardize, __VA_ARGS__)
#define kiln_plate_index(...) KILN_AT_LINE_(kiln_plate_index, __VA_ARGS__)
#define kiln_code(...) KILN_AT_LINE_(kiln_code, __VA_ARGS__)
#define kiln_group_sum(...) KILN_AT_LINE_(kiln_group_sum, __VA_ARGS__)
#define kiln_group_mean(...) KILN_AT_LINE_(kiln_group_mean, __VA_ARGS__)
#define kiln_table_rows(...) KILN_AT_LINE_(kiln_table_rows, __VA_ARGS__)
#define kiln_sample_with(...) KILN_AT_LINE_(kiln_sample_with, __VA_ARGS__)
#define kiln_observe_with(...) KILN_AT_LINE_(kiln_observe_with, __VA_ARGS__)
#define kiln_param_with(...) KILN_AT_LINE_(kiln_param_with, __VA_ARGS__)
#define kiln_plate_enter(...) KILN_AT_LINE_(kiln_plate_enter, __VA_ARGS__)
#define kiln_subsample_with(...) KILN_AT_LINE_(kiln_subsample_with, __VA_ARGS__)
#define kiln_arange(...) KILN_AT_LINE_(kiln_arange, __VA_ARGS__)
#define kiln_vector_of(...) KILN_AT_LINE_(kiln_vector_of, __VA_ARGS__)
#define kiln_softmax(...) KILN_AT_LINE_(kiln_softmax, __VA_ARGS__)
#define kiln_log_softmax(...) KILN_AT_LINE_(kiln_log_softmax, __VA_ARGS__)
#define kiln_slice(...) KILN_AT_LINE_(kiln_slice, __VA_ARGS__)
#define kiln_flip(...) KILN_AT_LINE_(kiln_flip, __VA_ARGS__)
#define kiln_squeeze(...) KILN_AT_LINE_(kiln_squeeze, __VA_ARGS__)
#define kiln_transpose(...) KILN_AT_LINE_(kiln_transpose, __VA_ARGS__)
#define kiln_history(...) KILN_AT_LINE_(kiln_history, __VA_ARGS__)
#define kiln_cumsum(...) KILN_AT_LINE_(kiln_cumsum, __VA_ARGS__)
#define kiln_cholesky(...) KILN_AT_LINE_(kiln_cholesky, __VA_ARGS__)
#define kiln_flat(...) KILN_AT_LINE_(kiln_flat, __VA_ARGS__)
#define kiln_to_event(...) KILN_AT_LINE_(kiln_to_event, __VA_ARGS__)
#define kiln_distribution_mean(...) KILN_AT_LINE_(kiln_distribution_mean, __VA_ARGS__)
#define kiln_distribution_variance(...) KILN_AT_LINE_(kiln_distribution_variance, __VA_ARGS__)
#define kiln_categorical(...) KILN_AT_LINE_(kiln_categorical, __VA_ARGS__)
#define kiln_categorical_logits(...) KILN_AT_LINE_(kiln_categorical_logits, __VA_ARGS__)
#define kiln_one_hot_categorical(...) KILN_AT_LINE_(kiln_one_hot_categorical, __VA_ARGS__)
#define kiln_one_hot_categorical_logits(...) \
    KILN_AT_LINE_(kiln_one_hot_categorical_logits, __VA_ARGS__)
#define kiln_dirichlet(...) KILN_AT_LINE_(kiln_dirichlet, __VA_ARGS__)
#define kiln_discrete_hmm(...) KILN_AT_LINE_(kiln_discrete_hmm, __VA_ARGS__)
#define kiln_simplex(...) KILN_AT_LINE_(kiln_simplex, __VA_ARGS__)
#define kiln_ordered(...) KILN_AT_LINE_(kiln_ordered, __VA_ARGS__)
#define kiln_positive_ordered(...) KILN_AT_LINE_(kiln_positive_ordered, __VA_ARGS__)
#define kiln_zero_sum(...) KILN_AT_LINE_(kiln_zero_sum, __VA_ARGS__)
#define kiln_corr_cholesky(...) KILN_AT_LINE_(kiln_corr_cholesky, __VA_ARGS__)
#define kiln_lower_cholesky(...) KILN_AT_LINE_(kiln_lower_cholesky, __VA_ARGS__)
#define kiln_positive_definite(...) KILN_AT_LINE_(kiln_positive_definite, __VA_ARGS__)
/* clang-format on */

#endif
