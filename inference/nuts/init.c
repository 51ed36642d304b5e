/* Where chains start: at given values, at draws from a fit, or at random about a centre. */
#include "inference/nuts/sampler.h"

#include "inference/model/init/feasible.h"
#include "io/data/data.h"

#include <math.h>
#include <stdlib.h>

kiln_status kiln_nuts_take_parameters(kiln_nuts *sampler) {
    if (!sampler->options.fit) return KILN_OK;
    kiln_values *values = kiln_svi_parameters(sampler->options.fit);
    sampler->fitted = values ? kiln_data_create() : NULL;
    kiln_status status = sampler->fitted ? KILN_OK : KILN_FAILED;
    for (int i = 0; status == KILN_OK && i < kiln_values_count(values); i++) {
        const kiln_value *value = kiln_values_at(values, i);
        status = kiln_data_add_of(sampler->fitted, value->name, KILN_F64, value->elements,
                                  value->rank, value->sizes);
    }
    kiln_values_destroy(values);
    return status;
}

static kiln_status start_at_draw(const kiln_nuts *sampler, const kiln_draws *draws, int chain) {
    const kiln_computation *plan = &sampler->density.job.first;
    kiln_data *init = kiln_data_create();
    kiln_status status = init ? KILN_OK : KILN_FAILED;
    for (int i = 0; status == KILN_OK && i < plan->input_count; i++) {
        const char *name = plan->inputs[i].name;
        const kiln_drawn_site *site = kiln_draws_find(draws, name);
        status =
            site ? kiln_data_borrow_of(init, name, KILN_F64,
                                       site->draws + chain % site->draw_count * site->element_count,
                                       site->rank, site->sizes)
                 : kiln_fail("it has no site '%s', so it is of another model", name);
    }
    if (status == KILN_OK)
        status = kiln_density_locate(&sampler->density, init, false,
                                     sampler->starts + chain * sampler->facts.dimension);
    kiln_data_destroy(init);
    kiln_error_prepend("cannot start from the fit: ");
    return status;
}

static kiln_status start_from_fit(const kiln_nuts *sampler) {
    kiln_draws *draws = kiln_svi_draws(sampler->options.fit, sampler->settings.count);
    for (int chain = 0; !kiln_failed() && chain < sampler->settings.count; chain++)
        start_at_draw(sampler, draws, chain);
    kiln_draws_destroy(draws);
    return kiln_status_now();
}

static void check_names(const kiln_computation *plan, const kiln_data *init) {
    for (int64_t i = 0; i < kiln_data_count(init); i++) {
        const char *name = kiln_data_name(kiln_data_at(init, i));
        const kiln_site *site = kiln_trace_find(plan->model, name);
        if (!site || !(kiln_site_is_latent(site) || site->kind == KILN_SITE_PARAM))
            kiln_fail("there is a starting value for '%s', which is neither a latent nor a "
                      "parameter",
                      name);
    }
}

kiln_status kiln_nuts_find_starts(kiln_nuts *sampler) {
    int64_t dimension = sampler->facts.dimension, chains = sampler->settings.count;
    bool fitted = sampler->options.fit != NULL;
    sampler->starts = kiln_doubles((fitted ? chains : 1) * dimension);
    kiln_init_region *region = &sampler->region;
    region->centre = kiln_doubles(dimension);
    region->movable = calloc((size_t)dimension + 1, sizeof *region->movable);
    region->centre_density = -INFINITY;
    if (!sampler->starts || !region->centre || !region->movable) return kiln_fail_memory();
    if (kiln_density_lay_out(&sampler->density, &region->layout) != KILN_OK) return KILN_FAILED;
    for (int c = 0; c < chains; c++)
        sampler->chains[c].start = sampler->starts + (fitted ? c * dimension : 0);
    if (fitted) return start_from_fit(sampler);
    check_names(&sampler->density.job.first, sampler->options.init);
    if (kiln_failed() || kiln_density_locate(&sampler->density, sampler->options.init, false,
                                             sampler->starts) != KILN_OK)
        return KILN_FAILED;
    for (int64_t i = 0; i < dimension; i++) {
        region->movable[i] = isnan(sampler->starts[i]) != 0;
        region->random |= region->movable[i];
        if (!region->movable[i]) region->centre[i] = sampler->starts[i];
    }
    return region->random ? kiln_multistart_prepare(sampler) : KILN_OK;
}

static kiln_status centre_task(kiln_worker *worker, void *context) {
    kiln_nuts *sampler = context;
    kiln_runner *runner = sampler->runners[worker->index];
    if (!runner || (worker->index > 0 && !runner->space.worker)) return KILN_OK;
    double density = kiln_chain_try_centre(runner->chain);
    if (worker->index == 0) sampler->region.centre_density = density;
    return runner->space.failed ? KILN_FAILED : KILN_OK;
}

kiln_status kiln_nuts_find_centre(kiln_nuts *sampler) {
    kiln_init_region *region = &sampler->region;
    kiln_team *team = sampler->density.job.team;
    if (!region->random) return KILN_OK;
    if (kiln_team_run(team, centre_task, sampler) != KILN_OK) return KILN_FAILED;
    if (isfinite(region->centre_density)) return KILN_OK;
    kiln_find_support(&region->layout, sampler->density.job.first.output_tensors[0],
                      region->movable, region->centre);
    if (kiln_processes_agree(kiln_status_now(), 0, "starts") != KILN_OK) return KILN_FAILED;
    return kiln_team_run(team, centre_task, sampler);
}

kiln_status kiln_nuts_refuse_start(const kiln_nuts *sampler, int chain) {
    const kiln_init_region *region = &sampler->region;
    kiln_density_explain(&sampler->density,
                         region->random ? region->centre : sampler->chains[chain].start);
    if (region->random)
        kiln_error_prepend("chain %d cannot start at any of %d random points; at the last, ",
                           chain + 1, KILN_START_ATTEMPTS);
    else
        kiln_error_prepend("chain %d cannot start at the given values: ", chain + 1);
    return KILN_FAILED;
}
