/* The slow search for the site, element and rule behind a log density that is not finite. */
#include "base/number.h"
#include "io/data/data.h"
#include "ppl/core/columns.h"
#include "ppl/core/index_faults.h"
#include "ppl/core/run.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* One batch element of one particle of one site, and where to evaluate it. */
typedef struct suspect {
    const kiln_tracer *tracer;
    const kiln_site *site;
    kiln_point point;
    int64_t particles;
    int64_t position; /* row-major, over particles and batch axes */
    int64_t event_count;
} suspect;

/* What is known about each element of the suspect's event. */
enum { VALUE, INSIDE, LOW, HIGH, FACTS };

static kiln_number_text number(double value) { return kiln_number_rounded(value, 9); }

/* All elements of t, broadcast to `shape`, for every particle; NULL on failure. */
static double *evaluate(const suspect *at, kiln_tensor t, kiln_shape shape) {
    t = kiln_expand(t, shape);
    if (at->particles > 1) t = kiln_particles(t, at->particles);
    return kiln_elements_of(t, at->point);
}

/* Copies the suspect's part of t, which broadcasts to `shape`: the site's batch axes and any more.
 * It is sliced out first, since a matrix for each of many rows might not fit in memory; only a
 * minibatch's axis, which cannot be indexed, is evaluated whole. */
static void extract(const suspect *at, kiln_tensor t, kiln_shape shape, int64_t count, double *to) {
    if (!kiln_given(t)) return;
    const kiln_site *site = at->site;
    int64_t rest = at->position, start = 0, stride = count;
    t = kiln_expand(t, shape);
    for (int axis = site->rank - site->event_rank - 1; axis >= 0; axis--) {
        int64_t size = site->sizes[axis], index = rest % size;
        rest /= size;
        if (site->axes[axis] && site->axes[axis]->batch < site->axes[axis]->size) {
            start += index * stride;
            stride *= size;
        } else {
            t = kiln_slice(t, index, index + 1, axis);
        }
    }
    KILN_SCOPED double *all = evaluate(at, t, kiln_shape_of(t));
    if (all) memcpy(to, all + rest * stride + start, (size_t)count * sizeof *to);
}

static double batch_element(const suspect *at, kiln_tensor t) {
    double value = NAN;
    extract(at, t, kiln_site_batch_shape(at->site), 1, &value);
    return value;
}

/* The position of the first element that is not finite, or -1. */
static int64_t first_fault(const suspect *at, kiln_tensor t, double *value) {
    kiln_shape shape = kiln_shape_of(t);
    KILN_SCOPED double *values = evaluate(at, t, shape);
    int64_t count = values ? kiln_shape_count(shape) * at->particles : 0, position = 0;
    while (position < count && isfinite(values[position])) position++;
    if (position < count) *value = values[position];
    return position < count ? position : -1;
}

static int64_t global_row(const suspect *at, const kiln_plate *plate, int64_t index) {
    if (!plate || plate->batch == plate->size) return index;
    KILN_SCOPED double *rows = kiln_elements_of(kiln_plate_rows(plate->id), at->point);
    return rows ? (int64_t)rows[index] : index;
}

/* "site 'y' at [12] (row 12 of plate 'homes'; radon.csv line 14, column 'y'): ", without the
 * last `hidden` axes of the element's index. */
static void add_place(const suspect *at, int64_t element, int hidden, kiln_text *why) {
    const kiln_site *site = at->site;
    int64_t index[KILN_MAX_RANK] = {0}, rest = at->position * at->event_count + element;
    int64_t in_data = 0, full_count = 1;
    for (int axis = site->rank - 1; axis >= 0; axis--) {
        index[axis] = global_row(at, site->axes[axis], rest % site->sizes[axis]);
        rest /= site->sizes[axis];
        in_data += index[axis] * full_count;
        full_count *= site->axes[axis] ? site->axes[axis]->size : site->sizes[axis];
    }
    kiln_text_add(why, "site '%s'%s", site->name, site->rank > hidden ? " at " : "");
    for (int axis = 0, rank = site->rank - hidden; axis < rank; axis++)
        kiln_text_add(why, "%c%" PRId64 "%s", axis ? ',' : '[', index[axis],
                      axis == rank - 1 ? "]" : "");
    int notes = 0;
    for (int axis = 0; axis < site->rank; axis++)
        if (site->axes[axis])
            kiln_text_add(why, "%srow %" PRId64 " of plate '%s'", notes++ ? ", " : " (",
                          index[axis], site->axes[axis]->name);
    const kiln_data_array *array = site->observed ? kiln_origin_of(at->tracer, site->value) : NULL;
    if (array && kiln_shape_count(kiln_data_shape(array)) == full_count)
        kiln_text_add(why, "%s%s", notes++ ? "; " : " (", kiln_data_locate(array, in_data).chars);
    kiln_text_add(why, "%s: ", notes ? ")" : "");
}

static bool blame_missing_value(const suspect *at, int64_t element, const double *facts,
                                kiln_text *why) {
    if (!at->site->observed || !isnan(facts[VALUE])) return false;
    add_place(at, element, 0, why);
    if (at->site->skip_missing)
        kiln_text_add(why,
                      "the observed value is missing, and %s cannot score the rest of its event "
                      "without it; leave such rows out with KILN_MASK",
                      at->site->distribution.density->family->name);
    else
        kiln_text_add(why, "the observed value is missing; leave such rows out with "
                           ".missing = KILN_SKIP, KILN_MASK or --drop-missing");
    return true;
}

/* The numbers of one argument, for each outer element of the suspect's event. */
typedef struct argument_table {
    const kiln_dist_input *input;
    kiln_shape inner;
    double *values, *previous, *passed;
} argument_table;

static double *tabulate(const suspect *at, const argument_table *table, kiln_tensor t) {
    const kiln_site *site = at->site;
    kiln_shape shape = kiln_site_shape(site);
    shape.rank -= site->distribution.density->core_rank;
    int64_t count = kiln_shape_count(table->inner);
    for (int axis = site->rank - site->event_rank; axis < shape.rank; axis++)
        count *= shape.sizes[axis];
    for (int axis = 0; axis < table->inner.rank && shape.rank < KILN_MAX_RANK; axis++)
        shape.sizes[shape.rank++] = table->inner.sizes[axis];
    double *values = kiln_graph_alloc((size_t)(count + 1) * sizeof *values);
    if (values) extract(at, t, shape, count, values);
    return values;
}

static argument_table tabulate_argument(const suspect *at, const kiln_dist_input *input) {
    const kiln_tensor *arguments = input->owner->arguments;
    const kiln_argument *argument = &input->owner->family->arguments[input->index];
    kiln_tensor previous = {0}, passed = {0}, widest = input->tensor;
    if (argument->rule == KILN_RULE_ABOVE_PREVIOUS) previous = arguments[input->index - 1];
    if (argument->test)
        passed = kiln_trailing_axes(argument->test(arguments), argument->event_rank);
    if (kiln_given(previous)) widest = kiln_add(widest, previous);
    if (kiln_given(passed)) widest = kiln_add(widest, passed);
    argument_table table = {.input = input, .inner = kiln_shape_of(widest)};
    int outer = table.inner.rank - input->inner_rank;
    kiln_shape own = table.inner;
    table.inner.rank = input->inner_rank;
    for (int axis = 0; axis < table.inner.rank; axis++)
        table.inner.sizes[axis] = outer + axis < 0 ? 1 : own.sizes[outer + axis];
    table.values = tabulate(at, &table, input->tensor);
    if (kiln_given(previous)) table.previous = tabulate(at, &table, previous);
    if (kiln_given(passed)) table.passed = tabulate(at, &table, passed);
    return table;
}

/* The suspect's row along its last batch axis of that full length, or -1. */
static int64_t row_among(const suspect *at, int64_t rows) {
    const kiln_site *site = at->site;
    int64_t rest = at->position;
    for (int axis = site->rank - site->event_rank - 1; axis >= 0; rest /= site->sizes[axis--]) {
        const kiln_plate *plate = site->axes[axis];
        if ((plate ? plate->size : site->sizes[axis]) == rows)
            return global_row(at, plate, rest % site->sizes[axis]);
    }
    return -1;
}

/* Names a column that the argument uses and that is blank in the suspect's row, if there is one. */
static void add_blank_cell(const suspect *at, kiln_tensor argument, kiln_text *why) {
    for (const kiln_column_read *read = at->tracer->reads; read; read = read->next) {
        if (read->use != KILN_AS_NUMBERS || kiln_absent_in(at->tracer, read->tensor)) continue;
        const kiln_data_array *array = kiln_data_find(at->tracer->spec.data, read->name);
        kiln_source source;
        if (!array || kiln_data_numbers(array, &source) != KILN_OK) return;
        kiln_shape shape = kiln_data_shape(array);
        int64_t row = shape.rank == 1 ? row_among(at, shape.sizes[0]) : -1;
        if (row < 0 || !isnan(kiln_item(kiln_at(kiln_array(read->name, source, shape), row))))
            continue;
        kiln_tensor other = kiln_neg(read->tensor);
        if (kiln_same(kiln_rewrite(argument, 1, &read->tensor, &other), argument)) continue;
        kiln_text_add(why,
                      ". It uses %s, which is missing; fill that in, or leave such rows out "
                      "with KILN_MASK",
                      kiln_data_locate(array, row).chars);
        return;
    }
}

/* `unit` counts the outer elements of the event, each of which has `core_count` elements. */
static bool blame_argument(const suspect *at, const argument_table *table, int64_t unit,
                           int64_t core_count, kiln_text *why) {
    int64_t start = unit * kiln_shape_count(table->inner);
    kiln_argument_values given = {table->inner, table->values + start,
                                  table->previous ? table->previous + start : NULL,
                                  table->passed ? table->passed + start : NULL};
    KILN_SCOPED_TEXT cause = {0};
    bool blamed =
        kiln_argument_blame(table->input->owner->family, table->input->index, given, &cause);
    if (blamed) {
        add_place(at, unit * core_count, at->site->distribution.density->core_rank, why);
        kiln_text_add(why, "%s", kiln_text_string(&cause));
        if (isnan(given.values[0])) add_blank_cell(at, table->input->tensor, why);
    }
    return blamed;
}

static bool is_moving(kiln_tensor bound) { return kiln_given(bound) && !kiln_is_data(bound); }

static bool blame_value(const suspect *at, int64_t element, const double *facts, kiln_text *why) {
    const kiln_site *site = at->site;
    if (isfinite(facts[VALUE]) && facts[INSIDE] != 0) return false;
    add_place(at, element, 0, why);
    kiln_text_add(why, "the %svalue is %s, but under %s%s it must be ",
                  site->observed ? "observed " : "", number(facts[VALUE]).chars,
                  site->distribution.density->family->name,
                  site->constraint.type ? " and its .constraint" : "");
    if (isfinite(facts[VALUE]))
        kiln_constraint_describe_at(site->support, facts[LOW], facts[HIGH], why);
    else
        kiln_text_add(why, "finite");
    if (site->observed && isfinite(facts[VALUE]) &&
        (is_moving(site->support.low) || is_moving(site->support.high)))
        kiln_text_add(why,
                      "; its latents need a .constraint that keeps the data within those bounds");
    return true;
}

/* Every rule holds, and yet the density is zero or infinite. */
static void blame_density(const suspect *at, double log_prob, double value,
                          const argument_table *tables, kiln_text *why) {
    const kiln_dist *density = at->site->distribution.density;
    add_place(at, 0, density->core_rank, why);
    kiln_text_add(why, "the log density is %s %s the value %s under %s", number(log_prob).chars,
                  at->event_count > 1 ? "for the event that starts with" : "for",
                  number(value).chars, density->family->name);
    for (int i = 0; i < density->argument_count; i++)
        kiln_text_add(why, "%s%s = %s%s%s", i ? ", " : "(", density->family->arguments[i].name,
                      number(tables[i].values[0]).chars, tables[i].inner.rank ? " ..." : "",
                      i == density->argument_count - 1 ? ")" : "");
}

static kiln_tensor inside_each(kiln_constraint constraint, kiln_tensor value) {
    return kiln_trailing_axes(kiln_constraint_contains(constraint, value),
                              kiln_constraint_event_rank(constraint));
}

/* The facts about each element of the event, one element after another. */
static double *tabulate_facts(const suspect *at) {
    const kiln_site *site = at->site;
    kiln_tensor inside = kiln_and(inside_each(site->distribution.density->support, site->value),
                                  inside_each(site->constraint, site->value));
    const kiln_tensor wanted[FACTS] = {site->value, inside, site->support.low, site->support.high};
    double *facts = kiln_graph_alloc((size_t)at->event_count * (FACTS + 1) * sizeof *facts);
    if (!facts) return NULL;
    double *column = facts + at->event_count * FACTS;
    for (int fact = 0; fact < FACTS; fact++) {
        extract(at, wanted[fact], kiln_site_shape(site), at->event_count, column);
        for (int64_t i = 0; i < at->event_count; i++) facts[i * FACTS + fact] = column[i];
    }
    return facts;
}

/* One outer element: first what is missing, then its arguments, then its value. */
static bool blame_unit(const suspect *at, const argument_table *tables, const double *facts,
                       int64_t unit, int64_t core_count, kiln_text *why) {
    const kiln_site *site = at->site;
    int64_t first = unit * core_count, end = first + core_count;
    int64_t missing = 0;
    for (int64_t i = first; i < end; i++) missing += isnan(facts[i * FACTS + VALUE]) != 0;
    bool in_part = site->skip_missing && site->distribution.density->log_prob_of_part;
    if (site->skip_missing && missing == core_count && !in_part) return false;
    for (int64_t i = first; i < end && !in_part; i++)
        if (blame_missing_value(at, i, facts + i * FACTS, why)) return true;
    for (; tables->input; tables++)
        if (blame_argument(at, tables, unit, core_count, why)) return true;
    for (int64_t i = first; i < end; i++) {
        if (site->skip_missing && isnan(facts[i * FACTS + VALUE])) continue;
        if (blame_value(at, i, facts + i * FACTS, why)) return true;
    }
    return false;
}

static void explain_sample(const suspect *at, double log_prob, kiln_text *why) {
    const kiln_site *site = at->site;
    const kiln_dist *density = site->distribution.density;
    const kiln_dist_input *inputs = kiln_dist_inputs(density);
    size_t count = 0;
    for (const kiln_dist_input *in = inputs; in; in = in->next) count++;
    argument_table *tables = kiln_graph_alloc((count + 1) * sizeof *tables);
    for (count = 0; tables && inputs; inputs = inputs->next)
        tables[count++] = tabulate_argument(at, inputs);
    const double *facts = tabulate_facts(at);
    if (!tables || !facts || kiln_failed()) return;

    int64_t core_count = 1;
    for (int axis = site->rank - density->core_rank; axis < site->rank; axis++)
        core_count *= site->sizes[axis];
    for (int64_t unit = 0; unit * core_count < at->event_count; unit++)
        if (blame_unit(at, tables, facts, unit, core_count, why)) return;
    blame_density(at, log_prob, facts[VALUE], tables, why);
}

static bool diagnose_scored(suspect *at, kiln_text *why) {
    const kiln_site *site = at->site;
    double weighted = 0;
    at->position = first_fault(at, site->weighted_log_prob, &weighted);
    if (at->position < 0) return false;
    if (isnan(weighted) && kiln_site_blame_index(site, at->point, why)) return true;
    for (int axis = site->rank - site->event_rank; axis < site->rank; axis++)
        at->event_count *= site->sizes[axis];
    if (at->event_count == 0) return false;

    double log_prob = batch_element(at, site->log_prob);
    if (site->kind == KILN_SITE_SAMPLE && !isfinite(log_prob)) {
        explain_sample(at, log_prob, why);
        return true;
    }
    add_place(at, 0, 0, why);
    if (isfinite(log_prob))
        kiln_text_add(why, "its scale must be finite and not negative");
    else
        kiln_text_add(why, "the factor is %s, but must be finite", number(log_prob).chars);
    return true;
}

static bool diagnose_parameter(suspect *at, kiln_text *why) {
    const kiln_parameter *parameter = kiln_tracer_parameter(at->tracer, at->site->name);
    if (!parameter) return false;
    double value = 0;
    at->particles = 1;
    int64_t rest = first_fault(at, parameter->variable, &value);
    if (rest < 0) return false;
    kiln_shape shape = kiln_shape_of(parameter->variable);
    kiln_text_add(why, "parameter '%s'%s", parameter->name, shape.rank ? " at " : "");
    kiln_text_add_position(why, shape, rest);
    kiln_text_add(why, ": its unconstrained value is %s; its initial value must be ",
                  number(value).chars);
    kiln_constraint_describe(parameter->constraint, why);
    if (parameter->constraint.type) kiln_text_add(why, ", and not on the boundary");
    return true;
}

bool kiln_trace_diagnose(const kiln_trace *trace, kiln_point point, int64_t particles,
                         kiln_text *why) {
    KILN_IN_GRAPH(trace->tracer->graph);
    bool found = false;
    /* In the order they ran, so that a cause comes before its effects. */
    for (int i = 0; i < trace->count && !found && !kiln_failed(); i++) {
        suspect at = {.tracer = trace->tracer,
                      .site = trace->sequence[i],
                      .point = point,
                      .particles = particles > 1 ? particles : 1,
                      .event_count = 1};
        if (at.site->kind == KILN_SITE_PARAM)
            found = diagnose_parameter(&at, why);
        else if (at.site->kind != KILN_SITE_DETERMINISTIC)
            found = diagnose_scored(&at, why);
    }
    return found && !kiln_failed();
}
