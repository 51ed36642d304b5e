/* The algebra of a formula's terms: crossing, nesting and removing them. */
#include "ppl/formulas/terms.h"

#include <math.h>
#include <string.h>

typedef struct term_list {
    int count;
    uint64_t at[KILN_MOST_TERMS];
} term_list;

static int place_in(const term_list *list, uint64_t term) {
    int i = 0;
    while (i < list->count && list->at[i] != term) i++;
    return i;
}

static void add(term_list *list, uint64_t term, const kiln_syntax *node) {
    if (kiln_failed() || place_in(list, term) < list->count) return;
    if (list->count < KILN_MOST_TERMS)
        list->at[list->count++] = term;
    else
        kiln_syntax_fail(node, "this makes over %d terms", KILN_MOST_TERMS);
}

static void add_products(term_list *list, const term_list *left, const term_list *right,
                         const kiln_syntax *node) {
    for (int i = 0; i < left->count && !kiln_failed(); i++)
        for (int j = 0; j < right->count; j++) add(list, left->at[i] | right->at[j], node);
}

static uint64_t union_of(const term_list *list) {
    uint64_t all = 0;
    for (int i = 0; i < list->count; i++) all |= list->at[i];
    return all;
}

static void add_variable(kiln_formula *formula, const kiln_syntax *node, term_list *list) {
    const char *label = kiln_syntax_text(node);
    int i = 0;
    while (i < formula->variable_count && strcmp(formula->labels[i], label) != 0) i++;
    if (i == KILN_MOST_VARIABLES)
        return (void)kiln_syntax_fail(node, "there are over %d variables", KILN_MOST_VARIABLES);
    if (i == formula->variable_count) {
        formula->variables[i] = node;
        formula->labels[formula->variable_count++] = label;
    }
    add(list, UINT64_C(1) << i, node);
}

/* An intercept can be added or removed, but not crossed. */
typedef enum role { CROSSED, ADDED = 1, REMOVED = -1 } role;

static void expand(kiln_formula *formula, const kiln_syntax *node, role as, term_list *list);

static void remove_terms(term_list *list, const term_list *unwanted) {
    int kept = 0;
    for (int i = 0; i < list->count; i++)
        if (place_in(unwanted, list->at[i]) == unwanted->count) list->at[kept++] = list->at[i];
    list->count = kept;
}

static void raise_terms(term_list *list, const term_list *base, const kiln_syntax *node) {
    double power = node->right->number;
    if (node->right->kind != KILN_SYNTAX_NUMBER || power < 1 || power != floor(power))
        return (void)kiln_syntax_fail(node, "'^' crosses terms a whole number of times; for a "
                                            "power of a number write I(x^0.5)");
    *list = *base;
    for (int i = 1; i < power && i < base->count && i < KILN_MOST_VARIABLES; i++) {
        term_list lower = *list;
        list->count = 0;
        add_products(list, base, &lower, node);
        if (list->count == lower.count && !memcmp(list->at, lower.at, sizeof lower.at)) break;
    }
}

/* `list` holds the left operand's terms, and gets the result. Its copies must stay out of the
 * frames of the recursion, which is as deep as a sum is long. */
__attribute__((noinline)) static void combine(term_list *list, const term_list *right,
                                              const kiln_syntax *node) {
    const term_list left = *list;
    char sign = *node->word;
    if (sign == '-') return remove_terms(list, right);
    if (sign == '^') return raise_terms(list, &left, node);
    if (sign == ':' || sign == '%') list->count = 0;
    if (sign == '+' || sign == '*' || sign == '/')
        for (int i = 0; i < right->count; i++)
            add(list, right->at[i] | (sign == '/' ? union_of(&left) : 0), node);
    if (sign == ':' || sign == '*') add_products(list, &left, right, node);
    for (int i = 0; sign == '%' && i < left.count; i++)
        add(list, left.at[i] | union_of(right), node);
}

/* Fills an empty list. */
static void expand(kiln_formula *formula, const kiln_syntax *node, role as, term_list *list) {
    if (!node || kiln_failed()) return;
    char sign = node->kind == KILN_SYNTAX_OPERATOR ? *node->word : '\0';
    if (node->kind == KILN_SYNTAX_NUMBER) {
        if (as == CROSSED || (node->number != 0 && node->number != 1))
            kiln_syntax_fail(node, "only 0 and 1 can be terms, and only added or removed; "
                                   "arithmetic goes inside I()");
        formula->has_intercept = (node->number == 1) == (as == ADDED);
    } else if (sign == '(') {
        expand(formula, node->right, as, list);
    } else if (sign == '~') {
        kiln_syntax_fail(node, "only one '~' can stand, after the outcome");
    } else if (!sign || !strchr("+-*/:%^", sign)) {
        add_variable(formula, node, list);
    } else {
        term_list *right = kiln_graph_alloc(sizeof *right);
        if (!right) return;
        if (sign != '+' && sign != '-') as = CROSSED;
        expand(formula, node->left, as, list);
        if (sign != '^') expand(formula, node->right, sign == '-' ? (role)-as : as, right);
        combine(list, right, node);
    }
}

static void set_aside(kiln_formula *formula, const term_list *list, uint64_t *set, int variable) {
    uint64_t bit = UINT64_C(1) << variable;
    for (int i = 0; i < list->count; i++) {
        if (list->at[i] == bit)
            *set |= bit;
        else if (list->at[i] & bit)
            kiln_syntax_fail(formula->variables[variable], "this can only be added to other terms");
    }
}

const kiln_formula *kiln_formula_of(const kiln_syntax *tree) {
    kiln_formula *formula = tree ? kiln_graph_alloc(sizeof *formula) : NULL;
    if (!formula) return NULL;
    formula->tree = kiln_syntax_is(tree, "~") ? tree->right : tree;
    formula->has_intercept = true;
    if (kiln_syntax_is(tree, "~") && kiln_syntax_is(tree->left, "~"))
        kiln_syntax_fail(tree, "only one '~' can stand, after the outcome");
    const char *outcome =
        kiln_syntax_is(tree, "~") && tree->left ? kiln_syntax_text(tree->left) : NULL;
    term_list list = {0};
    expand(formula, formula->tree, ADDED, &list);
    for (int i = 0; i < formula->variable_count; i++) {
        const kiln_syntax *node = formula->variables[i];
        if (outcome && strcmp(formula->labels[i], outcome) == 0 &&
            place_in(&list, UINT64_C(1) << i) < list.count)
            kiln_syntax_fail(node, "the outcome cannot also be a term");
        if (strcmp(formula->labels[i], ".") == 0)
            kiln_syntax_fail(node, "'.' does not stand for the other columns; list them");
        if (kiln_syntax_calls(node, "offset")) set_aside(formula, &list, &formula->offsets, i);
        if (kiln_syntax_is(node, "|") || kiln_syntax_is(node, "||"))
            set_aside(formula, &list, &formula->bars, i);
    }
    for (int order = 1; order <= formula->variable_count; order++)
        for (int i = 0; i < list.count; i++)
            if (__builtin_popcountll(list.at[i]) == order &&
                !(list.at[i] & (formula->offsets | formula->bars)))
                formula->terms[formula->term_count++] = list.at[i];
    return kiln_failed() ? NULL : formula;
}
