/* Describing a fit's model, guide and settings in a checkpoint's metadata, and comparing two such
 * descriptions. The words are part of the format: to change one refuses every older checkpoint. */
#include "inference/svi/checkpoint/checkpoint.h"

#include "base/number.h"
#include "inference/results/settings.h"
#include "inference/svi/guides/block.h"
#include "inference/svi/optimizers/optimizer.h"
#include "io/text/cells.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* Few enough that a constant folded by another maths library is spelled the same. */
enum { CONSTANT_DIGITS = 9 };

__attribute__((format(printf, 4, 5))) static void put(json_object *metadata, const char *kind,
                                                      const char *name, const char *format, ...) {
    KILN_SCOPED_TEXT key = {0}, value = {0};
    kiln_text_add(&key, "%s%s", kind, name);
    KILN_PASS_FORMAT(kiln_text_vadd, &value);
    kiln_metadata_put(metadata, kiln_text_string(&key), kiln_text_string(&value));
}

/* ---- Describing ---- */

static void add_constant(kiln_text *text, kiln_tensor t) {
    double low = NAN, high = NAN;
    if (kiln_given(t) && kiln_is_data(t)) kiln_bounds(t, &low, &high);
    kiln_text_add(text, "%s", low == high ? kiln_number_rounded(low, CONSTANT_DIGITS).chars : "_");
}

static void add_constraint(kiln_text *text, kiln_constraint constraint) {
    if (!constraint.type) return;
    if (constraint.type->name) kiln_text_add(text, " %s", constraint.type->name);
    kiln_text_add(text, " %swithin(", constraint.type->event_rank ? "jointly " : "");
    add_constant(text, constraint.low);
    kiln_text_add(text, ", ");
    add_constant(text, constraint.high);
    kiln_text_add(text, ")");
}

static void add_site(kiln_text *text, const kiln_site *site) {
    if (site->kind == KILN_SITE_FACTOR) return kiln_text_add(text, "factor");
    const kiln_dist *density = site->distribution.density;
    kiln_text_add(text, "%s %s(", site->observed ? "observed" : "latent", density->family->name);
    for (int i = 0; i < density->argument_count; i++) {
        if (i > 0) kiln_text_add(text, ", ");
        add_constant(text, density->arguments[i]);
    }
    kiln_text_add(text, ") shape %s", kiln_shape_format(kiln_site_shape(site)).chars);
    add_constraint(text, density->family->support ? site->constraint : site->support);
}

static void put_sites(json_object *metadata, const char *kind, const kiln_trace *trace) {
    for (int i = 0; trace && i < trace->count; i++) {
        const kiln_site *site = trace->sites[i];
        if (site->kind != KILN_SITE_SAMPLE && site->kind != KILN_SITE_FACTOR) continue;
        KILN_SCOPED_TEXT text = {0};
        add_site(&text, site);
        put(metadata, kind, site->name, "%s", kiln_text_string(&text));
    }
}

/* A latent without a family is normal, or full-rank if it has an offset. */
static void put_families(json_object *metadata, const kiln_autoguide *guide) {
    for (const kiln_guide_latent *own = guide->latents; own < guide->latents + guide->count;
         own++) {
        const char *name = own->surveyed->name;
        if (own->family->prefix) put(metadata, "joint/", name, "%" PRId64, own->offset);
        if (own->family != &kiln_guide_normal && own->family != &kiln_guide_full_rank)
            put(metadata, "family/", name, "%s", own->family->name);
    }
}

static void put_settings(json_object *metadata, const kiln_svi_options *options) {
    for (int i = 0; kiln_setting_name(i); i++) {
        KILN_SCOPED_TEXT text = {0};
        kiln_setting_spell(i, options, &text);
        if (text.length > 0) put(metadata, kiln_setting_name(i), "", "%s", text.chars);
    }
}

/* A variable's hash covers its initial value, which a resumed fit need not be given again. */
static uint64_t hash_formulas(const kiln_computation *plan, const kiln_trace *trace) {
    int count = plan->parameter_count;
    kiln_tensor *variables = kiln_graph_alloc((2 * count + 1) * sizeof *variables);
    if (!trace || !variables) return 0;
    for (int i = 0; i < count; i++) {
        const kiln_parameter *parameter = &plan->parameters[i]->parameter;
        variables[i] = parameter->variable;
        variables[count + i] =
            kiln_variable(kiln_graph_format("auto:%s", parameter->name),
                          kiln_expand(kiln_scalar(0), kiln_shape_of(variables[i])));
    }
    return kiln_tensor_hash(
        kiln_rewrite(kiln_trace_log_joint(trace), count, variables, variables + count));
}

static void put_model(json_object *metadata, const kiln_computation *plan) {
    for (const kiln_declared_plate *each = plan->tracer->plates; each; each = each->next) {
        const kiln_plate *plate = &each->plate;
        if (plate->batch == plate->size)
            put(metadata, "plate/", plate->name, "size %" PRId64, plate->size);
        else
            put(metadata, "plate/", plate->name, "size %" PRId64 " batch %" PRId64, plate->size,
                plate->batch);
    }
    put_sites(metadata, "site/", plan->model);
    put_sites(metadata, "guide_site/", plan->svi->guide);
    for (const kiln_parameter *each = plan->tracer->parameters; each; each = each->next) {
        KILN_SCOPED_TEXT text = {0};
        kiln_text_add(&text, "%s shape %s", each->is_state ? "state" : "parameter",
                      kiln_shape_format(kiln_shape_of(each->constrained)).chars);
        add_constraint(&text, each->constraint);
        put(metadata, "declared/", each->name, "%s", kiln_text_string(&text));
    }
    if (plan->svi->automatic) put_families(metadata, plan->svi->automatic);
    uint64_t hashes[] = {hash_formulas(plan, plan->model), hash_formulas(plan, plan->svi->guide)};
    put(metadata, "formulas", "", "%016" PRIx64, kiln_hash_bytes(0, hashes, sizeof hashes));
}

json_object *kiln_checkpoint_metadata(const kiln_svi *fit) {
    const kiln_svi_options *options = &fit->options;
    json_object *metadata = json_object_new_object();
    if (!metadata) return kiln_fail_memory(), NULL;
    put(metadata, "format", "", KILN_CHECKPOINT_FORMAT);
    put(metadata, "format_version", "", KILN_FORMAT_VERSION);
    put(metadata, "kiln_version", "", KILN_VERSION);
    put(metadata, "method", "", "svi");
    put(metadata, "step", "", "%" PRId64, fit->steps);
    put(metadata, "seed", "", "%" PRIu64, options->seed);
    put(metadata, "precision", "", "%d", options->precision);
    put(metadata, "optimizer", "", "%s",
        kiln_optimizer_kind_of(options) == KILN_STANDARD_OPTIMIZER ? options->optimizer
                                                                   : KILN_DEFAULT_OPTIMIZER);
    if (fit->facts.may_widen) put(metadata, "may_widen", "", "1");
    if (!fit->job.first.svi->declared_supports) put(metadata, "implied_bounds", "", "1");
    if (fit->has_rivals) put(metadata, "several_modes", "", "1");
    put(metadata, KILN_MULTILEVEL_KEY, "", "1");
    put_settings(metadata, options);
    put(metadata, "objective", "", "%s", options->objective);
    put(metadata, "importance_samples", "", "%d", options->importance_samples);
    put(metadata, "guide", "", "%s", fit->facts.guide);
    put(metadata, "auto_guide", "", "%s", options->auto_guide);
    for (int i = 0; i < kiln_values_count(fit->fingerprints); i++) {
        const kiln_value *print = kiln_values_at(fit->fingerprints, i);
        put(metadata, print->name, "", "%" PRIx64, (uint64_t)print->elements[0]);
    }
    KILN_IN_GRAPH(fit->job.first.graph);
    put_model(metadata, &fit->job.first);
    if (!kiln_failed()) return metadata;
    json_object_put(metadata);
    return NULL;
}

/* ---- Comparing ---- */

/* A key that ends in a slash stands for all that begin with it. Causes come before their effects.
 */
static const struct {
    const char *key, *whole, *part;
} compared[] = {
    {"method", "method", "the method"},
    {"plate/", "data shape or model", "plate"},
    {"site/", "model or data shape", "site"},
    {"guide", "guide", "the guide"},
    {"guide_site/", "guide", "the guide's site"},
    {"declared/", "model or guide", "parameter"},
    {"family/", "guide", "the family of"},
    {"joint/", "guide", "the joint offset of"},
    {"optimizer", "optimizer (a learning rate selects adam)", "the optimizer"},
};

static bool matches(const char *key, const char *pattern) {
    size_t length = strlen(pattern);
    return strncmp(key, pattern, length) == 0 && (pattern[length - 1] == '/' || !key[length]);
}

/* The first of `one`'s matching keys that `other` lacks or gives another value; else NULL. */
static const char *first_difference(json_object *one, json_object *other, const char *pattern) {
    json_object_iter each;
    json_object_object_foreachC(one, each) {
        if (matches(each.key, pattern) &&
            !json_object_equal(each.val, json_object_object_get(other, each.key)))
            return each.key;
    }
    return NULL;
}

static void append_value(json_object *metadata, const char *key) {
    const char *value = kiln_metadata_get(metadata, key);
    if (value)
        kiln_error_append("\"%.300s\"", value);
    else
        kiln_error_append("absent");
}

kiln_status kiln_checkpoint_compare(json_object *saved, json_object *own) {
    for (size_t i = 0; i < sizeof compared / sizeof *compared; i++) {
        const char *key = first_difference(own, saved, compared[i].key);
        if (!key) key = first_difference(saved, own, compared[i].key);
        if (!key) continue;
        const char *name = key + strlen(compared[i].key);
        kiln_fail("it is of another %s: %s", compared[i].whole, compared[i].part);
        if (*name) kiln_error_append(" '%s'", kiln_string_excerpt(name).chars);
        kiln_error_append(" is ");
        append_value(saved, key);
        kiln_error_append(" there, but ");
        append_value(own, key);
        kiln_error_append(" here");
        return KILN_FAILED;
    }
    return KILN_OK;
}
