/* Preparing a kiln_predictive: finding which columns can gain levels, and sizing its blocks. */
#include "inference/predict/prepared/predictive.h"

#include "base/cores.h"
#include "base/float_environment.h"
#include "inference/results/fingerprint.h"
#include "inference/runtime/particles.h"
#include "tensor/graph/node.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    PROBED_ROWS = 97,
    /* In a block of many rows: what a core's cache holds, and what repays a GPU's transfers. */
    CPU_NUMBERS = 1 << 16,
    GPU_NUMBERS = 1 << 20,
    MOST_BLOCK_ROWS = 1 << 14,
    GPU_WORKERS = 16 /* the host's part of a block takes longer than the GPU's */
};

typedef struct preparing {
    kiln_predictive *predictive;
    const kiln_posterior *fit;
    kiln_placement placement;
    kiln_block_trace probe; /* shows which sizes and numbers are the model's own */
    int64_t *spares;        /* by set, for the block at hand */
    int64_t scratch;
} preparing;

/* ---- What the probe shows ---- */

static void add_set(kiln_predictive *p, const kiln_fitted_column *column, const kiln_data *table) {
    const char **labels = KILN_NEW(&p->arena, const char *, column->levels + 1);
    for (int64_t i = 0; labels && i < column->levels; i++)
        labels[i] = kiln_arena_format(&p->arena, "%s", column->labels[i]);
    const kiln_data_array *array = kiln_stand_in_array(table, column->name);
    kiln_level_set set = {.name = kiln_arena_format(&p->arena, "%s", column->name),
                          .known = {labels, column->levels},
                          .as_text = column->reading.as_text,
                          .width =
                              array ? kiln_shape_count(kiln_data_shape(array)) / PROBED_ROWS : 0,
                          .family = p->set_count,
                          .refusal = column->is_outcome ? "it is an outcome" : NULL};
    if (kiln_failed()) return;
    set.index = kiln_label_index_create(set.known);
    p->sets[p->set_count++] = set;
}

static void join_families(kiln_predictive *p, const kiln_level_set *set, const char *other) {
    int from = set->family, to = from;
    for (int i = 0; i < p->set_count; i++)
        if (strcmp(p->sets[i].name, other) == 0) to = p->sets[i].family;
    for (int i = 0; i < p->set_count; i++)
        if (p->sets[i].family == from) p->sets[i].family = to;
}

static void list_sets(preparing *work) {
    kiln_predictive *p = work->predictive;
    const kiln_block_trace *probe = &work->probe;
    size_t most = (size_t)work->fit->training->arrays->count + 1;
    p->sets = KILN_NEW(&p->arena, kiln_level_set, most);
    work->spares = KILN_NEW(&p->arena, int64_t, most);
    for (const kiln_fitted_column *each = probe->posterior.columns; each && !kiln_failed();
         each = each->next)
        if (each->use == KILN_AS_CODES) add_set(p, each, probe->table);
    for (int i = 0; i < p->set_count; i++) {
        const kiln_coded_column *column =
            kiln_tracer_find_coded(probe->run.tracer, p->sets[i].name);
        if (column) join_families(p, &p->sets[i], column->first->name);
        if (column && column->host) join_families(p, &p->sets[i], column->host->name);
    }
}

static void list_fixed_arrays(const preparing *work) {
    kiln_predictive *p = work->predictive;
    const kiln_data *data = work->fit->options.data;
    for (const kiln_column_read *read = work->probe.run.tracer->reads; read && !kiln_failed();
         read = read->next) {
        if (kiln_stand_in_array(work->probe.table, read->name) ||
            !kiln_data_has(data, read->name) || read->use == KILN_AS_CODES)
            continue;
        kiln_fixed_array *fixed = KILN_NEW(&p->arena, kiln_fixed_array, 1);
        const kiln_data_array *array = kiln_data_find(data, read->name);
        if (!fixed || !array) return;
        *fixed = (kiln_fixed_array){p->fixed, kiln_arena_format(&p->arena, "%s", read->name), 0};
        kiln_fingerprint(array, KILN_AS_NUMBERS, (kiln_reading){0}, &fixed->fingerprint);
        p->fixed = fixed;
    }
}

/* Of the values that are likely to be stored: a site's, and the results of sums and products. */
static double numbers_in_row(const preparing *work) {
    const kiln_block_trace *probe = &work->probe;
    const kiln_graph *graph = probe->plan.graph;
    double most = PROBED_ROWS;
    for (int i = 0; i < probe->answers.count; i++) {
        kiln_shape shape = kiln_shape_of(probe->answers.values[i]);
        if (kiln_axis_of_size(shape, PROBED_ROWS) >= 0)
            most = fmax(most, (double)kiln_shape_count(shape));
    }
    most *= (double)work->predictive->draw_count;
    for (uint32_t id = 0; id < graph->node_count; id++)
        if (graph->nodes[id]->op == KILN_OP_SUM &&
            kiln_axis_of_size(graph->nodes[id]->shape, PROBED_ROWS) >= 0)
            most = fmax(most, (double)kiln_shape_count(graph->nodes[id]->shape));
    return most / PROBED_ROWS;
}

/* ---- Sizes ---- */

static int64_t rows_from(const preparing *work, int64_t least) {
    while (least < 2 || kiln_block_has_size(&work->probe, least) ||
           (double)least == kiln_training_fact(work->fit->training, "rows"))
        least++;
    return least;
}

/* The spare levels alone are an axis too. */
static bool is_taken(const preparing *work, int set, int64_t rows) {
    int64_t count = work->spares[set], size = work->predictive->sets[set].known.count + count;
    for (int i = 0; i < set; i++) {
        int64_t other = work->predictive->sets[i].known.count + work->spares[i];
        if (other == size || other == count || work->spares[i] == size) return true;
    }
    return count == rows || size == rows || rows_from(work, size) != size;
}

/* Every label of a block may be unseen. A negative `family` stands for all that can gain levels.
 * Returns whether there are any. */
static bool choose_spares(const preparing *work, int64_t rows, int family) {
    const kiln_predictive *p = work->predictive;
    bool any = false;
    for (int i = 0; i < p->set_count; i++) {
        const kiln_level_set *set = &p->sets[i];
        int64_t *count = &work->spares[i];
        *count = 0;
        for (int j = 0; j < p->set_count; j++)
            if (p->sets[j].family == set->family) *count += rows * p->sets[j].width;
        if (set->refusal || (family >= 0 && set->family != family)) *count = 0;
        while (*count && is_taken(work, i, rows)) ++*count;
        any |= *count > 0;
    }
    return any;
}

static void try_unseen_levels(const preparing *work, int64_t rows, int family) {
    kiln_predictive *p = work->predictive;
    if (!choose_spares(work, rows, family)) return;
    kiln_block_trace trace;
    kiln_status status = kiln_trace_block(&trace, p, work->fit, rows, work->spares, &work->probe);
    kiln_block_trace_free(&trace);
    if (status == KILN_OK || kiln_last_error_kind() == KILN_ERROR_MEMORY) return;
    const char *refusal = kiln_arena_format(&p->arena, "%s", kiln_error());
    if (refusal) kiln_error_clear();
    for (int i = 0; i < p->set_count; i++)
        if (work->spares[i]) p->sets[i].refusal = refusal;
}

/* ---- Blocks ---- */

static void describe_result(kiln_predictive *p, const kiln_block_trace *trace) {
    kiln_draws *empty = p->empty;
    for (const kiln_warning *each = trace->run.tracer->warnings; each; each = each->next)
        kiln_warn(&empty->warnings, "%s", each->text);
    p->row_axes = KILN_NEW(&p->arena, int, trace->answers.count + 1);
    for (int i = 0; i < trace->answers.count && !kiln_failed(); i++) {
        const kiln_site *site = trace->answers.sites[i];
        kiln_shape shape = kiln_site_shape(site);
        p->row_axes[i] = kiln_axis_of_size(shape, trace->posterior.rows);
        if (p->row_axes[i] >= 0) shape.sizes[p->row_axes[i]] = 1;
        kiln_drawn *drawn = kiln_draws_add(empty, site->name, shape, 0);
        if (drawn) drawn->predicted = site->predicted;
        if (drawn) kiln_drawn_label_axes(drawn, site, trace->run.tracer);
    }
}

/* Whether the model suits blocks at all is settled before any level is blamed. */
static kiln_status examine(preparing *work) {
    kiln_predictive *p = work->predictive;
    int64_t rows = rows_from(work, 0);
    kiln_block_trace trace;
    if (kiln_trace_block(&trace, p, work->fit, rows, NULL, &work->probe) == KILN_OK)
        describe_result(p, &trace);
    kiln_block_trace_free(&trace);
    kiln_error_append(work->fit->question == KILN_PREDICT_GUIDE
                          ? "; list only sites that take each row by itself"
                          : "; use kiln_predict, or list only sites that take each row by itself");
    for (int family = 0; family < p->set_count && !kiln_failed(); family++)
        try_unseen_levels(work, rows, family);
    return kiln_status_now();
}

static void add_block(preparing *work, kiln_block_kind kind, int64_t rows) {
    kiln_predictive *p = work->predictive;
    if (kiln_failed() || (!choose_spares(work, rows, -1) && kind == KILN_MANY_KNOWN_ROWS)) return;
    const int64_t *spares = kind == KILN_MANY_KNOWN_ROWS ? NULL : work->spares;
    kiln_block_trace trace;
    if (kiln_trace_block(&trace, p, work->fit, rows, spares, &work->probe) == KILN_OK) {
        int64_t room = kiln_compile_block(&p->blocks[kind], p, &trace, spares, &work->placement);
        if (room > work->scratch) work->scratch = room;
    }
    kiln_block_trace_free(&trace);
    const char *warning = kiln_failed() ? NULL : kiln_program_warning(p->blocks[kind].programs[0]);
    if (warning) kiln_warn(&p->empty->warnings, "%s", warning);
}

static kiln_status place(preparing *work) {
    const kiln_run_options *options = &work->fit->options;
    kiln_placement *placement = &work->placement;
    if (kiln_placement_resolve(options->device, options->workers, NULL, placement) != KILN_OK)
        return KILN_FAILED;
    int cores = kiln_usable_cores(),
        most = placement->gpu_count ? GPU_WORKERS * placement->gpu_count : KILN_MAX_WORKERS;
    if (!options->workers && placement->backend != KILN_REFERENCE)
        placement->workers = cores < most ? cores : most;
    work->predictive->workers = placement->workers;
    return placement->warning[0]
               ? kiln_warn(&work->predictive->empty->warnings, "%s", placement->warning)
               : KILN_OK;
}

static void add_workers(const preparing *work) {
    kiln_predictive *p = work->predictive;
    p->idle = KILN_NEW(&p->arena, int, p->workers);
    p->scratch = KILN_NEW(&p->arena, double *, p->workers);
    for (; p->idle_count < p->workers && !kiln_failed(); p->idle_count++) {
        p->idle[p->idle_count] = p->workers - 1 - p->idle_count;
        p->scratch[p->idle_count] = kiln_doubles(work->scratch);
    }
}

/* With `only_rows` it will be called once, on that many. */
static void prepare(preparing *work, int64_t only_rows) {
    kiln_predictive *p = work->predictive;
    if (place(work) != KILN_OK) return;
    double numbers = work->placement.gpu_count ? GPU_NUMBERS : CPU_NUMBERS, many = 0;
    if (kiln_trace_block(&work->probe, p, work->fit, PROBED_ROWS, NULL, NULL) == KILN_OK) {
        many = fmin(numbers / numbers_in_row(work), MOST_BLOCK_ROWS);
        list_sets(work);
        list_fixed_arrays(work);
    }
    if (!kiln_failed() && examine(work) == KILN_OK) {
        int64_t few = rows_from(work, (int64_t)fmin(many, (double)only_rows));
        add_block(work, KILN_FEW_ROWS, few);
        if (!only_rows && many > 2 * (double)few) {
            add_block(work, KILN_MANY_ROWS, rows_from(work, (int64_t)many));
            add_block(work, KILN_MANY_KNOWN_ROWS, rows_from(work, (int64_t)many));
        }
        add_workers(work);
    }
    kiln_block_trace_free(&work->probe);
}

/* ---- The calls ---- */

static kiln_predictive *create(const kiln_predict_options *options, kiln_prediction_kind question) {
    kiln_posterior fit;
    int64_t count = 0;
    kiln_predictive *p = NULL;
    if (kiln_posterior_load(&fit, options, question, &count) == KILN_OK && !(p = malloc(sizeof *p)))
        kiln_fail_memory();
    if (p)
        *p = (kiln_predictive){.draw_count = kiln_posterior_draw_count(&fit, count),
                               .budget = KILN_DRAW_BUDGET,
                               .empty = kiln_posterior_result(&fit),
                               .lock = PTHREAD_MUTEX_INITIALIZER,
                               .freed = PTHREAD_COND_INITIALIZER};
    if (p && !kiln_failed()) {
        p->empty->seed = fit.options.seed;
        bool once = question == KILN_PREDICT_GUIDE;
        prepare(&(preparing){.predictive = p, .fit = &fit},
                once ? kiln_rows_or_zero(fit.options.data) : 0);
        kiln_error_prepend("preparing the %s for any rows: ", once ? "guide" : "model");
    }
    kiln_posterior_close(&fit);
    return kiln_failed() ? (kiln_predictive_destroy(p), NULL) : p;
}

kiln_predictive *kiln_predictive_create_with(const kiln_predict_options *options) {
    KILN_DEFAULT_FENV;
    return create(options, KILN_PREDICT_SITES);
}

const char *kiln_predictive_warning(const kiln_predictive *predictive, int index) {
    return predictive ? kiln_draws_warning(predictive->empty, index) : NULL;
}

void kiln_predictive_destroy(kiln_predictive *p) {
    if (!p) return;
    for (int kind = 0; kind < KILN_BLOCK_KINDS; kind++)
        kiln_block_program_free(&p->blocks[kind], p->workers);
    for (int i = 0; i < p->set_count; i++) kiln_label_index_destroy(p->sets[i].index);
    for (int i = 0; p->scratch && i < p->workers; i++) free(p->scratch[i]);
    free(p->fitted_draws);
    kiln_draws_destroy(p->empty);
    pthread_mutex_destroy(&p->lock);
    pthread_cond_destroy(&p->freed);
    kiln_arena_free(&p->arena);
    free(p);
}

kiln_draws *kiln_encode_with(const kiln_predict_options *options) {
    KILN_DEFAULT_FENV;
    kiln_predictive *encoder = create(options, KILN_PREDICT_GUIDE);
    kiln_draws *draws = encoder ? kiln_predictive_draws_with(encoder, options->data, NULL) : NULL;
    for (int i = 0; draws && kiln_predictive_warning(encoder, i); i++)
        kiln_warn(&draws->warnings, "%s", kiln_predictive_warning(encoder, i));
    kiln_predictive_destroy(encoder);
    return kiln_draws_unless_failed(draws);
}
