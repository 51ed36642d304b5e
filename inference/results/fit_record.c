/* Making the record of a training, and looking things up in it. */
#include "inference/results/fit_record.h"

#include "inference/predict/simulate.h"
#include "inference/svi/fit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const char *const kiln_column_kinds[3] = {
    [KILN_AS_NUMBERS] = "numbers", [KILN_AS_INDEX] = "index", [KILN_AS_CODES] = "codes"};

kiln_training *kiln_training_create(void) {
    kiln_training *training = calloc(1, sizeof *training);
    if (training && (training->arrays = kiln_values_create())) return training;
    free(training);
    return kiln_fail_memory(), NULL;
}

kiln_training *kiln_training_share(kiln_training *training) {
    if (training) atomic_fetch_add(&training->sharers, 1);
    return training;
}

void kiln_training_destroy(kiln_training *training) {
    if (!training || atomic_fetch_sub(&training->sharers, 1) > 0) return;
    for (kiln_kept_levels *each = training->levels, *next; each; each = next) {
        next = each->next;
        free(each->column);
        kiln_text_free(&each->labels);
        free(each);
    }
    kiln_values_destroy(training->arrays);
    free(training);
}

kiln_text *kiln_training_add_levels(kiln_training *training, const char *column) {
    kiln_kept_levels *levels = calloc(1, sizeof *levels);
    if (!levels) return kiln_fail_memory(), NULL;
    *levels = (kiln_kept_levels){.next = training->levels, .column = strdup(column)};
    training->levels = levels;
    return levels->column ? &levels->labels : (kiln_fail_memory(), NULL);
}

/* ---- Looking up ---- */

const char *kiln_training_name(const kiln_value *array, const char *kind) {
    size_t length = strlen(kind);
    bool of_kind = strncmp(array->name, kind, length) == 0 && array->name[length] == '/';
    return of_kind ? array->name + length + 1 : NULL;
}

const kiln_value *kiln_training_find(const kiln_training *training, const char *kind,
                                     const char *name) {
    kiln_text key = {0};
    kiln_text_add(&key, "%s/%s", kind, name);
    const kiln_value *found = kiln_values_find(training->arrays, kiln_text_string(&key));
    kiln_text_free(&key);
    return found;
}

double kiln_training_fact(const kiln_training *training, const char *name) {
    const kiln_value *fact = kiln_training_find(training, "fit", name);
    return fact ? fact->elements[0] : 0;
}

kiln_shape kiln_training_shape(const kiln_value *entry) {
    kiln_shape shape = {.rank = (int)entry->element_count - 1};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.sizes[axis] = (int64_t)entry->elements[axis + 1];
    return shape;
}

int64_t kiln_rows_or_zero(const kiln_data *data) {
    int64_t rows = 0;
    if (kiln_failed() || kiln_data_rows(data, &rows) == KILN_OK) return rows;
    kiln_error_clear();
    return 0;
}

/* ---- Fingerprints ---- */

/* Rounded to float32, so that a copy of the data in either precision is the same data. */
static uint32_t bits_at(kiln_source source, int64_t at) {
    float value = 0;
    switch (source.dtype) {
    case KILN_F64: value = (float)((const double *)source.values)[at]; break;
    case KILN_F32: value = ((const float *)source.values)[at]; break;
    case KILN_I64: value = (float)((const int64_t *)source.values)[at]; break;
    case KILN_I32: value = (float)((const int32_t *)source.values)[at]; break;
    case KILN_U8: value = ((const uint8_t *)source.values)[at]; break;
    }
    uint32_t bits = UINT32_MAX;
    if (!isnan(value)) memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Where an element of the corner of that shape lies in the whole array. */
static int64_t place_in(kiln_shape whole, kiln_shape corner, int64_t at) {
    int64_t place = 0, stride = 1;
    for (int axis = whole.rank; axis-- > 0; stride *= whole.sizes[axis]) {
        place += at % corner.sizes[axis] * stride;
        at /= corner.sizes[axis];
    }
    return place;
}

/* FNV-1a over words, spelled out since files keep it. A huge array is read in evenly spaced runs,
 * so that no process has to page in rows that belong to another. */
static double digest(const kiln_coding *values, kiln_shape whole, kiln_shape shape,
                     const int32_t *recoding) {
    enum { RUNS = 256, RUN = 1 << 14 };
    const uint64_t prime = UINT64_C(0x100000001b3);
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (int axis = 0; axis < shape.rank; axis++)
        hash = (hash ^ (uint64_t)shape.sizes[axis]) * prime;
    const kiln_source source = values->codes, table = {.values = recoding, .dtype = KILN_I32};
    const uint8_t *gaps = values->gaps.values;
    bool same = kiln_shape_equal(whole, shape);
    int64_t count = kiln_shape_count(shape), stride = count / RUNS > RUN ? count / RUNS : RUN;
    for (int64_t first = 0; first < count; first += stride)
        for (int64_t at = first; at < first + RUN && at < count; at++) {
            int64_t place = same ? at : place_in(whole, shape, at);
            uint32_t bits = recoding ? bits_at(table, ((const int32_t *)source.values)[place])
                                     : bits_at(source, place);
            if (gaps && gaps[place]) bits = UINT32_MAX;
            hash = (hash ^ bits) * prime;
            hash ^= hash >> 32;
        }
    return (double)(hash >> 12);
}

static kiln_status values_of(const kiln_data_array *array, kiln_column_use use,
                             kiln_reading reading, kiln_coding *values) {
    return use == KILN_AS_CODES ? kiln_data_labels(array, reading.as_text, values)
                                : kiln_data_numbers(array, &values->codes);
}

kiln_status kiln_fingerprint(const kiln_data_array *array, kiln_column_use use,
                             kiln_reading reading, double *print) {
    kiln_coding values = {0};
    if (values_of(array, use, reading, &values) != KILN_OK) return KILN_FAILED;
    *print = digest(&values, kiln_data_shape(array), kiln_data_shape(array), reading.recoding);
    return KILN_OK;
}

bool kiln_begins_alike(const kiln_data_array *array, kiln_column_use use, kiln_reading reading,
                       const kiln_value *entry) {
    kiln_shape whole = kiln_data_shape(array), part = kiln_training_shape(entry);
    bool fits = whole.rank == part.rank;
    for (int axis = 0; fits && axis < part.rank; axis++)
        fits = part.sizes[axis] <= whole.sizes[axis];
    kiln_coding values = {0};
    return fits && values_of(array, use, reading, &values) == KILN_OK &&
           digest(&values, whole, part, reading.recoding) == entry->elements[0];
}

/* ---- Which latents belong to rows ---- */

typedef struct survey {
    const kiln_trace *model;
    int64_t rows;
    bool table_is_plate; /* a plate of the table's rows holds an observation */
} survey;

static bool is_likelihood(const kiln_site *site) {
    return site->kind == KILN_SITE_FACTOR || site->observed || site->predicted;
}

static bool holds_table(const survey *known, const kiln_plate *plate) {
    return plate->size == known->rows && !kiln_tracer_coded(known->model->tracer, plate->name);
}

/* Whether the model has codes or an index with as many values as the plate has elements. */
static bool is_indexed(const kiln_tracer *tracer, const kiln_plate *plate) {
    for (const kiln_column_read *read = tracer->reads; read; read = read->next) {
        double low = 0, high = 0;
        kiln_bounds(read->tensor, &low, &high);
        if (read->use != KILN_AS_NUMBERS && high + 1 == (double)plate->size) return true;
    }
    return false;
}

/* The rows are the table's, or for want of those an observation's first axis that is no group. */
static bool is_of_rows(const survey *known, const kiln_plate *plate) {
    for (int i = 0; i < known->model->count; i++) {
        const kiln_site *site = known->model->sites[i];
        for (int axis = 0; is_likelihood(site) && axis < site->rank; axis++) {
            if (site->axes[axis] != plate) continue;
            if (holds_table(known, plate)) return true;
            if (axis == 0 && !known->table_is_plate && !is_indexed(known->model->tracer, plate))
                return true;
        }
    }
    return false;
}

static survey survey_of(const kiln_trace *model) {
    survey known = {.model = model, .rows = kiln_rows_or_zero(model->tracer->spec.data)};
    for (int i = 0; i < model->count; i++)
        for (int axis = 0; is_likelihood(model->sites[i]) && axis < model->sites[i]->rank; axis++) {
            const kiln_plate *plate = model->sites[i]->axes[axis];
            known.table_is_plate |= plate && holds_table(&known, plate);
        }
    return known;
}

static bool has_rows(const kiln_trace *model, const kiln_site *site, bool steps_count) {
    survey known = survey_of(model);
    for (int axis = 0; axis < site->rank; axis++) {
        const kiln_plate *plate = site->axes[axis];
        if (!plate || !is_of_rows(&known, plate)) continue;
        if (steps_count || !kiln_tracer_plate(model->tracer, plate->name)->is_scan) return true;
    }
    return false;
}

bool kiln_site_has_rows(const kiln_trace *model, const kiln_site *site) {
    return has_rows(model, site, true);
}

/* ---- Recording ---- */

static double *add(kiln_training *training, const char *kind, const char *name, kiln_shape shape) {
    return kiln_values_add(training->arrays, kiln_graph_format("%s/%s", kind, name), shape);
}

static void add_copy(kiln_training *training, const char *kind, const kiln_value *value) {
    double *copy = add(training, kind, value->name, kiln_value_shape(value));
    if (copy) memcpy(copy, value->elements, (size_t)value->element_count * sizeof *copy);
}

static void add_entry(kiln_training *training, const char *kind, const char *name, double first,
                      kiln_shape shape) {
    double *entry = add(training, kind, name, (kiln_shape){1, {shape.rank + 1}});
    if (!entry) return;
    entry[0] = first;
    for (int axis = 0; axis < shape.rank; axis++) entry[axis + 1] = (double)shape.sizes[axis];
}

static void add_scalar(kiln_training *training, const char *kind, const char *name, double value) {
    double *scalar = add(training, kind, name, (kiln_shape){0});
    if (scalar) *scalar = value;
}

static void add_column(kiln_training *training, const kiln_tracer *tracer, const char *name,
                       kiln_column_use use, kiln_reading reading) {
    const kiln_data_array *array = kiln_failed() ? NULL : kiln_data_find(tracer->spec.data, name);
    double print = 0;
    if (array && kiln_fingerprint(array, use, reading, &print) == KILN_OK)
        add_entry(training, kiln_column_kinds[use], name, print, kiln_data_shape(array));
}

static void add_within(kiln_training *training, const kiln_coded_column *host,
                       const kiln_coded_column *column) {
    if (host && host != column)
        add_scalar(training, "within", kiln_graph_format("%s/%s", host->name, column->name),
                   column->counted && column->first != host->first);
}

static void add_columns(kiln_training *training, const kiln_tracer *tracer) {
    for (const kiln_coded_column *each = tracer->coded; each; each = each->next) {
        add_column(training, tracer, each->name, KILN_AS_CODES, kiln_reading_of(tracer, each));
        kiln_text *labels = kiln_failed() ? NULL : kiln_training_add_levels(training, each->name);
        if (labels) kiln_text_add_labels(labels, each->levels);
        add_within(training, each->first, each);
        add_within(training, each->host ? each->host->first : NULL, each);
    }
    const kiln_column_read **reads = kiln_tracer_columns(tracer);
    for (int i = 0; reads && reads[i]; i++)
        if (reads[i]->use != KILN_AS_CODES)
            add_column(training, tracer, reads[i]->name, reads[i]->use, (kiln_reading){0});
    free((void *)reads);
}

static void note_outcome(kiln_training *training, const kiln_trace *model,
                         const kiln_column_read *read) {
    if (read->use == KILN_AS_NUMBERS || kiln_training_find(training, "outcome", read->name)) return;
    bool used = false;
    for (int i = 0; i < model->count; i++) {
        const kiln_site *site = model->sites[i];
        if (site->observed && kiln_kind_of(site->value) <= KILN_INT)
            kiln_find_uses(site->value, 1, &read->tensor, &used);
    }
    if (used) add_scalar(training, "outcome", read->name, 1);
}

static void add_parameters(kiln_training *training, const kiln_job *job, kiln_svi *fit) {
    const kiln_parameter *each = job->first.tracer->parameters;
    kiln_values *trained = fit && each ? kiln_job_variables(&fit->job) : NULL;
    for (; each && !kiln_failed(); each = each->next) {
        const kiln_value *value = kiln_values_find(trained, each->name);
        if (value) {
            add_copy(training, "param", value);
            continue;
        }
        kiln_tensor free = each->variable;
        if (kiln_data_has(job->request, each->name)) {
            kiln_shape shape = kiln_shape_of(each->constrained);
            free = kiln_unconstrain(each->constraint,
                                    kiln_given_array(job->request, "value", each->name, shape));
        }
        double *held = add(training, "param", each->name, kiln_shape_of(free));
        if (held) kiln_evaluate(1, &free, &held, (kiln_point){.seed = job->options.seed});
    }
    kiln_values_destroy(trained);
}

static void add_model(kiln_training *training, const kiln_job *job, kiln_svi *fit) {
    const kiln_trace *model = job->first.model;
    const kiln_data *data = job->options.data;
    add_columns(training, model->tracer);
    for (const kiln_column_read *read = model->tracer->reads; read; read = read->next)
        note_outcome(training, model, read);
    for (int i = 0; i < model->count; i++) {
        const kiln_site *site = model->sites[i];
        if (kiln_site_is_latent(site))
            add_entry(training, "latent", site->name, has_rows(model, site, false),
                      kiln_site_shape(site));
    }
    for (const kiln_declared_plate *each = model->tracer->plates; each; each = each->next)
        if (each->is_scan) add_scalar(training, "scan", each->plate.name, (double)each->plate.size);
    add_parameters(training, job, fit);
    add_scalar(training, "fit", "rows", (double)kiln_rows_or_zero(data));
    add_scalar(training, "fit", "step", fit ? (double)kiln_svi_steps(fit) : KILN_LATE_STEP);
    add_scalar(training, "fit", "thinned", fit == NULL);
    add_scalar(training, "fit", "precision", job->options.precision);
}

static kiln_status build_frozen(kiln_computation *plan, const kiln_job *job) {
    if (kiln_computation_begin(plan, &job->options, false, false) != KILN_OK) return KILN_FAILED;
    plan->model = kiln_tracer_run(plan->tracer, (kiln_run_spec){.model = job->options.model});
    if (!plan->model) return KILN_FAILED;
    plan->labelled = kiln_trace_log_joint(plan->model);
    for (const kiln_frozen_value *each = plan->tracer->frozen; each; each = each->next)
        kiln_computation_add_output(plan, (kiln_output){.name = each->name}, each->value);
    return kiln_status_now();
}

/* The workers compute them, so that each reads only its own rows. NULL on failure. */
static kiln_values *compute_frozen(kiln_job job) {
    kiln_values *frozen = NULL;
    int64_t taken = 0;
    if (kiln_job_start(&job) == KILN_OK && kiln_job_run(&job, 1, NULL, &taken) == KILN_OK)
        frozen = kiln_job_outputs(&job);
    kiln_job_finish(&job);
    return frozen;
}

static void add_frozen(kiln_training *training, kiln_job unstarted, const kiln_svi *fit) {
    kiln_values *computed = fit && fit->frozen ? NULL : compute_frozen(unstarted);
    const kiln_values *frozen = fit && fit->frozen ? fit->frozen : computed;
    for (int i = 0; i < kiln_values_count(frozen); i++)
        add_copy(training, "frozen", kiln_values_at(frozen, i));
    kiln_values_destroy(computed);
}

kiln_training *kiln_training_record(const kiln_run_options *options, kiln_svi *fit,
                                    const kiln_data *held) {
    kiln_warnings repeated = {0}; /* the fit has given them all */
    const kiln_job unstarted = {.options = *options,
                                .build = build_frozen,
                                .request = held,
                                .warnings = &repeated,
                                .parent = fit ? &fit->job : NULL};
    kiln_job traced = unstarted;
    kiln_training *training = kiln_training_create();
    kiln_graph *graph = traced.first.graph = kiln_graph_create();
    kiln_graph *outer = kiln_graph_enter(graph);
    if (training && graph && build_frozen(&traced.first, &traced) == KILN_OK) {
        add_model(training, &traced, fit);
        if (traced.first.output_count > 0 && !kiln_failed()) add_frozen(training, unstarted, fit);
    }
    kiln_graph_enter(outer);
    kiln_graph_destroy(graph);
    kiln_warnings_free(&repeated);
    if (!kiln_failed()) return training;
    kiln_training_destroy(training);
    return NULL;
}
