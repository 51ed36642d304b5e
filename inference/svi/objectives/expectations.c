/* Replacing costs by their exact means over a handwritten guide's draws: by a formula for the KL
 * divergence, or by a sum over finitely many values. Neither changes the objective, but for batch
 * norm: its statistics would tie every row to the values of all others, so they stay those of the
 * guide's draws while each row's own values are listed. */
#include "distributions/divergences.h"
#include "inference/model/elimination.h"
#include "inference/model/enumerate.h"
#include "inference/svi/objectives/estimators.h"

#include <math.h>

static bool depends_on(kiln_tensor t, kiln_tensor source) {
    bool used = false;
    int depth = 0;
    source = kiln_one_step(source, &depth);
    if (kiln_given(t)) kiln_find_uses(t, 1, &source, &used);
    return used;
}

/* ---- Analytic KL ---- */

static int cost_of(const kiln_costs *costs, const kiln_site *site) {
    for (int i = 0; i < costs->count; i++)
        if (costs->sites[i] == site && costs->plain[i]) return i;
    return -1;
}

/* The mean of log q - log p over the site's draw is their divergence if both are weighed alike, and
 * nothing else in them follows from that draw. The model may order its sites unlike the guide, so
 * its prior can. */
static bool has_plain_divergence(const kiln_site *q, const kiln_site *p) {
    if (p->constraint.type || !kiln_same(q->value, p->value) || kiln_is_data(q->value) ||
        q->event_rank != p->event_rank || !kiln_same(q->mask, p->mask) ||
        !kiln_same(q->scale, p->scale) || depends_on(q->mask, q->value) ||
        depends_on(q->scale, q->value))
        return false;
    for (int axis = 0; axis < q->rank; axis++)
        if (q->axes[axis] != p->axes[axis]) return false;
    for (const kiln_dist_input *input = kiln_dist_inputs(p->distribution.density); input;
         input = input->next)
        if (depends_on(input->tensor, q->value)) return false;
    return true;
}

static kiln_tensor weighted(const kiln_site *site, kiln_tensor t) {
    if (kiln_given(site->mask)) t = kiln_where(site->mask, t, 0.0);
    t = kiln_site_label(site, kiln_expand(t, kiln_site_batch_shape(site)));
    return kiln_site_weigh(site, kiln_scaled(site->scale, t));
}

void kiln_use_analytic_kl(kiln_costs *costs, const kiln_computation *plan) {
    for (int i = 0; i < plan->svi->guide->count && !kiln_failed(); i++) {
        const kiln_site *q = plan->svi->guide->sites[i], *p = kiln_trace_find(plan->model, q->name);
        if (!kiln_site_is_latent(q)) continue;
        int own = cost_of(costs, q), prior = cost_of(costs, p);
        if (own < 0 || prior < 0 || !has_plain_divergence(q, p)) continue;
        kiln_tensor divergence = kiln_divergence(q->distribution.density, p->distribution.density);
        if (!kiln_given(divergence)) continue;
        costs->values[own] = weighted(q, divergence);
        costs->values[prior] = kiln_scalar(0);
        costs->plain[own] = costs->plain[prior] = false;
    }
}

/* ---- Enumerating the guide ---- */

/* Each takes one of a loop's axes. */
enum { MOST_CHOICES = 6 };

typedef struct listed {
    const char *name;
    int64_t count;
    kiln_tensor log_prob, choice;
    kiln_tensor weight; /* that log_prob, lined up with the present cost; {0} if it is not needed */
} listed;

typedef struct listing {
    kiln_computation *plan;
    int held; /* batch statistics, which lie before the first of `drawn` and of `chosen` */
    int count;
    listed *sites; /* as they ran, so parents come before their children */
    kiln_tensor *drawn, *chosen;
} listing;

static kiln_tensor at_choices(const listing *list, kiln_tensor t, int count) {
    return kiln_rewrite(t, list->held + count, list->drawn - list->held, list->chosen - list->held);
}

static bool give_up(const listing *list, const char *why) {
    list->plan->svi->why_sampled = why;
    return false;
}

static void list_site(listing *list, const kiln_site *site) {
    int64_t count = kiln_site_value_count(site);
    kiln_tensor choice = kiln_choice(site->name, count);
    kiln_tensor value = kiln_dist_value(site->distribution.density, choice);
    value = kiln_site_label(site, kiln_expand(value, kiln_site_shape(site)));
    int at = list->count++;
    list->sites[at] =
        (listed){site->name, count, kiln_discrete_log_prob(site, count, 1), choice, {0}};
    list->drawn[at] = site->value;
    list->chosen[at] = at_choices(list, value, at);
}

/* Finds the sites that a cost depends on, and their ancestors. False if an element of the cost
 * depends on two elements of one of them, or there are too many. */
static bool find_weights(listing *list, kiln_tensor cost) {
    kiln_tensor all = cost;
    double values = 1;
    int choices = 0;
    for (int i = list->count; i-- > 0;) {
        listed *site = &list->sites[i];
        kiln_dependence reach;
        kiln_find_dependence(list->drawn[i],
                             (kiln_tensor_list){list->held + list->count, list->drawn - list->held},
                             (kiln_tensor_list){1, &all}, &reach);
        site->weight = (kiln_tensor){0};
        if (!reach.used) continue;
        for (int axis = 0; axis < kiln_rank(site->log_prob); axis++)
            if (reach.along[axis].mixed_by)
                return give_up(list, kiln_graph_format("%s mixes the elements of '%s'",
                                                       reach.along[axis].mixed_by, site->name));
        values *= (double)site->count;
        if (++choices > MOST_CHOICES || (choices > 1 && values > KILN_MOST_JOINT_VALUES))
            return give_up(list, "a term depends on too many joint values");
        site->weight = kiln_dependence_spread(site->log_prob, &reach, kiln_rank(cost));
        all = kiln_add(all, site->weight);
    }
    return true;
}

static kiln_tensor expectation(const listing *list, kiln_tensor cost) {
    cost = at_choices(list, cost, list->count);
    for (int i = list->count; i-- > 0;) {
        const listed *site = &list->sites[i];
        if (!kiln_given(site->weight)) continue;
        kiln_tensor weight = at_choices(list, site->weight, list->count);
        kiln_tensor term = kiln_mul(kiln_exp(weight), cost);
        cost = kiln_choice_sum(kiln_where(kiln_eq(weight, -INFINITY), 0.0, term), site->choice);
    }
    return cost;
}

static bool is_listable(const kiln_site *site) {
    return site->event_rank == site->distribution.density->core_rank &&
           kiln_site_value_count(site) > 0 && !kiln_site_is_scanned(site);
}

/* A draw that follows from an enumerated site would need a score for each of that one's values. */
static bool feeds_sampled_site(const kiln_costs *costs, const listing *list) {
    for (int i = 0; i < costs->sampled_count; i++)
        for (int j = 0; j < list->count && !is_listable(costs->sampled[i]); j++)
            if (depends_on(costs->sampled[i]->value, list->drawn[j])) return true;
    return false;
}

static listing begin_listing(kiln_computation *plan, int sites) {
    const kiln_batch_statistic *statistics = plan->tracer->batch_statistics;
    listing list = {.plan = plan};
    for (const kiln_batch_statistic *each = statistics; each; each = each->next) list.held++;
    size_t most = (size_t)list.held + sites;
    list.sites = kiln_graph_alloc(most * sizeof *list.sites);
    list.drawn = kiln_graph_alloc(most * sizeof *list.drawn);
    list.chosen = kiln_graph_alloc(most * sizeof *list.chosen);
    for (; statistics && list.drawn && list.chosen; statistics = statistics->next)
        *list.drawn++ = *list.chosen++ = statistics->value;
    return list;
}

void kiln_enumerate_guide(kiln_costs *costs, kiln_computation *plan) {
    if (!costs->sampled_count) return;
    listing list = begin_listing(plan, costs->sampled_count);
    kiln_tensor *means = kiln_graph_alloc(costs->count * sizeof *means);
    if (!list.sites || !list.drawn || !list.chosen || !means) return;
    for (int i = 0; i < costs->sampled_count; i++)
        if (is_listable(costs->sampled[i])) list_site(&list, costs->sampled[i]);
    plan->svi->why_sampled = "its values cannot be listed, or it is in a scan or an event";
    if (!list.count) return;
    if (feeds_sampled_site(costs, &list))
        return (void)give_up(&list, "one discrete site leads to another that cannot be listed");
    for (int i = 0; i < costs->count; i++) {
        if (!find_weights(&list, costs->values[i])) return;
        means[i] = expectation(&list, costs->values[i]);
    }
    costs->values = means;
    int left = 0;
    for (int i = 0; i < costs->sampled_count; i++)
        if (!is_listable(costs->sampled[i])) costs->sampled[left++] = costs->sampled[i];
    costs->sampled_count = left;
}
