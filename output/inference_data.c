/* posterior.nc: a run's draws, statistics and observations, laid out as ArviZ's InferenceData. */
#include "output/output.h"

#include "inference/model/observations.h"
#include "inference/results/chains.h"
#include "inference/runtime/particles.h"
#include "io/netcdf/write.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The sites of a group share their draws. One that keeps fewer than these gets a group apart, and
 * does not cost the others theirs. */
enum { FEWEST_SHARED_DRAWS = 100 };
/* A fit's own file has all its draws. So that they do not take twice the time and room, this one
 * gets what that leaves of the first many numbers, and at least the second. */
static const double numbers_in_both = 5 << 24, fewest_posterior_numbers = 1 << 24;
/* The data may be far larger than any result, or than memory. */
static const int64_t most_observed_numbers = 1 << 24;
/* Smaller sites stay in float64, in which their readers then compute. */
static const int64_t fewest_narrowed_numbers = 1 << 20;

/* A site, and where it goes. */
typedef struct member {
    const kiln_drawn *drawn;
    const char *group, *name;
    bool observed; /* so it has no draws */
    bool apart;
} member;

/* Which draws are written: of each chain, `length` of them, `step` apart. */
typedef struct selection {
    int64_t chains, length, step;
} selection;

/* All of it is in the current graph's memory. */
typedef struct layout {
    const kiln_draws *draws;
    member *members;
    kiln_netcdf_variable *variables;
    int member_count, count;
} layout;

/* ---- Names ---- */

static bool is_taken(const layout *all, const char *group, const char *name) {
    for (const member *m = all->members; m < all->members + all->member_count; m++)
        if ((!group || strcmp(m->group, group) == 0) && strcmp(m->name, name) == 0) return true;
    return strcmp(name, "chain") == 0 || strcmp(name, "draw") == 0;
}

/* With `suffix` until no site of that group, or else of any, has the name. NULL on failure. */
static const char *free_name(const layout *all, const char *group, const char *wanted,
                             const char *suffix) {
    char *mended = wanted ? (char *)kiln_graph_string(wanted) : NULL;
    if (mended) kiln_netcdf_mend_name(mended);
    const char *name = mended;
    while (name && !kiln_failed() && is_taken(all, group, name))
        name = kiln_graph_format("%s%s", name, suffix);
    return name;
}

/* ---- Members ---- */

static void add_member(layout *all, member m) {
    if ((m.name = free_name(all, m.group, m.name, "_"))) all->members[all->member_count++] = m;
}

static const char *group_of(const kiln_draws *draws, const kiln_drawn *drawn) {
    if (draws->source == KILN_FROM_LIKELIHOOD) return "log_likelihood";
    if (draws->source == KILN_FROM_PRIOR) return drawn->predicted ? "prior_predictive" : "prior";
    return drawn->predicted ? "posterior_predictive" : "posterior";
}

static void add_sites(layout *all, const kiln_draws *draws, bool observed) {
    for (int i = 0; i < kiln_draws_site_count(draws); i++) {
        const kiln_drawn *drawn = &draws->sites[i];
        add_member(all, (member){drawn, observed ? "observed_data" : group_of(draws, drawn),
                                 drawn->site.name, .observed = observed});
    }
}

static void add_statistics(layout *all, const kiln_chains *chains) {
    static const char *const names[KILN_SAMPLER_COLUMNS] = {[KILN_LP] = "lp",
                                                            [KILN_ACCEPT_STAT] = "acceptance_rate",
                                                            [KILN_STEP_SIZE] = "step_size",
                                                            [KILN_TREE_DEPTH] = "tree_depth",
                                                            [KILN_LEAPFROGS] = "n_steps",
                                                            [KILN_DIVERGENT] = "diverging",
                                                            [KILN_ENERGY] = "energy"};
    kiln_sampler_kind by = chains->settings.sampler;
    for (int i = 0; i < (by == KILN_BY_USER ? KILN_LP + 1 : KILN_SAMPLER_COLUMNS); i++)
        if (i != KILN_TREE_DEPTH || by == KILN_BY_NUTS)
            add_member(all, (member){&chains->sampler->sites[i], "sample_stats", .name = names[i]});
}

/* Returns the most draws that a site has. */
static int64_t set_apart(layout *all) {
    int64_t most = 0;
    const member *end = all->members + all->member_count;
    for (const member *m = all->members; m < end; m++)
        if (m->drawn->site.draw_count > most) most = m->drawn->site.draw_count;
    for (member *m = all->members; m < end; m++) {
        int64_t count = m->drawn->site.draw_count;
        m->apart = !m->observed && count < most && count < FEWEST_SHARED_DRAWS;
        if (m->apart) m->group = kiln_graph_format("%s_thinned", m->group);
    }
    return most;
}

/* A large site keeps every n-th draw of a chain, but the first of independent ones. */
static selection select_draws(const layout *all, bool apart, int64_t most) {
    const kiln_draws *draws = all->draws;
    int64_t least = most, elements = 0;
    for (const member *m = all->members; m < all->members + all->member_count; m++) {
        if (m->observed || m->apart != apart) continue;
        if (m->drawn->site.draw_count < least) least = m->drawn->site.draw_count;
        elements += m->drawn->site.element_count;
    }
    int64_t kept = least;
    double room = fmax(numbers_in_both - (double)(least * elements), fewest_posterior_numbers);
    if (draws->source == KILN_FROM_POSTERIOR)
        kept = (int64_t)fmin((double)least, fmax(room / (double)elements, FEWEST_SHARED_DRAWS));
    if (draws->chains) {
        const kiln_chain_settings *made = &draws->chains->settings;
        int64_t step = most / least * ((least + kept - 1) / kept);
        return (selection){made->count, (made->length + step - 1) / step, step};
    }
    int64_t chains = draws->basis_chains && least == most ? draws->basis_chains : 1;
    return (selection){chains, kept / chains, 1};
}

/* ---- Variables ---- */

static const kiln_netcdf_variable *find_dimension(const layout *all, const char *group,
                                                  const char *name, size_t *size) {
    for (const kiln_netcdf_variable *v = all->variables; v < all->variables + all->count; v++)
        for (int axis = 0; strcmp(v->group, group) == 0 && axis < v->rank; axis++)
            if (strcmp(v->dimensions[axis], name) == 0) return *size = v->sizes[axis], v;
    return NULL;
}

static void add_coordinates(layout *all, const char *group, const char *name, size_t size,
                            kiln_netcdf_type type, const void *values) {
    if (name && values && !find_dimension(all, group, name, &(size_t){0}))
        all->variables[all->count++] =
            (kiln_netcdf_variable){group, name, type, 1, {name}, {size}, .values = values};
}

static void add_counted_axis(layout *all, kiln_netcdf_variable *v, const char *name, int64_t size,
                             int64_t step) {
    v->dimensions[v->rank] = name;
    v->sizes[v->rank++] = (size_t)size;
    if (find_dimension(all, v->group, name, &(size_t){0})) return;
    double *numbers = kiln_graph_alloc((size_t)size * sizeof *numbers);
    for (int64_t i = 0; numbers && i < size; i++) numbers[i] = (double)(i * step);
    add_coordinates(all, v->group, name, (size_t)size, KILN_NETCDF_INT, numbers);
}

/* A pointwise log likelihood may be summed over a plate, and so differ from it in size. */
static void add_site_axis(layout *all, kiln_netcdf_variable *v, const kiln_drawn *drawn, int axis) {
    size_t size = (size_t)drawn->site.sizes[axis], known = size;
    const char *name = free_name(all, NULL, drawn->plates[axis], "_dim");
    if (name) find_dimension(all, v->group, name, &known);
    if (!name || known != size) name = kiln_graph_format("%s_dim_%d", v->name, axis);
    add_coordinates(all, v->group, name, size, KILN_NETCDF_TEXT, (const void *)drawn->labels[axis]);
    v->dimensions[v->rank] = name;
    v->sizes[v->rank++] = size;
}

/* No value changes. It is enough to look at those that are written. */
static kiln_netcdf_type type_of(const member *m, const kiln_netcdf_variable *v) {
    const kiln_drawn_site *site = &m->drawn->site;
    if (strcmp(site->name, "divergent__") == 0) return KILN_NETCDF_BOOL;
    bool whole = m->drawn->discrete && strncmp(m->group, "log_", strlen("log_")) != 0;
    bool narrow = site->draw_count * site->element_count >= fewest_narrowed_numbers;
    size_t rows = m->observed ? 1 : v->sizes[0] * v->sizes[1],
           length = m->observed ? 1 : v->sizes[1];
    for (size_t row = 0; row < rows && (whole || narrow); row++) {
        const double *x = site->draws + row / length * v->strides[0] + row % length * v->strides[1];
        for (int64_t i = 0; whole && i < site->element_count; i++)
            whole = fabs(x[i]) < INT32_MAX && x[i] == (int32_t)x[i];
        for (int64_t i = 0; narrow && i < site->element_count; i++)
            narrow = isfinite(x[i]) && x[i] == (float)x[i];
    }
    return whole ? KILN_NETCDF_INT : narrow ? KILN_NETCDF_FLOAT : KILN_NETCDF_DOUBLE;
}

static void add_variable(layout *all, const member *m, selection chosen) {
    const kiln_drawn *drawn = m->drawn;
    const kiln_drawn_site *site = &drawn->site;
    kiln_netcdf_variable v = {m->group, m->name, .values = site->draws};
    if (!m->observed) {
        add_counted_axis(all, &v, "chain", chosen.chains, 1);
        add_counted_axis(all, &v, "draw", chosen.length, chosen.step);
        int64_t thinning = all->draws->chains ? kiln_chains_thinning(all->draws, site) : 1;
        v.strides[0] = (size_t)(site->draw_count / chosen.chains * site->element_count);
        v.strides[1] = (size_t)(chosen.step / thinning * site->element_count);
    }
    for (int axis = 0; axis < site->rank && !kiln_failed(); axis++)
        add_site_axis(all, &v, drawn, axis);
    if (kiln_failed()) return;
    v.type = type_of(m, &v);
    all->variables[all->count++] = v;
    if (drawn->categories && !drawn->as_labels && v.type == KILN_NETCDF_INT)
        add_coordinates(
            all, v.group, free_name(all, NULL, kiln_graph_format("%s_label", v.name), "_"),
            (size_t)drawn->category_count, KILN_NETCDF_TEXT, (const void *)drawn->categories);
}

static void write_groups(FILE *stream, const kiln_draws *draws, const kiln_draws *latents,
                         const kiln_draws *observed) {
    size_t room = KILN_SAMPLER_COLUMNS + (size_t)draws->site_count +
                  (size_t)kiln_draws_site_count(latents) + (size_t)kiln_draws_site_count(observed);
    layout all = {draws, kiln_graph_alloc(room * sizeof *all.members),
                  .variables =
                      kiln_graph_alloc(room * (KILN_NETCDF_RANK + 2) * sizeof *all.variables)};
    if (!all.members || !all.variables) return;
    add_sites(&all, latents, false);
    add_sites(&all, draws, false);
    if (draws->chains) add_statistics(&all, draws->chains);
    add_sites(&all, observed, true);
    int64_t most = set_apart(&all);
    const selection chosen[] = {select_draws(&all, false, most), select_draws(&all, true, most)};
    for (const member *m = all.members; m < all.members + all.member_count && !kiln_failed(); m++)
        add_variable(&all, m, chosen[m->apart]);
    if (!kiln_failed()) kiln_netcdf_write(stream, all.variables, all.count);
}

/* ---- What the model's trace adds ---- */

/* The numbers are borrowed. A site of the trace gives its plates, if it has the same shape. */
static kiln_drawn *add_view(kiln_draws *to, const char *name, kiln_shape shape, int64_t count,
                            const double *numbers, const kiln_trace *trace) {
    kiln_drawn *view = kiln_draws_add(to, name, shape, 0);
    if (!view) return NULL;
    view->site.draws = numbers;
    view->site.draw_count = count;
    const kiln_site *site = trace ? kiln_trace_find(trace, name) : NULL;
    if (site && kiln_shape_equal(kiln_site_shape(site), shape))
        kiln_drawn_label_axes(view, site, trace->tracer);
    return view;
}

static void add_observations(kiln_draws *to, const kiln_trace *trace) {
    int64_t room = most_observed_numbers;
    for (int i = 0; trace && i < trace->count && !kiln_failed(); i++) {
        const kiln_site *site = trace->sites[i];
        double *numbers = kiln_site_observed_numbers(trace->tracer, site, room);
        kiln_drawn *view =
            numbers ? add_view(to, site->name, kiln_site_shape(site), 1, numbers, trace) : NULL;
        free(view ? view->draws : numbers);
        if (!view) continue;
        view->draws = numbers; /* which it now owns */
        room -= view->site.element_count;
    }
}

static void write_subject(FILE *stream, kiln_subject *subject) {
    const kiln_draws *draws = subject->given.draws;
    kiln_draws *latents = kiln_draws_create(), *observed = kiln_draws_create();
    for (int i = 0; i < kiln_draws_site_count(draws->scored_at) && !kiln_failed(); i++) {
        const kiln_drawn_site *site = kiln_draws_at(draws->scored_at, i);
        add_view(latents, site->name, kiln_drawn_shape(site), site->draw_count, site->draws,
                 subject->trace);
    }
    add_observations(observed, subject->trace);
    if (!kiln_failed()) write_groups(stream, draws, latents, observed);
    kiln_draws_destroy(latents);
    kiln_draws_destroy(observed);
}

kiln_status kiln_arviz_write(FILE *stream, const void *options) {
    return kiln_write_traced(stream, options, write_subject);
}
