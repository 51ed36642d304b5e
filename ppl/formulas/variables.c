/* Reading a formula's variables and its outcome: columns, arithmetic on them, and factors. */
#include "ppl/formulas/variables.h"

#include "io/data/array.h"
#include "io/text/cells.h"

#include <kiln/formulas.h>
#include <math.h>
#include <string.h>

kiln_run *kiln_formula_run(const char *call) {
    kiln_run *run = kiln_run_current(call);
    const kiln_declared_plate *open[KILN_MAX_RANK];
    if (run && (run->scan || kiln_run_plates(run, open)))
        kiln_fail("%s covers all rows, so call it outside plates and scans; kiln_subsample takes a "
                  "minibatch of its result",
                  call);
    return kiln_failed() ? NULL : run;
}

static bool calls_factor(const kiln_syntax *node) {
    return kiln_syntax_calls(node, "factor") || kiln_syntax_calls(node, "as.factor");
}

const char *kiln_column_named_by(const kiln_syntax *node) {
    static const char *const parts[] = {"year", "month", "day", "weekday", "hour", "date"};
    if (node->kind == KILN_SYNTAX_NAME) return node->word;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        if (kiln_syntax_calls(node, parts[i]) && node->left &&
            node->left->kind == KILN_SYNTAX_NAME && !node->left->next)
            return kiln_graph_format("%s(%s)", node->word, node->left->word);
    return NULL;
}

/* ---- Arithmetic ---- */

static kiln_tensor identity(kiln_tensor x) { return x; }

static const struct {
    const char *word;
    kiln_tensor (*apply)(kiln_tensor);
} functions[] = {{"I", identity},       {"offset", identity}, {"log", kiln_log},
                 {"log1p", kiln_log1p}, {"log2", kiln_log2},  {"log10", kiln_log10},
                 {"exp", kiln_exp},     {"sqrt", kiln_sqrt},  {"abs", kiln_abs},
                 {"sin", kiln_sin},     {"cos", kiln_cos},    {"floor", kiln_floor}};

static const struct binary {
    const char *word;
    kiln_tensor (*apply)(kiln_tensor, kiln_tensor);
} binaries[] = {{"+", kiln_add}, {"-", kiln_sub}, {"*", kiln_mul}, {"/", kiln_div},
                {"^", kiln_pow}, {"<", kiln_lt},  {"<=", kiln_le}, {">", kiln_gt},
                {">=", kiln_ge}, {"==", kiln_eq}, {"!=", kiln_ne}};

static bool is_comparison(const kiln_syntax *node) {
    while (kiln_syntax_is(node, "(") || kiln_syntax_calls(node, "I"))
        node = node->left ? node->left : node->right;
    return node->kind == KILN_SYNTAX_OPERATOR && strchr("<>=!", *node->word);
}

/* The code of the label that a string or a number spells; -1 on failure. */
static int32_t code_of(const kiln_run *run, const char *column, const kiln_syntax *label) {
    const char *word = label->kind == KILN_SYNTAX_STRING ? label->word : kiln_syntax_text(label);
    const int32_t *code = kiln_failed() ? NULL
                                        : kiln_recoding(kiln_tracer_labels(run->tracer, column),
                                                        (kiln_label_list){&word, 1});
    if (code && *code < 0) kiln_syntax_fail(label, "'%s' has no label '%s'", column, word);
    return code ? *code : -1;
}

static kiln_tensor apply_operator(kiln_run *run, const kiln_syntax *node) {
    const struct binary *row = binaries, *end = row + sizeof binaries / sizeof *binaries;
    if (!node->left) {
        kiln_tensor operand = kiln_expression_value(run, node->right);
        return *node->word == '-' ? kiln_neg(operand) : operand;
    }
    while (row < end && strcmp(row->word, node->word) != 0) row++;
    if (row == end)
        return kiln_syntax_fail(node, "'%s' has no meaning in arithmetic", node->word),
               (kiln_tensor){0};
    if (strchr("=!", *node->word) && node->left->kind == KILN_SYNTAX_NAME &&
        node->right->kind == KILN_SYNTAX_STRING) {
        kiln_tensor codes = kiln_codes(node->left->word);
        kiln_tensor level = kiln_integer(code_of(run, node->left->word, node->right));
        return kiln_cast(row->apply(codes, level), KILN_REAL);
    }
    kiln_tensor a = kiln_expression_value(run, node->left);
    kiln_tensor b = kiln_expression_value(run, node->right), result = row->apply(a, b);
    if (!is_comparison(node)) return result;
    return kiln_where(kiln_or(kiln_isnan(a), kiln_isnan(b)), NAN, result);
}

/* R divides by n - 1. */
static kiln_tensor scaled(const kiln_syntax *call, kiln_tensor x) {
    const char *name = kiln_syntax_text(call);
    kiln_tensor rows = kiln_sum(kiln_cast(kiln_not(kiln_isnan(x)), KILN_WIDE), 0);
    rows = kiln_frozen(kiln_graph_format("%s.rows", name), rows);
    kiln_tensor correction = kiln_cast(kiln_sqrt(kiln_sub(1, kiln_div(1, rows))), KILN_REAL);
    return kiln_mul(kiln_standardize(name, x), correction);
}

static kiln_tensor apply_function(kiln_run *run, const kiln_syntax *call) {
    const char *column = kiln_column_named_by(call);
    if (column) return kiln_cast(kiln_input(column), KILN_REAL);
    size_t i = 0, count = sizeof functions / sizeof *functions;
    while (i < count && strcmp(functions[i].word, call->word) != 0) i++;
    if (i == count && !kiln_syntax_calls(call, "scale"))
        kiln_syntax_fail(call,
                         "%s() is no function of numbers. Those are I, log, log1p, log2, log10, "
                         "exp, sqrt, abs, sin, cos, floor, scale and the parts of a date; a whole "
                         "term can also be "
                         "factor, relevel, bs, fourier or offset",
                         call->word);
    const kiln_syntax *x = NULL;
    if (kiln_failed() || !kiln_syntax_arguments(call, (const char *[]){"x", NULL}, 1, &x))
        return (kiln_tensor){0};
    return i < count ? functions[i].apply(kiln_expression_value(run, x))
                     : scaled(call, kiln_expression_rows(run, x));
}

kiln_tensor kiln_expression_value(kiln_run *run, const kiln_syntax *node) {
    kiln_tensor value = {0};
    if (kiln_failed()) return value;
    switch (node->kind) {
    case KILN_SYNTAX_NUMBER: value = kiln_scalar(node->number); break;
    case KILN_SYNTAX_NAME: value = kiln_cast(kiln_input(node->word), KILN_REAL); break;
    case KILN_SYNTAX_CALL: value = apply_function(run, node); break;
    case KILN_SYNTAX_OPERATOR: value = apply_operator(run, node); break;
    case KILN_SYNTAX_STRING: kiln_syntax_fail(node, "a column's name goes in `backticks`"); break;
    }
    kiln_syntax_blame(node);
    return value;
}

static kiln_tensor require_rows(const kiln_syntax *node, kiln_tensor value) {
    if (kiln_rank(value) != 1)
        kiln_syntax_fail(node, "this must have one value for each row, but has shape %s",
                         kiln_shape_format(kiln_shape_of(value)).chars);
    return value;
}

kiln_tensor kiln_expression_rows(kiln_run *run, const kiln_syntax *node) {
    return require_rows(node, kiln_expression_value(run, node));
}

double kiln_expression_constant(kiln_run *run, const kiln_syntax *node) {
    kiln_tensor value = kiln_expression_value(run, node);
    double number = kiln_failed() || kiln_rank(value) ? NAN : kiln_item(value);
    if (!isfinite(number)) kiln_syntax_fail(node, "this must be a single finite number");
    return number;
}

/* ---- Factors ---- */

/* Whether most are no numbers. A column of numbers with a stray word is an error, not a factor. */
static bool mostly_words(kiln_label_list list) {
    int64_t numbers = 0;
    for (int64_t i = 0; i < list.count; i++) numbers += kiln_labels_mark(list.labels + i, 1) != 0;
    return 2 * numbers <= list.count && list.count > 0;
}

/* Dates that are ambiguous, or have a stray among them, must not pass for a factor. */
static bool holds_faulty_dates(const kiln_data_array *array) {
    kiln_error_clear();
    return kiln_array_is_text(array) && !kiln_array_days(array) && kiln_failed();
}

/* Words such as "yes" can be read as numbers too. They are labels if `truths` says so. */
static bool holds_labels(const kiln_tracer *tracer, const char *name, bool truths) {
    const kiln_fitted_column *fitted = kiln_tracer_fitted(tracer, name, KILN_AS_CODES);
    const kiln_coded_column *coded = kiln_tracer_find_coded(tracer, name);
    if (coded && coded->order == KILN_AS_STATED && mostly_words(coded->levels)) return true;
    if (tracer->fitted && !(fitted && kiln_tracer_fitted(tracer, name, KILN_AS_NUMBERS)))
        return fitted != NULL;
    const kiln_data_array *array = kiln_data_find(tracer->spec.data, name);
    kiln_source numbers;
    kiln_coding own;
    bool labels = false;
    if (array && kiln_data_numbers(array, &numbers) == KILN_OK) {
        int64_t count = truths && array->column ? kiln_shape_count(array->shape) : 0;
        kiln_word word = KILN_WORD_MISSING;
        for (int64_t i = 0; i < count && word == KILN_WORD_MISSING; i++) {
            kiln_excerpt cell = kiln_array_excerpt(array, i);
            word = kiln_cell_word((kiln_cell){.chars = cell.chars, .length = strlen(cell.chars)},
                                  &(double){0});
        }
        labels = word == KILN_WORD_TRUTH || word == KILN_WORD_ANSWER;
    } else if (array && !holds_faulty_dates(array) &&
               kiln_data_labels(array, false, &own) == KILN_OK) {
        labels = mostly_words((kiln_label_list){own.labels, own.levels});
    }
    kiln_error_clear(); /* none was held before, and reading the column meets any fault again */
    return labels;
}

static void state_levels(const char *column, const kiln_syntax *list) {
    if (!kiln_syntax_calls(list, "c"))
        return (void)kiln_syntax_fail(list, "levels are listed as c(\"low\", \"high\")");
    int count = 0;
    for (const kiln_syntax *each = list->left; each; each = each->next) count++;
    const char **labels = (const char **)kiln_graph_alloc((size_t)count * sizeof *labels);
    count = 0;
    for (const kiln_syntax *each = list->left; labels && each; each = each->next)
        labels[count++] = each->kind == KILN_SYNTAX_STRING ? each->word : kiln_syntax_text(each);
    kiln_order_levels_of(column, count, labels);
}

/* Returns the column's name, or NULL on failure. */
static const char *read_factor(kiln_run *run, const kiln_syntax *node, kiln_covariate *into) {
    const kiln_syntax *given[2] = {0};
    const char *name = kiln_column_named_by(node);
    if (name) {
        into->codes = kiln_codes(name);
        kiln_syntax_blame(node);
        require_rows(node, into->codes);
        const kiln_coded_column *column = kiln_tracer_find_coded(run->tracer, name);
        if (!column) kiln_fail_absent(run->tracer, name);
        if (!kiln_syntax_blame(node) || !column) return NULL;
        into->count = kiln_levels(name);
        into->suffixes = column->levels.labels;
        return column->name;
    }
    if (kiln_syntax_calls(node, "relevel")) {
        if (!kiln_syntax_arguments(node, (const char *[]){"x", "ref", NULL}, 2, given)) return NULL;
        const char *column = read_factor(run, given[0], into);
        if (column && given[1]->kind != KILN_SYNTAX_STRING)
            kiln_syntax_fail(given[1], "the reference level goes in quotes");
        if (column) into->reference = code_of(run, column, given[1]);
        return kiln_failed() ? NULL : column;
    }
    if (!calls_factor(node)) return kiln_syntax_fail(node, "only a column can be a factor"), NULL;
    if (!kiln_syntax_arguments(node, (const char *[]){"x", "levels", NULL}, 1, given)) return NULL;
    if (given[1] && given[0]->kind != KILN_SYNTAX_NAME)
        kiln_syntax_fail(given[0], "only a column can be given levels");
    if (given[1]) state_levels(given[0]->word, given[1]);
    return kiln_syntax_blame(node) ? read_factor(run, given[0], into) : NULL;
}

static bool is_factor(const kiln_run *run, const kiln_syntax *node, bool truths) {
    if (node->kind == KILN_SYNTAX_NAME) return holds_labels(run->tracer, node->word, truths);
    return calls_factor(node) || kiln_syntax_calls(node, "relevel");
}

static bool read_fixed_factor(kiln_run *run, const kiln_syntax *node, kiln_covariate *into) {
    const char *name = read_factor(run, node, into);
    const kiln_coded_column *column = name ? kiln_tracer_find_coded(run->tracer, name) : NULL;
    if (!column) return false;
    if (into->count > column->seen)
        return kiln_syntax_fail(node,
                                "'%s' has the label '%s', for which the fit has no coefficient; "
                                "leave its rows out, or fit varying effects: (1 | %s)",
                                name, kiln_string_excerpt(into->suffixes[column->seen]).chars,
                                name);
    return into->count > 1 || kiln_syntax_fail(node, "the factor '%s' needs two levels", name);
}

bool kiln_covariate_read(kiln_run *run, const kiln_syntax *node, kiln_covariate *into) {
    static const char *const none[] = {""}, *const truths[] = {"FALSE", "TRUE"};
    *into = (kiln_covariate){.label = kiln_syntax_text(node), .count = 1, .suffixes = none};
    if (kiln_failed()) return false;
    if (is_factor(run, node, true)) return read_fixed_factor(run, node, into);
    if (kiln_syntax_calls(node, "bs")) return kiln_spline_basis(run, node, into);
    if (kiln_syntax_calls(node, "fourier")) return kiln_fourier_basis(run, node, into);
    into->numbers = kiln_expression_rows(run, node);
    if (!kiln_failed() && is_comparison(node)) {
        into->codes = kiln_cast(kiln_eq(into->numbers, 1), KILN_INT);
        into->numbers = kiln_where(kiln_isnan(into->numbers), NAN, 1.0);
        into->count = 2;
        into->suffixes = truths;
    }
    return kiln_syntax_blame(node);
}

/* ---- The outcome ---- */

/* In cbind(y, n - y) the trials are n, which prediction can read without y. */
static void read_counts(kiln_run *run, const kiln_syntax *call, kiln_outcome *outcome) {
    const kiln_syntax *given[2];
    if (!kiln_syntax_arguments(call, (const char *[]){"successes", "failures", NULL}, 2, given))
        return;
    outcome->value = kiln_expression_rows(run, given[0]);
    if (kiln_syntax_is(given[1], "-") && given[1]->left &&
        strcmp(kiln_syntax_text(given[1]->right), kiln_syntax_text(given[0])) == 0)
        outcome->trials = kiln_expression_value(run, given[1]->left);
    else
        outcome->trials = kiln_add(outcome->value, kiln_expression_value(run, given[1]));
}

const char *kiln_outcome_name(const kiln_syntax *node) {
    while (node->left && (kiln_syntax_calls(node, "cbind") || calls_factor(node) ||
                          kiln_syntax_calls(node, "relevel")))
        node = node->left;
    const char *column = kiln_column_named_by(node);
    return column ? column : kiln_syntax_text(node);
}

kiln_outcome kiln_response(const char *formula) {
    kiln_run *run = kiln_formula_run("kiln_response");
    const kiln_syntax *tree = run ? kiln_syntax_parse(formula) : NULL;
    kiln_outcome outcome = {.name = ""};
    if (tree && !kiln_syntax_is(tree, "~"))
        kiln_syntax_fail(&(kiln_syntax){.formula = tree->formula, .at = tree->formula},
                         "the outcome must come first, as in y ~ x");
    if (!tree || kiln_failed()) return outcome;
    const kiln_syntax *node = tree->left;
    outcome.name = kiln_outcome_name(node);
    outcome.trials = kiln_integer(1);
    if (kiln_syntax_calls(node, "cbind")) {
        read_counts(run, node, &outcome);
    } else if (!kiln_failed() && is_factor(run, node, false)) {
        kiln_covariate factor = {0};
        const char *name = read_factor(run, node, &factor);
        if (name) kiln_tracer_find_coded(run->tracer, name)->is_response = true;
        if (factor.reference) kiln_syntax_fail(node, "order an outcome with factor(y, levels = )");
        outcome.value = factor.codes, outcome.levels = factor.count;
    } else {
        outcome.value = kiln_expression_rows(run, node);
    }
    return kiln_syntax_blame(node) ? outcome : (kiln_outcome){.name = ""};
}
