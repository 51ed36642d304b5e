/* Merging groups by the time that it saves, the largest domains first. Two groups merge with all
 * that lies on a path between them, so no merge makes a cycle. */
#include "tensor/schedule/fusion.h"
#include "tensor/schedule/paired.h"

#include <math.h>
#include <stdlib.h>

/* Each is tried by building its kernels, so only the likeliest are. */
enum { MOST_TRIED = 3, MOST_SIBLINGS = 12 };
/* A smaller gain is within the model's error, and not worth a larger kernel. */
static const double least_gain = 0.005;

typedef struct merger {
    kiln_fusion *f;
    kiln_group_list done; /* in the order that they were reached; some have since merged */
    kiln_group_list live; /* those of them that have not */
} merger;

static kiln_group *current(const kiln_fusion *f, const kiln_group *group) {
    return f->notes[group->roots.items[0]->id].group;
}

static void add_to(kiln_fusion *f, kiln_group_list *list, kiln_group *group) {
    KILN_PUSH(&f->terms->arena, list->items, list->count, group);
}

static void add_done(merger *m, kiln_group *group) {
    add_to(m->f, &m->done, group);
    if (current(m->f, group) == group) m->live.items[m->live.count++] = group;
}

static void drop_merged(merger *m) {
    int count = 0;
    for (int i = 0; i < m->live.count; i++)
        if (current(m->f, m->live.items[i]) == m->live.items[i])
            m->live.items[count++] = m->live.items[i];
    m->live.count = count;
}

kiln_group *kiln_producer(const kiln_fusion *f, const kiln_group *reader, const kiln_term *term) {
    kiln_group *group = f->notes[term->id].group;
    return group && group != reader && group->phase == reader->phase &&
                   kiln_axes_equal(group->fixed, reader->fixed)
               ? group
               : NULL;
}

/* ---- Groups ---- */

kiln_group *kiln_add_group(kiln_fusion *f, kiln_group_list *groups, kiln_term_list roots,
                           kiln_phase phase, kiln_axes fixed) {
    kiln_group *group = KILN_NEW(&f->terms->arena, kiln_group, 1);
    const kiln_term *first = roots.items[0];
    *group = (kiln_group){.roots = roots, .phase = phase, .fixed = fixed};
    group->domain = kiln_axes_minus(kiln_term_domain(f->terms, first), fixed);
    group->volume = kiln_axes_volume(f->terms, group->domain);
    group->size = f->notes[first->id].size;
    group->condition = f->notes[first->id].condition;
    for (int i = 0; i < roots.count; i++)
        if (fixed.count || first->op == KILN_OP_ALL_REDUCE || first->op > KILN_OP_CONTRACT ||
            !kiln_conditions_equal(f->notes[roots.items[i]->id].condition, group->condition))
            group->condition = (kiln_condition){0};
    group->is_sealed = first->op == KILN_OP_ALL_REDUCE || first->op == KILN_OP_HISTORY ||
                       first->op >= KILN_OP_CONTRACT;
    group->is_plain = kiln_op_is_elementwise(first->op) || first->op == KILN_OP_GATHER ||
                      first->op == KILN_OP_PUT;
    for (int i = 0; i < roots.count; i++) f->notes[roots.items[i]->id].group = group;
    add_to(f, groups, group);
    return group;
}

void kiln_connect_groups(kiln_fusion *f, kiln_group_list groups) {
    for (int g = 0; g < groups.count; g++) {
        kiln_group *group = groups.items[g];
        kiln_term_list reads = kiln_body_of(f, group->roots, group, &group->whole_inputs).reads;
        for (int i = 0; i < reads.count; i++) {
            kiln_term_list_add(f->terms, &group->inputs, reads.items[i]);
            kiln_term_list_add(f->terms, &f->notes[reads.items[i]->id].users,
                               group->roots.items[0]);
        }
    }
}

void kiln_mark_feeders(kiln_fusion *f, const kiln_group *group, kiln_fed what) {
    for (int i = 0; i < group->inputs.count; i++) {
        kiln_group *producer = kiln_producer(f, group, group->inputs.items[i]);
        if (!producer || producer->feeds[what]) continue;
        producer->feeds[what] = true;
        kiln_mark_feeders(f, producer, what);
    }
}

/* A pass between two tall products must stay whole, to become one kernel with them. */
static void find_layers(kiln_fusion *f, kiln_group_list groups) {
    f->is_layer_axis = KILN_NEW(&f->terms->arena, bool, f->terms->axis_count);
    for (int g = 0; g < groups.count; g++) {
        const kiln_group *group = groups.items[g];
        if (group->roots.items[0]->op != KILN_OP_CONTRACT) continue;
        kiln_mark_feeders(f, group, KILN_A_PRODUCT);
        for (int i = 0; i < group->domain.count; i++)
            f->is_layer_axis[group->domain.ids[i]] =
                f->terms->axes[group->domain.ids[i]].nominal < KILN_TALL_ROWS;
    }
}

void kiln_cost_group(kiln_fusion *f, kiln_group *group) {
    if (group->is_costed) return;
    kiln_arena before = f->terms->arena;
    kiln_body body = kiln_body_of(f, group->roots, group, NULL);
    group->time = kiln_choose_spread(f->compiler, &body, &group->spread);
    group->is_costed = true;
    kiln_arena_rewind(&f->terms->arena, before);
}

/* ---- One merge ---- */

/* Whether `from` follows from `source`; all that do, on the way, join the parts. */
static bool follows(kiln_fusion *f, kiln_group *from, const kiln_group *source,
                    kiln_group_list *parts) {
    if (from->mark == f->mark) return from->is_marked;
    from->mark = f->mark;
    from->is_marked = from == source;
    for (int i = 0; from != source && i < from->inputs.count; i++) {
        kiln_group *producer = kiln_producer(f, from, from->inputs.items[i]);
        if (producer && follows(f, producer, source, parts)) from->is_marked = true;
    }
    if (from->is_marked) add_to(f, parts, from);
    return from->is_marked;
}

static kiln_group_list closure(kiln_fusion *f, kiln_group *a, kiln_group *b) {
    kiln_group_list parts = {0};
    for (int turn = 0; turn < 2 && !parts.count; turn++) {
        f->mark++;
        follows(f, turn ? a : b, turn ? b : a, &parts);
    }
    if (parts.count) return parts;
    add_to(f, &parts, a);
    add_to(f, &parts, b);
    return parts;
}

static void add_outside(kiln_fusion *f, kiln_term_list *to, kiln_term_list from, int visit) {
    for (int i = 0; i < from.count; i++) {
        kiln_term_notes *own = &f->notes[from.items[i]->id];
        if (own->visit == visit || (own->group && own->group->mark == f->mark)) continue;
        own->visit = visit;
        kiln_term_list_add(f->terms, to, from.items[i]);
    }
}

/* The parts as one group, which no term belongs to yet; NULL if no kernel could be that. */
static kiln_group *joined(kiln_fusion *f, kiln_group_list parts) {
    kiln_group *all = KILN_NEW(&f->terms->arena, kiln_group, 1);
    *all = (kiln_group){.phase = parts.items[0]->phase,
                        .condition = parts.items[0]->condition,
                        .fixed = parts.items[0]->fixed,
                        .volume = -1,
                        .is_plain = true};
    f->mark++;
    for (int p = 0; p < parts.count; p++) {
        parts.items[p]->mark = f->mark;
        if (parts.items[p]->is_sealed ||
            !kiln_conditions_equal(parts.items[p]->condition, all->condition) ||
            (all->size += parts.items[p]->size) > KILN_LARGEST_KERNEL)
            return NULL;
    }
    int visit = ++f->visit;
    for (int p = 0; p < parts.count; p++) {
        const kiln_group *part = parts.items[p];
        for (int i = 0; i < part->whole_inputs.count; i++) {
            const kiln_group *source = f->notes[part->whole_inputs.items[i]->id].group;
            if (source && source->mark == f->mark) return NULL;
            kiln_term_list_add(f->terms, &all->whole_inputs, part->whole_inputs.items[i]);
        }
        for (int i = 0; i < part->roots.count; i++)
            kiln_term_list_add(f->terms, &all->roots, part->roots.items[i]);
        add_outside(f, &all->inputs, part->inputs, visit);
        all->feeds[KILN_A_PRODUCT] |= part->feeds[KILN_A_PRODUCT];
        all->is_plain &= part->is_plain && kiln_axes_equal(part->domain, parts.items[0]->domain);
        if (part->volume <= all->volume) continue;
        all->volume = part->volume;
        all->domain = part->domain;
    }
    return all;
}

/* Other large kernels would have to wait for the one that took it in. */
static bool feeds_others(const kiln_fusion *f, const kiln_group *small, const kiln_group *large) {
    for (int i = 0; i < small->roots.count; i++) {
        kiln_term_list users = f->notes[small->roots.items[i]->id].users;
        for (int j = 0; j < users.count; j++) {
            const kiln_group *user = f->notes[users.items[j]->id].group;
            if (user != large && user->volume > KILN_ONE_BLOCK_ELEMENTS) return true;
        }
    }
    return false;
}

/* On a GPU, a short pass for which no product waits costs nothing while it goes on beside them. */
static double time_apart(const kiln_fusion *f, const kiln_group *part, const kiln_group *all) {
    const kiln_machine *m = &f->compiler->machine;
    bool is_hidden = m->gpu && all->feeds[KILN_A_PRODUCT] && !part->feeds[KILN_A_PRODUCT] &&
                     !all->spread.one_block && !all->fixed.count && all->domain.count &&
                     f->is_layer_axis[kiln_axes_longest(f->terms, all->domain)];
    return is_hidden && part->time < 4 * m->launch_time ? 0 : part->time;
}

static bool works_in_tiles(kiln_fusion *f, kiln_group *group) {
    for (int i = 0; i < group->inputs.count; i++) {
        const kiln_term *product = group->inputs.items[i];
        if (product->op != KILN_OP_CONTRACT || !kiln_axes_equal(product->axes, group->domain))
            continue;
        kiln_body body = kiln_body_of(f, group->roots, group, NULL);
        return kiln_spread_after(f->compiler, product, &body, &(kiln_spread){0});
    }
    return false;
}

/* To share its products' kernel, a pass takes in all work on the same elements, and leaves out
 * smaller work that would prevent that. */
static double pairing_gain(kiln_fusion *f, kiln_group_list parts, kiln_group *all) {
    if (!f->compiler->machine.gpu || !all->feeds[KILN_A_PRODUCT] || parts.count != 2) return 0;
    if (parts.items[0]->volume == parts.items[1]->volume)
        return works_in_tiles(f, all) ? INFINITY : 0;
    kiln_group *larger = parts.items[parts.items[1]->volume > parts.items[0]->volume];
    return works_in_tiles(f, larger) && !works_in_tiles(f, all) ? -INFINITY : 0;
}

/* Kernels of one block would share their launch anyway. */
static double gain_of(kiln_fusion *f, kiln_group_list parts, kiln_group *all) {
    const kiln_machine *m = &f->compiler->machine;
    if (all->is_plain) return INFINITY;
    kiln_cost_group(f, all);
    if (all->time == INFINITY) return -INFINITY;
    double gain = pairing_gain(f, parts, all) - all->time * (1 + least_gain);
    int small = 0;
    for (int p = 0; p < parts.count; p++) {
        kiln_cost_group(f, parts.items[p]);
        gain += time_apart(f, parts.items[p], all);
        small += parts.items[p]->spread.one_block;
    }
    if (m->gpu && parts.count == 2 && !all->spread.one_block)
        for (int p = 0; p < 2; p++)
            if (parts.items[p]->spread.one_block &&
                feeds_others(f, parts.items[p], parts.items[!p]))
                return -INFINITY;
    return gain - (small > 1 ? small - 1 : 0) * (m->one_block_launch_time - 4 * m->barrier_time);
}

/* ---- Partners ---- */

typedef struct partner {
    kiln_group *group;
    double shared; /* elements that both read, or that one passes to the other */
    int place;
} partner;

static int by_sharing(const void *left, const void *right) {
    const partner *a = left, *b = right;
    return a->shared != b->shared ? (a->shared < b->shared ? 1 : -1) : a->place - b->place;
}

static double shared_between(kiln_fusion *f, const kiln_group *a, const kiln_group *b) {
    double shared = 0;
    int visit = ++f->visit;
    for (int i = 0; i < a->inputs.count; i++) {
        kiln_term_notes *own = &f->notes[a->inputs.items[i]->id];
        own->visit = visit;
        if (own->group == b) shared += 2 * kiln_axes_volume(f->terms, a->inputs.items[i]->axes);
    }
    for (int i = 0; i < b->inputs.count; i++) {
        const kiln_term_notes *own = &f->notes[b->inputs.items[i]->id];
        shared += ((own->visit == visit) + 2 * (own->group == a)) *
                  kiln_axes_volume(f->terms, b->inputs.items[i]->axes);
    }
    return shared;
}

typedef struct partners {
    partner *items;
    int count;
} partners;

static bool has_refused(const kiln_group *a, const kiln_group *b) {
    for (int i = 0; i < a->refused_count; i++)
        if (a->refused[i] == b) return true;
    return false;
}

static void consider(kiln_fusion *f, partners *found, kiln_group *group, kiln_group *other,
                     bool alike) {
    if (!other || other == group || other->mark == f->mark || !other->is_reached ||
        other->is_sealed || other->phase != group->phase ||
        !kiln_axes_equal(other->fixed, group->fixed) ||
        (alike && !kiln_axes_equal(other->domain, group->domain)) ||
        group->size + other->size > KILN_LARGEST_KERNEL || has_refused(group, other) ||
        has_refused(other, group))
        return;
    other->mark = f->mark;
    partner one = {other, shared_between(f, group, other), found->count};
    KILN_PUSH(&f->terms->arena, found->items, found->count, one);
}

/* Its producers and users, and the latest groups whose domains hold its own. */
static partners partners_of(merger *m, kiln_group *group, bool alike) {
    kiln_fusion *f = m->f;
    partners found = {0};
    f->mark++;
    for (int i = 0; i < group->inputs.count; i++)
        consider(f, &found, group, f->notes[group->inputs.items[i]->id].group, alike);
    for (int i = 0; i < group->roots.count; i++) {
        kiln_term_list users = f->notes[group->roots.items[i]->id].users;
        for (int j = 0; j < users.count; j++)
            consider(f, &found, group, f->notes[users.items[j]->id].group, alike);
    }
    for (int i = m->live.count, most = found.count + MOST_SIBLINGS;
         i-- > 0 && found.count < most;) {
        kiln_group *other = m->live.items[i];
        if (kiln_axes_within(group->domain, other->domain) &&
            (group->domain.count || !other->domain.count))
            consider(f, &found, group, other, alike);
    }
    if (found.count) qsort(found.items, (size_t)found.count, sizeof *found.items, by_sharing);
    return found;
}

/* Returns whether the group found a partner; if `alike`, among those of its own domain. */
static bool merge_one(merger *m, kiln_group *group, bool alike) {
    kiln_fusion *f = m->f;
    partners found = partners_of(m, group, alike);
    for (int i = 0, tried = 0; i < found.count && tried < MOST_TRIED; i++) {
        kiln_arena before = f->terms->arena;
        kiln_group_list parts = closure(f, group, found.items[i].group);
        kiln_group *all = joined(f, parts);
        if (all && gain_of(f, parts, all) > 0) {
            all->is_reached = true;
            for (int j = 0; j < all->roots.count; j++)
                f->notes[all->roots.items[j]->id].group = all;
            drop_merged(m);
            add_done(m, all);
            return true;
        }
        tried += all && all->time < INFINITY;
        kiln_arena_rewind(&f->terms->arena, before);
        KILN_PUSH(&f->terms->arena, group->refused, group->refused_count, found.items[i].group);
    }
    return false;
}

static int by_domain(const void *left, const void *right) {
    const kiln_group *a = *(kiln_group *const *)left, *b = *(kiln_group *const *)right;
    if (a->volume != b->volume) return a->volume < b->volume ? 1 : -1;
    if (a->domain.count != b->domain.count) return b->domain.count - a->domain.count;
    for (int i = 0; i < a->domain.count; i++)
        if (a->domain.ids[i] != b->domain.ids[i]) return a->domain.ids[i] - b->domain.ids[i];
    return a->roots.items[0]->id - b->roots.items[0]->id;
}

/* Each merge adds to the list, and so is itself tried in turn. */
static void merge_onward(merger *m, int first) {
    for (int i = first; i < m->done.count; i++)
        if (current(m->f, m->done.items[i]) == m->done.items[i] && !m->done.items[i]->is_sealed)
            merge_one(m, m->done.items[i], false);
}

kiln_group_list kiln_merge_groups(kiln_fusion *f, kiln_group_list groups) {
    merger m = {.f = f, .live.items = KILN_NEW(&f->terms->arena, kiln_group *, groups.count)};
    if (groups.count) qsort(groups.items, (size_t)groups.count, sizeof(kiln_group *), by_domain);
    find_layers(f, groups);
    for (int g = 0, first = 0; g < groups.count; g++) {
        kiln_group *group = groups.items[g];
        group->is_reached = true;
        add_done(&m, group);
        if (current(f, group) == group && !group->is_sealed) merge_one(&m, group, true);
        if (g + 1 < groups.count && kiln_axes_equal(group->domain, groups.items[g + 1]->domain))
            continue;
        merge_onward(&m, first);
        first = m.done.count;
    }
    return m.live;
}
