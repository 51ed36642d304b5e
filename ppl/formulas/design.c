/* Design matrices: treatment coding, the columns' names, and products with coefficients. */
#include "ppl/formulas/design.h"

#include <kiln/formulas.h>
#include <string.h>

/* ---- Coding ---- */

/* A factor loses its reference level where an earlier term spans the rest of this one. */
static uint64_t contrasts_in(const kiln_formula *formula, int term, uint64_t factors) {
    uint64_t contrasts = 0;
    for (uint64_t left = formula->terms[term] & factors; left; left &= left - 1) {
        uint64_t factor = left & -left, rest = formula->terms[term] & ~factor;
        bool spanned = !rest;
        for (int i = 0; i < term; i++) spanned |= !(rest & ~formula->terms[i]);
        if (spanned) contrasts |= factor;
    }
    return contrasts;
}

static kiln_tensor as_matrix(kiln_tensor numbers) {
    return kiln_rank(numbers) == 1 ? kiln_unsqueeze(numbers, 1) : numbers;
}

/* All products of the block's numbers with these, the former varying faster. */
static void multiply_numbers(kiln_term_block *block, kiln_tensor numbers, int64_t width) {
    if (!kiln_given(block->numbers)) {
        block->numbers = numbers;
    } else if (block->width * width == 1) {
        block->numbers = kiln_mul(block->numbers, numbers);
    } else {
        kiln_tensor products = kiln_mul(kiln_unsqueeze(as_matrix(block->numbers), 1),
                                        kiln_unsqueeze(as_matrix(numbers), 2));
        block->numbers = kiln_reshape(products, kiln_size(numbers, 0), block->width * width);
    }
    block->width *= width;
}

/* Repeats the block's columns for each column of the variable. Returns their new names. */
static const char **cross(kiln_term_block *block, const char **names,
                          const kiln_covariate *variable, bool contrast) {
    bool factor = kiln_given(variable->codes);
    int64_t count = block->count * (variable->count - contrast);
    const char **crossed = (const char **)kiln_graph_alloc((size_t)count * sizeof *crossed);
    int32_t *cell_of = kiln_graph_alloc(2 * (size_t)count * sizeof *cell_of);
    if (!crossed || !cell_of) return NULL;
    for (int64_t i = 0; i < count && !kiln_failed(); i++) {
        int64_t from = i % block->count, own = i / block->count;
        own += contrast && own >= variable->reference;
        cell_of[i] = (int32_t)(block->cell_of[from] + (factor ? own * block->cell_count : 0));
        cell_of[count + i] = (int32_t)(block->number_of[from] + (factor ? 0 : own * block->width));
        crossed[i] = kiln_graph_format("%s%s%s%s", names ? names[from] : "", names ? ":" : "",
                                       variable->label, variable->suffixes[own]);
    }
    block->label =
        names ? kiln_graph_format("%s:%s", block->label, variable->label) : variable->label;
    block->count = count, block->cell_of = cell_of, block->number_of = cell_of + count;
    block->has_numbers |= !factor;
    if (kiln_given(variable->numbers))
        multiply_numbers(block, variable->numbers, factor ? 1 : variable->count);
    if (!factor) return crossed;
    block->cell = kiln_given(block->cell)
                      ? kiln_add(block->cell, kiln_mul(variable->codes, block->cell_count))
                      : variable->codes;
    block->cell_count *= variable->count;
    return crossed;
}

static kiln_term_block ones(void) {
    static const int32_t zero = 0;
    return (kiln_term_block){.label = "(Intercept)",
                             .cell_count = 1,
                             .width = 1,
                             .count = 1,
                             .cell_of = &zero,
                             .number_of = &zero};
}

/* Refuses a matrix that is too wide before any of it is made. Cells count as columns. */
static size_t check_width(const kiln_formula *formula, const kiln_covariate *variables) {
    enum { MOST_NAME_BYTES = 1 << 27 };
    double total = 1, bytes = 0;
    for (int i = 0; i < formula->term_count; i++) {
        double count = 1, length = 0;
        int v = 0;
        for (uint64_t left = formula->terms[i]; left; left &= left - 1) {
            v = __builtin_ctzll(left);
            count *= (double)variables[v].count;
            length += (double)strlen(formula->labels[v]);
        }
        if ((total += count) > KILN_MOST_DESIGN_COLUMNS ||
            (bytes += count * length) > MOST_NAME_BYTES)
            return kiln_syntax_fail(formula->variables[v], "this makes over 1,000,000 columns, or "
                                                           "128 MiB of their names"),
                   0;
    }
    return (size_t)total;
}

/* Reads those that are in a term, and returns which are factors. */
static uint64_t read_variables(kiln_run *run, const kiln_formula *formula, kiln_covariate *into) {
    uint64_t used = 0, factors = 0;
    for (int i = 0; i < formula->term_count; i++) used |= formula->terms[i];
    for (int v = 0; v < formula->variable_count; v++)
        if (used >> v & 1 && kiln_covariate_read(run, formula->variables[v], &into[v]))
            factors |= (uint64_t)kiln_given(into[v].codes) << v;
    return factors;
}

kiln_model_matrix *kiln_model_matrix_of(kiln_run *run, const kiln_formula *formula,
                                        bool with_intercept) {
    if (!formula) return NULL;
    kiln_covariate variables[KILN_MOST_VARIABLES] = {0};
    uint64_t factors = read_variables(run, formula, variables);
    size_t most = kiln_failed() ? 0 : check_width(formula, variables);
    if (kiln_failed()) return NULL;
    const char **names = (const char **)kiln_graph_alloc(most * sizeof *names);
    kiln_model_matrix *matrix = kiln_graph_alloc(
        sizeof *matrix + ((size_t)formula->term_count + 1) * sizeof(kiln_term_block));
    if (!names || !matrix) return NULL;
    matrix->names.labels = names;
    if (formula->has_intercept && with_intercept) {
        matrix->blocks[matrix->block_count++] = ones();
        names[matrix->names.count++] = ones().label;
    }
    bool spans_ones = formula->has_intercept; /* else the first factor keeps all its levels */
    for (int i = 0; i < formula->term_count; i++) {
        uint64_t contrasts = contrasts_in(formula, i, factors), own = formula->terms[i] & factors;
        if (!spans_ones) contrasts &= ~(own & -own);
        spans_ones |= own != 0;
        kiln_term_block block = ones();
        const char **own_names = NULL;
        for (uint64_t left = formula->terms[i]; left && !kiln_failed(); left &= left - 1) {
            int v = __builtin_ctzll(left);
            own_names = cross(&block, own_names, &variables[v], contrasts >> v & 1);
            kiln_syntax_blame(formula->variables[v]);
        }
        if (!own_names || kiln_failed()) return NULL;
        block.first = matrix->names.count;
        for (int64_t j = 0; j < block.count; j++) names[matrix->names.count++] = own_names[j];
        matrix->blocks[matrix->block_count++] = block;
    }
    return matrix;
}

/* ---- Names ---- */

/* Coefficients are matched by position, so prediction must not have other columns than the fit. */
static void freeze_names(const kiln_run *run, const char *plate, kiln_label_list names) {
    uint64_t hash = 0;
    for (int64_t i = 0; i < names.count; i++) hash = kiln_hash_string(hash, names.labels[i]);
    double print = (double)(hash % 16777213); /* exact in float32 */
    const char *name = kiln_graph_format("%s.columns", plate);
    kiln_tensor kept = kiln_frozen_before(run, name);
    if (!kiln_given(kept))
        kiln_frozen(name, print);
    else if (kiln_item(kept) != print)
        kiln_fail("the columns of '%s' are not those that it had before; give predictions the "
                  "fit's formula, and a second formula another name or a KILN_SCOPE",
                  plate);
}

void kiln_model_matrix_name(kiln_run *run, kiln_model_matrix *matrix, const char *plate) {
    freeze_names(run, plate, matrix->names);
    const char *name = kiln_graph_string(kiln_scoped_plate_name(run, run->top, plate));
    if (!kiln_failed() && kiln_tracer_find_coded(run->tracer, name))
        kiln_fail("'%s' names both a column of labels and a formula's terms; rename one", plate);
    if (kiln_failed()) return;
    matrix->plate = (kiln_labelled_plate){run->tracer->labelled_plates, name, matrix->names};
    run->tracer->labelled_plates = &matrix->plate;
}

/* ---- Tensors ---- */

kiln_tensor kiln_for_all_rows(kiln_tensor value) {
    if (kiln_failed() || kiln_rank(value)) return value;
    return kiln_expand(value, (kiln_shape){1, {kiln_rows()}});
}

static kiln_tensor constant_of(const int32_t *values, int64_t count) {
    double *copy = kiln_graph_alloc((size_t)count * sizeof *copy);
    for (int64_t i = 0; copy && i < count; i++) copy[i] = values[i];
    return copy ? kiln_cast(kiln_vector_of(count, copy), KILN_INT) : (kiln_tensor){0};
}

kiln_tensor kiln_block_column(const kiln_term_block *block, int64_t column) {
    kiln_tensor value = kiln_given(block->numbers) ? block->numbers : kiln_scalar(1);
    if (block->width > 1) value = kiln_take(value, block->number_of[column], 1);
    if (!kiln_given(block->cell)) return value;
    return kiln_mul(value, kiln_eq(block->cell, block->cell_of[column]));
}

static kiln_tensor dense_columns(const kiln_term_block *block) {
    if (block->count == 1) return kiln_unsqueeze(kiln_for_all_rows(kiln_block_column(block, 0)), 1);
    if (!kiln_given(block->cell)) return block->numbers;
    kiln_tensor value = kiln_given(block->numbers) ? as_matrix(block->numbers) : kiln_scalar(1);
    if (block->width > 1) value = kiln_take(value, constant_of(block->number_of, block->count), 1);
    return kiln_mul(
        value, kiln_eq(kiln_unsqueeze(block->cell, 1), constant_of(block->cell_of, block->count)));
}

/* The coefficients of each row's cell, from a table that has 0 where a cell has no column. */
static kiln_tensor gather(const kiln_term_block *block, kiln_tensor coefficients) {
    int64_t size = block->cell_count * block->width;
    int32_t *places = kiln_graph_alloc(2 * (size_t)size * sizeof *places);
    if (!places) return (kiln_tensor){0};
    for (int64_t i = 0; i < block->count; i++) {
        int64_t at = block->cell_of[i] * block->width + block->number_of[i];
        places[at] = (int32_t)(block->first + i), places[size + at] = 1;
    }
    kiln_tensor table = kiln_where(constant_of(places + size, size),
                                   kiln_take(coefficients, constant_of(places, size), 0), 0.0);
    if (block->width > 1) table = kiln_reshape(table, block->cell_count, block->width);
    return kiln_take(table, block->cell, 0);
}

kiln_tensor kiln_block_product(const kiln_term_block *block, kiln_tensor coefficients) {
    kiln_tensor own = kiln_given(block->cell) ? gather(block, coefficients)
                      : block->width == 1
                          ? kiln_take(coefficients, block->first, 0)
                          : kiln_slice(coefficients, block->first, block->first + block->count, 0);
    if (kiln_given(block->numbers)) own = kiln_mul(block->numbers, own);
    return block->width > 1 ? kiln_sum(own, 1) : own;
}

/* ---- The calls ---- */

kiln_tensor kiln_design(const char *terms, const char *formula) {
    kiln_run *run = kiln_run_naming("kiln_design", terms) ? kiln_formula_run("kiln_design") : NULL;
    const kiln_formula *parsed = run ? kiln_formula_of(kiln_syntax_parse(formula)) : NULL;
    if (!parsed) return (kiln_tensor){0};
    if (parsed->bars | parsed->offsets)
        kiln_syntax_fail(parsed->variables[__builtin_ctzll(parsed->bars | parsed->offsets)],
                         "this has no columns in a design matrix; kiln_predictor takes it");
    if (!parsed->has_intercept && !parsed->term_count)
        kiln_syntax_fail(parsed->tree, "no term is left");
    kiln_model_matrix *matrix = kiln_model_matrix_of(run, parsed, true);
    if (!matrix) return (kiln_tensor){0};
    kiln_model_matrix_name(run, matrix, terms);
    kiln_tensor blocks[KILN_MOST_TERMS + 1] = {{0}};
    for (int i = parsed->has_intercept; i < matrix->block_count; i++)
        blocks[i] = dense_columns(&matrix->blocks[i]);
    if (parsed->has_intercept)
        blocks[0] = kiln_full(1.0, parsed->term_count ? kiln_size(blocks[1], 0) : kiln_rows(), 1);
    return kiln_concatenate_of(matrix->block_count, blocks, 1);
}

kiln_tensor kiln_design_product(const char *terms, kiln_tensor coefficients) {
    kiln_run *run = kiln_run_naming("kiln_design_product", terms);
    if (!run) return (kiln_tensor){0};
    const char *plate = kiln_scoped_plate_name(run, run->top, terms);
    const kiln_model_matrix *matrix =
        (const kiln_model_matrix *)kiln_tracer_labelled_plate(run->tracer, plate);
    kiln_shape shape = kiln_shape_of(coefficients);
    if (!matrix)
        kiln_fail("kiln_design_product: no kiln_design has been named '%s'", terms);
    else if (shape.rank != 1 || shape.sizes[0] != matrix->names.count)
        kiln_fail("kiln_design_product: '%s' has %lld columns, but the coefficients have shape %s",
                  terms, (long long)matrix->names.count, kiln_shape_format(shape).chars);
    kiln_tensor sum = kiln_scalar(0);
    for (int i = 0; matrix && i < matrix->block_count && !kiln_failed(); i++)
        sum = kiln_add(sum, kiln_block_product(&matrix->blocks[i], coefficients));
    return kiln_for_all_rows(sum);
}
