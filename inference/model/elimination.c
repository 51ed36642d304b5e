/* Plated variable elimination (Obermeyer et al., 2019), steered by what the graph says about each
 * factor's dependence and not by the plates alone.
 *
 * All the elements of a variable share one choice, which is right as long as no element of a factor
 * depends on two of them. Along an axis where one does, the elements are listed jointly. To
 * eliminate a variable, its factors are summed into its own axes, added, and reduced over its
 * choice. That is possible once no other variable of those factors varies along an axis that is
 * summed away, so inner plates go first. Draws retrace the eliminations backwards.
 *
 * A Markov chain is two variables, its state and its state a step earlier, which go together. */
#include "inference/model/elimination.h"

#include "inference/model/markov.h"
#include "tensor/choices.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* For one element of a variable and its neighbours. Each choice takes one of a loop's axes. */
enum { MOST_VALUES = 1 << 20, MOST_CHOICES = 8 };

typedef struct link {
    struct link *next;
    struct variable *to;
    kiln_dependence dependence;
} link;

typedef struct variable {
    kiln_discrete *given;
    kiln_shape layout;    /* its batch axes, with 1 for those that are listed jointly */
    const char *mixed_by; /* why some are */
    const kiln_site *mixed_at;
    int64_t choices;
    kiln_tensor choice;
    kiln_tensor score, chosen; /* in its layout: the sum of its factors, and the drawn choice */
    link *neighbours;          /* the other variables of the score */
    struct variable *earlier, *later; /* each the other half of a chain, or NULL */
} variable;

typedef struct problem {
    variable *variables, **order;
    int variable_count, eliminated;
    kiln_potential *potentials;
    link **links;       /* of each potential */
    kiln_tensor *parts; /* room for one of each */
    int count;
} problem;

kiln_tensor kiln_discrete_log_prob(const kiln_site *site, int64_t count, int64_t elements) {
    if (!kiln_given(site->mask)) return site->log_prob;
    return kiln_where(site->mask, site->log_prob, -(double)elements * log((double)count));
}

kiln_tensor kiln_stand_in(const kiln_site *site, const char *purpose, kiln_shape shape,
                          int64_t count) {
    kiln_noise_address at = kiln_site_address(site, shape);
    at.stream = kiln_hash_string(at.stream, purpose);
    kiln_tensor spread = kiln_mul(kiln_noise(KILN_NOISE_UNIFORM, &at, kiln_scalar(0)), count);
    return kiln_cast(kiln_minimum(kiln_floor(spread), count - 1), KILN_INT);
}

kiln_tensor kiln_possible_sum(int count, const kiln_tensor *parts) {
    kiln_tensor sum = kiln_scalar(0), impossible = kiln_integer(0);
    for (int i = 0; i < count; i++) {
        sum = kiln_add(sum, parts[i]);
        impossible = kiln_or(impossible, kiln_eq(parts[i], -INFINITY));
    }
    return kiln_where(impossible, -INFINITY, sum);
}

static const link *link_to(const link *list, const variable *to) {
    while (list && list->to != to) list = list->next;
    return list;
}

static void add_link(link **list, variable *to, kiln_dependence dependence) {
    link *made = kiln_graph_alloc(sizeof *made);
    if (!made) return;
    *made = (link){*list, to, dependence};
    *list = made;
}

/* The link by which a potential joins the variable's elimination, or NULL. */
static const link *own_link(const problem *p, int potential, const variable *v) {
    if (p->potentials[potential].absorbed) return NULL;
    const link *own = link_to(p->links[potential], v);
    return own || !v->earlier ? own : link_to(p->links[potential], v->earlier);
}

static kiln_tensor label(const variable *v, kiln_tensor t) {
    const kiln_site *site = v->given->site;
    t = kiln_expand(t, v->layout);
    for (int axis = 0; axis < v->layout.rank; axis++)
        if (site->axes[axis] && v->layout.sizes[axis] == site->sizes[axis])
            t = kiln_label(t, axis, site->axes[axis]->id);
    return t;
}

/* ---- Giving each variable a choice ---- */

static void link_variable(problem *p, variable *v, kiln_tensor_list numbers,
                          kiln_tensor_list values, kiln_dependence *dependence) {
    v->layout = kiln_site_batch_shape(v->given->site);
    for (int axis = 0; v->given->is_joint && axis < v->layout.rank; axis++)
        v->layout.sizes[axis] = 1;
    kiln_find_dependence(numbers.items[v - p->variables], numbers, values, dependence);
    for (int i = 0; i < p->count; i++) {
        if (!dependence[i].used) continue;
        if (v->later) {
            kiln_axis_dependence *time = &dependence[i].along[v->given->time_axis];
            if (!time->mixed_by && !kiln_same_index(time->index, v->given->earlier_steps))
                time->mixed_by = "reading its history at other steps";
            time->index = (kiln_tensor){0};
        }
        add_link(&p->links[i], v, dependence[i]);
        for (int axis = 0; axis < v->layout.rank; axis++) {
            if (!dependence[i].along[axis].mixed_by) continue;
            v->layout.sizes[axis] = 1;
            v->mixed_by = dependence[i].along[axis].mixed_by;
            v->mixed_at = p->potentials[i].site;
        }
    }
}

/* The variable's shape, with 1 for the axes whose elements share their choice. */
static kiln_shape joint_shape(const variable *v) {
    kiln_shape shape = kiln_shape_of(v->given->number);
    for (int axis = 0; axis < v->layout.rank; axis++)
        if (v->layout.sizes[axis] != 1) shape.sizes[axis] = 1;
    return shape;
}

static void make_choice(variable *v) {
    const kiln_discrete *given = v->given;
    int64_t elements = kiln_shape_count(joint_shape(v));
    double choices = pow((double)given->count, (double)elements);
    if ((v->earlier || v->later) && v->mixed_at) {
        kiln_fail(
            "site '%s' cannot be summed out as a Markov chain: site '%s' couples its elements, "
            "by %s. Let each step use only its own value and the last, as in "
            "kiln_discrete_hmm, or sample the site in a handwritten guide",
            given->site->name, v->mixed_at->name, v->mixed_by);
        return;
    }
    if (given->count > MOST_VALUES) {
        kiln_fail("site '%s' cannot be summed out: it has %" PRId64 " values, and the limit is %d; "
                  "narrow its support, or sample it in a handwritten guide",
                  given->site->name, given->count, MOST_VALUES);
        return;
    }
    if (elements > 1 && choices > KILN_MOST_JOINT_VALUES) {
        kiln_fail("site '%s' cannot be summed out: ", given->site->name);
        if (v->mixed_at)
            kiln_error_append("site '%s' couples its elements, by %s", v->mixed_at->name,
                              v->mixed_by);
        else
            kiln_error_append("its elements form one event");
        kiln_error_append(", and %" PRId64 " elements of %" PRId64 " values each have more than %d "
                          "joint values. Put them in a plate and use one for each row; write a "
                          "Markov chain with KILN_SCAN or kiln_discrete_hmm; or sample the site in "
                          "a handwritten guide",
                          elements, given->count, KILN_MOST_JOINT_VALUES);
        return;
    }
    v->choices = (int64_t)choices;
    const char *name =
        kiln_graph_format("%s%s", given->site->name, v->later ? ", a step earlier" : "");
    v->choice = kiln_choice(name, v->choices);
}

/* The elements' numbers for a choice: its digits, in the base of one element's count. */
static kiln_tensor numbers_of(const variable *v, kiln_tensor choice) {
    kiln_shape whole = kiln_shape_of(v->given->number), joint = joint_shape(v);
    int64_t base = v->given->count, elements = base > 1 ? kiln_shape_count(joint) : 1;
    while (kiln_rank(choice) && kiln_rank(choice) < whole.rank) choice = kiln_unsqueeze(choice, -1);
    if (elements > 1) {
        double powers[64] = {1};
        for (int64_t i = 1; i < elements; i++) powers[i] = powers[i - 1] * (double)base;
        kiln_tensor places = kiln_cast(kiln_constant(powers, joint), KILN_INT);
        choice = kiln_mod(kiln_floor_div(choice, places), kiln_integer(base));
    }
    return kiln_site_label(v->given->site, kiln_expand(choice, whole));
}

/* A scale that depends on a variable must stay inside the sum over it. */
static void fold_varying_scale(kiln_potential *potential, const kiln_discrete *variables,
                               int count) {
    bool used = false;
    for (int i = 0; i < count && !kiln_is_data(potential->scale); i++)
        kiln_find_uses(potential->scale, 1, &variables[i].number, &used);
    if (!used) return;
    potential->value = kiln_scaled(potential->scale, potential->value);
    potential->scale = kiln_scalar(1);
}

static void introduce_choices(problem *p) {
    int n = p->variable_count;
    kiln_tensor *from = kiln_graph_alloc((2 * (size_t)n + p->count) * sizeof *from);
    kiln_dependence *dependence = kiln_graph_alloc(p->count * sizeof *dependence);
    if (!from || !dependence) return;
    kiln_tensor *to = from + n, *values = to + n;
    kiln_tensor_list numbers = {n, from};
    for (int i = 0; i < n; i++)
        from[i] =
            p->variables[i].later ? p->variables[i].given->earlier : p->variables[i].given->number;
    for (int i = 0; i < p->count; i++) values[i] = p->potentials[i].value;
    for (int i = 0; i < n && !kiln_failed(); i++) {
        variable *v = &p->variables[i];
        link_variable(p, v, numbers, (kiln_tensor_list){p->count, values}, dependence);
        make_choice(v);
        if (!kiln_failed()) to[i] = numbers_of(v, v->choice);
    }
    for (int i = 0; i < p->count; i++)
        if (p->links[i]) p->potentials[i].value = kiln_rewrite(values[i], n, from, to);
}

/* ---- Choosing the next variable ---- */

static int64_t axis_size(const variable *v, int axis) {
    return axis < v->layout.rank ? v->layout.sizes[axis] : 1;
}

/* How a factor depends on `other` once it is summed into the layout of `own`; false if that sum
 * would add up terms that depend on different elements of `other`. */
static bool relink(const link *own, const link *other, kiln_dependence *dependence) {
    *dependence = (kiln_dependence){.used = true};
    for (int axis = 0; axis < KILN_MAX_RANK; axis++) {
        dependence->along[axis].axis = -1;
        if (axis_size(other->to, axis) == 1) continue;
        kiln_axis_dependence along = other->dependence.along[axis];
        int at = 0;
        while (at < KILN_MAX_RANK &&
               (axis_size(own->to, at) == 1 || own->dependence.along[at].axis != along.axis))
            at++;
        if (at == KILN_MAX_RANK) return false;
        if (kiln_valid(own->dependence.along[at].index)) {
            if (!kiln_same_index(own->dependence.along[at].index, along.index) ||
                axis_size(own->to, at) != axis_size(other->to, axis))
                return false;
            along.index = (kiln_tensor){0};
        }
        dependence->along[axis] = (kiln_axis_dependence){.axis = at, .index = along.index};
    }
    return true;
}

static bool same_dependence(const kiln_dependence *a, const kiln_dependence *b) {
    for (int axis = 0; axis < KILN_MAX_RANK; axis++)
        if (a->along[axis].axis != b->along[axis].axis ||
            !kiln_same_index(a->along[axis].index, b->along[axis].index))
            return false;
    return true;
}

/* What eliminating one variable would take. */
typedef struct survey {
    link neighbours[MOST_CHOICES];
    int count;
    double values;
    const variable *blocker; /* which prevents it, in the factor of `blocked_at` */
    const kiln_site *blocked_at;
} survey;

static bool add_neighbour(survey *s, const variable *v, const link *own, const link *other) {
    kiln_dependence dependence, itself;
    if (!relink(own, other, &dependence)) return false;
    if (other->to == v->earlier)
        return relink(own, own, &itself) && same_dependence(&dependence, &itself);
    for (int axis = 0; v->earlier && axis < KILN_MAX_RANK; axis++)
        if (dependence.along[axis].axis == v->given->time_axis) return false;
    for (int i = 0; i < s->count; i++)
        if (s->neighbours[i].to == other->to)
            return same_dependence(&s->neighbours[i].dependence, &dependence);
    s->values *= (double)other->to->choices;
    if (s->count == MOST_CHOICES - 1) s->values = INFINITY;
    if (s->count < MOST_CHOICES) s->neighbours[s->count++] = (link){NULL, other->to, dependence};
    return true;
}

static void survey_variable(const problem *p, const variable *v, survey *s) {
    s->count = 0;
    s->values = pow((double)v->choices, v->earlier ? 2 : 1);
    s->blocker = NULL;
    for (int i = 0; i < p->count; i++) {
        const link *own = own_link(p, i, v);
        for (const link *other = p->links[i]; own && other; other = other->next) {
            if (other == own || add_neighbour(s, v, own, other)) continue;
            s->blocker = other->to;
            s->blocked_at = p->potentials[i].site;
            return;
        }
    }
}

/* How many values the variable would have if it were listed jointly; infinity if it cannot be. */
static double joint_values(const variable *v) {
    if (v->earlier || v->later || kiln_shape_count(v->layout) == 1) return INFINITY;
    return pow((double)v->given->count, (double)kiln_shape_count(kiln_shape_of(v->given->number)));
}

/* Marks the smaller of two variables that block each other, for a new attempt. */
static void untie(const variable *a, const variable *b, const kiln_site *at) {
    const variable *smaller = joint_values(a) <= joint_values(b) ? a : b;
    if (joint_values(smaller) <= KILN_MOST_JOINT_VALUES)
        smaller->given->is_joint = true;
    else
        kiln_fail("sites '%s' and '%s' cannot be summed out: site '%s' ties an element of each to "
                  "several of the other, as where two plates cross, so the cost would be "
                  "exponential in their sizes. Sample one of them in a handwritten guide",
                  a->given->site->name, b->given->site->name, at->name);
}

/* The cheapest of those that can go now, and the first among equals; NULL if there is none. */
static variable *choose(const problem *p, survey *best) {
    variable *chosen = NULL, *blocked = NULL;
    survey s, obstacle = {0};
    for (variable *v = p->variables; v < p->variables + p->variable_count; v++) {
        if (kiln_given(v->score) || v->later) continue;
        survey_variable(p, v, &s);
        if (s.blocker) {
            blocked = v;
            obstacle = s;
        } else if (!chosen || s.values < best->values) {
            chosen = v;
            *best = s;
            if (!s.count) break;
        }
    }
    if (chosen && best->count > 0 && best->values > MOST_VALUES)
        kiln_fail("site '%s' cannot be summed out: it is tied to '%s' and others, which makes more "
                  "than %d discrete sites or %d joint values. Let fewer meet in one site, or "
                  "sample some in a handwritten guide",
                  chosen->given->site->name, best->neighbours[0].to->given->site->name,
                  MOST_CHOICES, MOST_VALUES);
    if (!chosen && blocked && obstacle.blocker)
        untie(obstacle.blocker, blocked, obstacle.blocked_at);
    return kiln_failed() ? NULL : chosen;
}

/* ---- Eliminating it ---- */

/* The logarithm of a sum is not linear, so a minibatch inside it would bias the result. */
static void check_minibatches(const variable *v, const kiln_site *user) {
    const kiln_site *site = v->given->site;
    for (int axis = 0; axis < user->rank; axis++) {
        const kiln_plate *plate = user->axes[axis];
        if (!plate || plate->batch == plate->size) continue;
        bool shared = false;
        for (int own = 0; own < v->layout.rank; own++)
            shared |= site->axes[own] == plate && v->layout.sizes[own] == plate->batch;
        if (!shared)
            kiln_fail("site '%s' cannot be summed out: several rows of plate '%s' depend on one of "
                      "its elements, through site '%s', and a minibatch of them would bias the "
                      "sum. Remove that plate's .batch, or sample the site in a handwritten guide",
                      site->name, plate->name, user->name);
    }
}

/* The variable's own scale weighs the sum over it, if it is the same for all that is summed. */
static kiln_tensor outer_scale(const problem *p, const variable *v) {
    const kiln_potential *prior = p->potentials;
    while (prior->site != v->given->site) prior++;
    kiln_shape sums = v->layout;
    if (v->earlier) sums.sizes[v->given->time_axis] = 1;
    bool fits = kiln_shape_expands(kiln_shape_of(prior->scale), sums);
    return fits ? prior->scale : kiln_scalar(1);
}

/* The potential in the variable's layout, with what its scale has beyond the outer one. */
static kiln_tensor absorb(kiln_potential *potential, const link *own, kiln_tensor outer) {
    kiln_tensor value = potential->value;
    potential->absorbed = true;
    if (kiln_rank(outer) > 0)
        outer = kiln_dependence_spread(kiln_expand(outer, own->to->layout), &own->dependence,
                                       kiln_rank(value));
    if (!kiln_same(outer, potential->scale)) {
        kiln_tensor ratio = kiln_where(kiln_eq(outer, 0), 0.0, kiln_div(potential->scale, outer));
        value = kiln_where(kiln_eq(ratio, 0), 0.0, kiln_mul(ratio, value));
    }
    return kiln_dependence_collect(value, &own->dependence, own->to->layout);
}

static kiln_markov_chain chain_of(const variable *v, kiln_tensor score) {
    int axis = v->given->time_axis;
    return (kiln_markov_chain){
        score, axis, v->given->site->axes[axis]->id, v->choice, v->earlier->choice, v->choices};
}

static void eliminate(problem *p, variable *v, const survey *s) {
    kiln_tensor outer = outer_scale(p, v);
    int count = 0;
    for (int i = 0; i < p->count; i++) {
        const link *own = own_link(p, i, v);
        if (!own) continue;
        check_minibatches(v, p->potentials[i].site);
        p->parts[count++] = absorb(&p->potentials[i], own, outer);
    }
    v->score = label(v, kiln_possible_sum(count, p->parts));
    for (int i = 0; i < s->count; i++)
        add_link(&v->neighbours, s->neighbours[i].to, s->neighbours[i].dependence);
    kiln_tensor sum = v->earlier ? kiln_markov_chain_log_sum(chain_of(v, v->score))
                                 : kiln_choice_logsumexp(v->score, v->choice);
    p->links[p->count] = v->neighbours;
    p->potentials[p->count++] =
        (kiln_potential){.site = v->given->site, .value = sum, .scale = outer};
    p->order[p->eliminated++] = v;
}

/* ---- Drawing ---- */

static kiln_tensor gumbel_noise(const variable *v) {
    kiln_noise_address at = kiln_site_address(v->given->site, v->layout);
    for (int axis = 0; axis < v->layout.rank; axis++)
        if (v->layout.sizes[axis] != v->given->site->sizes[axis]) at.plates[axis] = KILN_NO_PLATE;
    if (at.shape.rank == KILN_MAX_RANK)
        return kiln_fail_tensor("site '%s' has too many axes to be summed out",
                                v->given->site->name);
    at.stream = kiln_hash_string(at.stream, "conditional");
    at.shape.sizes[at.shape.rank++] = v->choices;
    kiln_tensor uniform = kiln_noise(KILN_NOISE_UNIFORM, &at, kiln_scalar(0));
    return kiln_neg(kiln_log(kiln_neg(kiln_log(kiln_take(uniform, v->choice, -1)))));
}

/* By the Gumbel-max trick, given the draws of its neighbours. A value whose score is NaN wins, so
 * that the search for a fault's cause finds it. */
static void draw(variable *v) {
    kiln_tensor score = kiln_detach(v->score);
    for (const link *each = v->neighbours; each; each = each->next)
        score = kiln_choice_at(
            score, each->to->choice,
            kiln_dependence_spread(each->to->chosen, &each->dependence, v->layout.rank));
    kiln_tensor chosen = v->earlier
                             ? kiln_markov_chain_draw(chain_of(v, score), gumbel_noise(v->earlier))
                             : kiln_best_choice(kiln_add(score, gumbel_noise(v)), v->choice);
    v->chosen = label(v, kiln_cast(chosen, KILN_INT));
    v->given->drawn = numbers_of(v, v->chosen);
    if (v->earlier)
        v->earlier->chosen = kiln_take(v->chosen, v->given->earlier_steps, v->given->time_axis);
}

/* False if it must start again, since a variable is now to be listed jointly. */
static bool solve(kiln_discrete *given, int given_count, kiln_potential *potentials, int count) {
    size_t most = (size_t)count + given_count;
    problem p = {.variables = kiln_graph_alloc(2 * (size_t)given_count * sizeof *p.variables),
                 .order = kiln_graph_alloc(given_count * sizeof *p.order),
                 .potentials = potentials,
                 .links = kiln_graph_alloc(most * sizeof *p.links),
                 .parts = kiln_graph_alloc(most * sizeof *p.parts),
                 .count = count};
    if (!p.variables || !p.order || !p.links || !p.parts) return true;
    for (int i = 0; i < given_count; i++) {
        variable *v = &p.variables[p.variable_count++];
        v->given = &given[i];
        if (!kiln_given(given[i].earlier)) continue;
        v->earlier = &p.variables[p.variable_count++];
        *v->earlier = (variable){.given = &given[i], .later = v};
    }
    introduce_choices(&p);
    while (p.eliminated < given_count && !kiln_failed()) {
        survey s = {0};
        variable *next = choose(&p, &s);
        if (!next) return kiln_failed();
        eliminate(&p, next, &s);
    }
    for (int i = p.eliminated; i-- > 0 && !kiln_failed();) draw(p.order[i]);
    return true;
}

kiln_status kiln_eliminate(kiln_discrete *variables, int variable_count, kiln_potential *potentials,
                           int count) {
    kiln_discrete *merged = kiln_graph_alloc(variable_count * sizeof *merged);
    size_t bytes = ((size_t)count + variable_count) * sizeof *potentials;
    kiln_potential *untouched = kiln_graph_alloc(bytes);
    if (!merged || !untouched) return KILN_FAILED;
    for (int i = 0; i < count; i++) fold_varying_scale(&potentials[i], variables, variable_count);
    for (int i = 0; i < variable_count; i++)
        potentials[count + i] = (kiln_potential){.absorbed = true};
    int merged_count = kiln_find_chains(variables, variable_count, potentials, count, merged);
    memcpy(untouched, potentials, bytes);
    while (merged_count && !solve(merged, merged_count, potentials, count))
        memcpy(potentials, untouched, bytes);
    for (int i = 0; i < variable_count && !kiln_failed(); i++) {
        const kiln_discrete *home = &merged[variables[i].home];
        variables[i].drawn = kiln_rewrite(variables[i].drawn, 1, &home->number, &home->drawn);
    }
    return kiln_failed() ? KILN_FAILED : KILN_OK;
}
