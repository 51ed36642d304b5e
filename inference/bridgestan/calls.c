/* BridgeStan's calls. Those that can fail return 0 or -1, and give a message that the caller frees.
 * `propto` only allows constants to be dropped, and Kiln keeps them. */
#include "inference/bridgestan/model.h"

#include "base/float_environment.h"
#include "base/table.h"

#include <float.h>
#include <kiln/bridgestan.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct kiln_bs_rng {
    uint64_t seed, drawn;
} kiln_bs_rng;

static uint64_t random_bits(kiln_bs_rng *rng) {
    rng->drawn++;
    return kiln_hash_bytes(0, rng, sizeof *rng);
}

static int conclude(char **error) {
    if (kiln_failed() && error) *error = strdup(kiln_error());
    return kiln_failed() ? -1 : 0;
}

static int finish(kiln_bs_model *m, kiln_bs_density *own, char **error) {
    kiln_bs_give_back(m, own);
    return conclude(error);
}

static void to_stan(const kiln_stan_layout *layout, const double *from, double *to) {
    for (int i = 0; i < layout->count; i++) to[i] = from[layout->places[i]];
}

/* ---- Objects ---- */

static kiln_bs_model *model_construct(const char *name, const kiln_density_options *options,
                                      const char *data, unsigned seed, char **error) {
    KILN_DEFAULT_FENV;
    kiln_bs_model *m = kiln_bs_model_create(name, options, data, seed);
    conclude(error);
    return m;
}

static kiln_bs_rng *rng_construct(unsigned seed, char **error) {
    kiln_error_clear();
    kiln_bs_rng *rng = malloc(sizeof *rng);
    if (rng) *rng = (kiln_bs_rng){.seed = seed};
    if (!rng) kiln_fail_memory();
    conclude(error);
    return rng;
}

static void model_destruct(kiln_bs_model *m) { kiln_bs_model_destroy(m); }
static void rng_destruct(kiln_bs_rng *rng) { free(rng); }
static void free_error_msg(char *text) { free(text); }

/* The library never prints. */
static int set_print_callback(void (*print)(const char *, size_t), char **error) {
    (void)print, (void)error;
    return 0;
}

static const char *name(kiln_bs_model *m) { return m->name; }
static const char *model_info(kiln_bs_model *m) { return m->info.chars; }
static int param_num(kiln_bs_model *m, bool tp, bool gq) { return m->sites[tp][gq].count; }
static int param_unc_num(kiln_bs_model *m) { return m->position.count; }
static const char *param_unc_names(kiln_bs_model *m) {
    return kiln_text_string(&m->position.names);
}

static const char *param_names(kiln_bs_model *m, bool tp, bool gq) {
    return kiln_text_string(&m->sites[tp][gq].names);
}

/* ---- Constrained values ---- */

static int param_constrain(kiln_bs_model *m, bool tp, bool gq, const double *x, double *values,
                           kiln_bs_rng *rng, char **error) {
    KILN_DEFAULT_FENV;
    kiln_bs_density *own = kiln_bs_take(m, true, x);
    if (gq && !rng) kiln_fail("generated quantities need an rng");
    int64_t step = gq && rng ? (int64_t)(random_bits(rng) % INT32_MAX) : 0;
    if (own && !kiln_failed() && kiln_density_start_sites(own->density) == KILN_OK &&
        kiln_evaluator_call(&own->density->sites, step, own->position) == KILN_OK)
        to_stan(&m->sites[tp][gq], own->density->sites.outputs, values);
    return finish(m, own, error);
}

/* The result borrows from the density's `sites`. */
static kiln_data *name_values(const kiln_bs_model *m, kiln_density *density, const double *values) {
    const kiln_computation *plan = &density->sites_job.first;
    const kiln_stan_layout *layout = &m->sites[false][false];
    double *all = density->sites.outputs;
    for (int i = 0; i < layout->count; i++) all[layout->places[i]] = values[i];
    kiln_data *named = kiln_data_create();
    for (int i = 0; i < plan->output_count && !kiln_failed(); i++) {
        const kiln_site *site = plan->outputs[i].site;
        kiln_data_borrow_of(named, site->name, KILN_F64, all + density->sites.output_offsets[i],
                            site->rank, site->sizes);
    }
    return named;
}

/* Destroys the values. */
static int unconstrain(kiln_bs_model *m, kiln_bs_density *own, kiln_data *values, double *x,
                       char **error) {
    if (own && !kiln_failed() &&
        kiln_density_unconstrain(own->density, values, own->position) == KILN_OK)
        to_stan(&m->position, own->position, x);
    kiln_data_destroy(values);
    return finish(m, own, error);
}

static int param_unconstrain(kiln_bs_model *m, const double *values, double *x, char **error) {
    KILN_DEFAULT_FENV;
    kiln_bs_density *own = kiln_bs_take(m, true, NULL);
    bool ready = own && kiln_density_start_sites(own->density) == KILN_OK;
    return unconstrain(m, own, ready ? name_values(m, own->density, values) : NULL, x, error);
}

static int param_unconstrain_json(kiln_bs_model *m, const char *json, double *x, char **error) {
    kiln_bs_density *own = kiln_bs_take(m, true, NULL);
    return unconstrain(m, own, own ? kiln_bs_read(json) : NULL, x, error);
}

/* `shifted` has the coordinates that were given, and NaN for the others. */
static kiln_status search_start(kiln_bs_density *own, kiln_bs_rng *rng, double radius, int tries) {
    int64_t size = kiln_density_dimension(own->density);
    for (bool finite = false; !finite && tries > 0; tries--) {
        for (int64_t i = 0; i < size; i++)
            own->position[i] = isnan(own->shifted[i])
                                   ? radius * ((double)(random_bits(rng) >> 11) * 0x1p-52 - 1)
                                   : own->shifted[i];
        double lp = 0;
        if (kiln_density_gradient(own->density, own->position, &lp, own->gradient) != KILN_OK)
            return KILN_FAILED;
        finite = isfinite(lp);
        for (int64_t i = 0; i < size; i++) finite &= isfinite(own->gradient[i]) != 0;
    }
    kiln_status status = kiln_density_check(own->density, own->position);
    kiln_error_prepend("no start was found: ");
    return status;
}

static int param_initialize(kiln_bs_model *m, const char *json, kiln_bs_rng *rng, double radius,
                            int tries, bool jacobian, double *x, char **error) {
    KILN_DEFAULT_FENV;
    kiln_bs_density *own = kiln_bs_take(m, jacobian, NULL);
    kiln_data *values = own ? kiln_bs_read(json) : NULL;
    if (!rng || tries < 1 || !(radius >= 0))
        kiln_fail("a start needs an rng, a radius of 0 or more, and at least one try");
    else if (own && !kiln_failed() &&
             kiln_density_locate(own->density, values, false, own->shifted) == KILN_OK &&
             search_start(own, rng, radius, tries) == KILN_OK)
        to_stan(&m->position, own->position, x);
    kiln_data_destroy(values);
    return finish(m, own, error);
}

/* ---- The density ---- */

static bool evaluate(const kiln_bs_model *m, kiln_bs_density *own, double *lp, double *gradient) {
    if (!own || kiln_density_gradient(own->density, own->position, lp, own->gradient) != KILN_OK)
        return false;
    if (gradient) to_stan(&m->position, own->gradient, gradient);
    return true;
}

static int log_density_gradient(kiln_bs_model *m, bool propto, bool jacobian, const double *x,
                                double *lp, double *gradient, char **error) {
    (void)propto;
    kiln_bs_density *own = kiln_bs_take(m, jacobian, x);
    evaluate(m, own, lp, gradient);
    return finish(m, own, error);
}

static int log_density(kiln_bs_model *m, bool propto, bool jacobian, const double *x, double *lp,
                       char **error) {
    return log_density_gradient(m, propto, jacobian, x, lp, NULL, error);
}

/* By central differences of the gradient, as BridgeStan's own are by default. The step grows only
 * slowly with the coordinates that move, since their size says little of the density's scale. */
static void multiply_hessian(const kiln_bs_model *m, kiln_bs_density *own, const double *v,
                             double *product) {
    const int64_t *places = m->position.places;
    int count = m->position.count;
    double longest = 0, size = 1;
    for (int i = 0; i < count; i++) {
        longest = fmax(longest, fabs(v[i]));
        if (v[i] != 0) size = fmax(size, fabs(own->position[places[i]]));
    }
    double rounding = own->density->job.options.precision == 32 ? FLT_EPSILON : DBL_EPSILON;
    double step = cbrt(rounding * size) / (longest > 0 ? longest : 1);
    for (int side = -1; side <= 1; side += 2) {
        for (int i = 0; i < count; i++)
            own->shifted[places[i]] = own->position[places[i]] + side * step * v[i];
        if (kiln_density_gradient(own->density, own->shifted, NULL, own->gradient) != KILN_OK)
            return;
        for (int i = 0; i < count; i++) {
            double slope = own->gradient[places[i]];
            product[i] = side < 0 ? slope : (slope - product[i]) / (2 * step);
        }
    }
}

static int log_density_hessian_vector_product(kiln_bs_model *m, bool propto, bool jacobian,
                                              const double *x, const double *v, double *lp,
                                              double *product, char **error) {
    KILN_DEFAULT_FENV;
    (void)propto;
    kiln_bs_density *own = kiln_bs_take(m, jacobian, x);
    if (evaluate(m, own, lp, NULL)) multiply_hessian(m, own, v, product);
    return finish(m, own, error);
}

static int log_density_hessian(kiln_bs_model *m, bool propto, bool jacobian, const double *x,
                               double *lp, double *gradient, double *hessian, char **error) {
    KILN_DEFAULT_FENV;
    (void)propto;
    kiln_bs_density *own = kiln_bs_take(m, jacobian, x);
    int64_t n = m->position.count;
    KILN_SCOPED double *unit = evaluate(m, own, lp, gradient) ? kiln_doubles(n) : NULL;
    for (int64_t i = 0; unit && i < n && !kiln_failed(); i++) {
        unit[i] = 1;
        multiply_hessian(m, own, unit, hessian + i * n);
        unit[i] = 0;
        for (int64_t k = 0; k < i; k++)
            hessian[i * n + k] = hessian[k * n + i] = (hessian[i * n + k] + hessian[k * n + i]) / 2;
    }
    return finish(m, own, error);
}

const struct kiln_bs_calls *kiln_bs_calls_(void) {
#define ADDRESS(result, name, parameters, arguments) name,
    static const struct kiln_bs_calls calls = {model_construct, KILN_BS_CALLS_(ADDRESS)};
    return &calls;
}
