/* The slow search for the site, element and rule behind a log density that is not finite. */
#include "io/data.h"
#include "io/number.h"
#include "ppl/run.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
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
enum { VALUE, INSIDE, LOW, HIGH, ARGUMENTS, FACTS = ARGUMENTS + KILN_MAX_ARGUMENTS };

static kiln_number_text number(double value) { return kiln_number_rounded(value, 9); }

/* All elements of t, broadcast to `shape`, for every particle; NULL on failure. */
static double *evaluate(const suspect *at, kiln_tensor t, kiln_shape shape) {
    t = kiln_expand(t, shape);
    if (at->particles > 1) t = kiln_particles(t, at->particles);
    if (kiln_failed()) return NULL;
    double *values = calloc((size_t)kiln_shape_count(kiln_shape_of(t)) + 1, sizeof *values);
    if (!values) kiln_fail_memory();
    if (values && kiln_evaluate(1, &t, &values, at->point) == KILN_OK) return values;
    free(values);
    return NULL;
}

/* Copies the suspect's part of t, which broadcasts to `shape`. */
static void extract(const suspect *at, kiln_tensor t, kiln_shape shape, int64_t count, double *to) {
    double *all = kiln_given(t) ? evaluate(at, t, shape) : NULL;
    if (all) memcpy(to, all + at->position * count, (size_t)count * sizeof *to);
    free(all);
}

static double batch_element(const suspect *at, kiln_tensor t) {
    double value = NAN;
    extract(at, t, kiln_site_batch_shape(at->site), 1, &value);
    return value;
}

/* The position of the first element that is not finite, or -1. */
static int64_t first_fault(const suspect *at, kiln_tensor t, double *value) {
    kiln_shape shape = kiln_shape_of(t);
    double *values = evaluate(at, t, shape);
    int64_t count = values ? kiln_shape_count(shape) * at->particles : 0, position = 0;
    while (position < count && isfinite(values[position])) position++;
    if (position < count) *value = values[position];
    free(values);
    return position < count ? position : -1;
}

static int64_t global_row(const suspect *at, const kiln_plate *plate, int64_t index) {
    if (!plate || plate->batch == plate->size) return index;
    suspect one = {.point = at->point, .particles = 1, .position = index};
    double row = (double)index;
    extract(&one, kiln_plate_rows(plate->id), (kiln_shape){1, {plate->batch}}, 1, &row);
    return (int64_t)row;
}

static void add_index(const int64_t *index, int rank, kiln_text *why) {
    for (int axis = 0; axis < rank; axis++)
        kiln_text_add(why, "%s%" PRId64 "%s", axis ? "," : "[", index[axis],
                      axis == rank - 1 ? "]" : "");
}

/* "site 'y' at [12] (row 12 of plate 'homes'; radon.csv line 14, column 'y'): " */
static void add_place(const suspect *at, int64_t element, kiln_text *why) {
    const kiln_site *site = at->site;
    int64_t index[KILN_MAX_RANK] = {0}, rest = at->position * at->event_count + element;
    int64_t in_data = 0, full_count = 1;
    for (int axis = site->rank - 1; axis >= 0; axis--) {
        index[axis] = global_row(at, site->axes[axis], rest % site->sizes[axis]);
        rest /= site->sizes[axis];
        in_data += index[axis] * full_count;
        full_count *= site->axes[axis] ? site->axes[axis]->size : site->sizes[axis];
    }
    kiln_text_add(why, "site '%s'%s", site->name, site->rank ? " at " : "");
    add_index(index, site->rank, why);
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
    add_place(at, element, why);
    kiln_text_add(why, "the observed value is missing; leave such rows out with "
                       ".missing = KILN_SKIP or KILN_MASK");
    return true;
}

static bool blame_argument(const suspect *at, int64_t element, const double *facts,
                           kiln_text *why) {
    const kiln_density *density = at->site->distribution.density;
    for (int i = 0; i < density->argument_count; i++) {
        const kiln_argument *argument = &density->family->arguments[i];
        double value = facts[ARGUMENTS + i];
        if (kiln_rule_holds(argument->rule, value, facts[ARGUMENTS + i - 1])) continue;
        add_place(at, element, why);
        kiln_text_add(why, "%s's %s is %s, but must be %s", density->family->name, argument->name,
                      number(value).chars, kiln_rule_text(argument->rule));
        if (isnan(value))
            kiln_text_add(why, "; look for a missing value in the data that it uses, or the "
                               "logarithm or root of a negative number");
        return true;
    }
    return false;
}

static bool blame_value(const suspect *at, int64_t element, const double *facts, kiln_text *why) {
    const kiln_site *site = at->site;
    if (isfinite(facts[VALUE]) && facts[INSIDE] != 0) return false;
    add_place(at, element, why);
    kiln_text_add(why, "the %svalue is %s, but under %s%s it must be ",
                  site->observed ? "observed " : "", number(facts[VALUE]).chars,
                  site->distribution.density->family->name,
                  site->constraint.type ? " and its .constraint" : "");
    if (isfinite(facts[VALUE]))
        kiln_constraint_describe_at(site->support, facts[LOW], facts[HIGH], why);
    else
        kiln_text_add(why, "finite");
    return true;
}

/* Every rule holds, and yet the density is zero or infinite. */
static void blame_density(const suspect *at, double log_prob, const double *facts, kiln_text *why) {
    const kiln_density *density = at->site->distribution.density;
    add_place(at, 0, why);
    kiln_text_add(why, "the log density is %s %s the value %s under %s", number(log_prob).chars,
                  at->event_count > 1 ? "for the event that starts with" : "for",
                  number(facts[VALUE]).chars, density->family->name);
    for (int i = 0; i < density->argument_count; i++)
        kiln_text_add(why, "%s%s = %s%s", i ? ", " : "(", density->family->arguments[i].name,
                      number(facts[ARGUMENTS + i]).chars,
                      i == density->argument_count - 1 ? ")" : "");
}

static kiln_tensor inside_each(kiln_constraint constraint, kiln_tensor value) {
    kiln_tensor inside = kiln_constraint_contains(constraint, value);
    return kiln_constraint_event_rank(constraint) > 0 ? kiln_unsqueeze(inside, -1) : inside;
}

static void facts_at(const suspect *at, const double *table, int64_t element, double *facts) {
    for (int fact = 0; fact < FACTS; fact++) facts[fact] = table[fact * at->event_count + element];
}

static void explain_sample(const suspect *at, double log_prob, kiln_text *why) {
    const kiln_site *site = at->site;
    const kiln_density *density = site->distribution.density;
    kiln_tensor wanted[FACTS] = {[VALUE] = site->value,
                                 [INSIDE] = kiln_and(inside_each(density->support, site->value),
                                                     inside_each(site->constraint, site->value)),
                                 [LOW] = site->support.low,
                                 [HIGH] = site->support.high};
    memcpy(wanted + ARGUMENTS, density->arguments, sizeof density->arguments);
    double *table = calloc((size_t)at->event_count * FACTS, sizeof *table);
    if (!table) {
        kiln_fail_memory();
        return;
    }
    for (int fact = 0; fact < FACTS; fact++)
        extract(at, wanted[fact], kiln_site_shape(site), at->event_count,
                table + fact * at->event_count);

    double facts[FACTS];
    bool blamed = false;
    for (int64_t element = 0; element < at->event_count && !blamed; element++) {
        facts_at(at, table, element, facts);
        if (site->skip_missing && isnan(facts[VALUE])) continue;
        blamed = blame_missing_value(at, element, facts, why) ||
                 blame_argument(at, element, facts, why) || blame_value(at, element, facts, why);
    }
    facts_at(at, table, 0, facts);
    if (!blamed) blame_density(at, log_prob, facts, why);
    free(table);
}

static bool diagnose_scored(suspect *at, kiln_text *why) {
    const kiln_site *site = at->site;
    double weighted = 0;
    at->position = first_fault(at, site->weighted_log_prob, &weighted);
    if (at->position < 0) return false;
    for (int axis = site->rank - site->event_rank; axis < site->rank; axis++)
        at->event_count *= site->sizes[axis];
    if (at->event_count == 0) return false;

    double log_prob = batch_element(at, site->log_prob);
    if (site->kind == KILN_SITE_SAMPLE && !isfinite(log_prob)) {
        explain_sample(at, log_prob, why);
        return true;
    }
    add_place(at, 0, why);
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
    int64_t rest = first_fault(at, parameter->variable, &value), index[KILN_MAX_RANK] = {0};
    if (rest < 0) return false;
    kiln_shape shape = kiln_shape_of(parameter->variable);
    for (int axis = shape.rank - 1; axis >= 0; rest /= shape.sizes[axis--])
        index[axis] = rest % shape.sizes[axis];
    kiln_text_add(why, "parameter '%s'%s", parameter->name, shape.rank ? " at " : "");
    add_index(index, shape.rank, why);
    kiln_text_add(why, ": its unconstrained value is %s; its initial value must be ",
                  number(value).chars);
    kiln_constraint_describe(parameter->constraint, why);
    if (parameter->constraint.type) kiln_text_add(why, ", and not on the boundary");
    return true;
}

bool kiln_trace_diagnose(const kiln_trace *trace, kiln_point point, int64_t particles,
                         kiln_text *why) {
    kiln_graph *outer = kiln_graph_enter(trace->tracer->graph);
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
    kiln_graph_enter(outer);
    return found && !kiln_failed();
}
