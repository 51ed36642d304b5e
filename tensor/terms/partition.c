/* Partitioning a step among workers. A term with the sharded axis is split, any other is
 * replicated, and a reduction from one to the other is followed by an all-reduce. The step was
 * differentiated whole, so priors count once and a mean over the rows needs no special case. */
#include "tensor/terms/ordered.h"
#include "tensor/terms/products.h"
#include "tensor/terms/step.h"

/* Sums of at least this many float32 elements travel as they are; all others as float64. */
enum { NARROW_FROM = 4096 };

static bool stays_local(const kiln_term *index, int axis) {
    if (index->op == KILN_OP_COPY) index = index->in[0];
    return (index->op == KILN_OP_IOTA || index->op == KILN_OP_LOCAL_ROW) && index->axis == axis;
}

bool kiln_term_crosses(kiln_terms *terms, const kiln_term *term, int axis) {
    if (kiln_axes_has(kiln_ordered_axes(terms, term), axis)) return true;
    /* Workers cannot add up their parts at each step of a scan. */
    if (term->open.count && kiln_term_reduces(term, axis)) return true;
    const kiln_term *index = kiln_index_along(term, axis);
    return index && !stays_local(index, axis);
}

const kiln_term *kiln_step_crossing(kiln_step_graph *step, int axis) {
    kiln_term_list list = kiln_step_terms(step);
    for (int k = 0; k < list.count; k++)
        if (kiln_term_crosses(&step->terms, list.items[k], axis)) return list.items[k];
    return NULL;
}

static kiln_axes axes_of_plate(kiln_terms *terms, int plate) {
    kiln_axes set = {0};
    for (int axis = 0; axis < terms->axis_count; axis++)
        if (terms->axes[axis].label == plate) set = kiln_axes_union(terms, set, kiln_axes_of(axis));
    return set;
}

const char *kiln_step_obstacle(kiln_step_graph *step, int plate) {
    kiln_terms *terms = &step->terms;
    if (terms->graph->plates[plate].batch == 1 && terms->graph->plates[plate].size > 1)
        return "its minibatch has only one row";
    kiln_axes own = axes_of_plate(terms, plate);
    for (int i = 0; i < own.count; i++) {
        const kiln_term *crossing = kiln_step_crossing(step, own.ids[i]);
        if (crossing)
            return kiln_arena_format(&terms->arena, "%s reads across its rows",
                                     crossing->origin ? crossing->origin : "a sum within a scan");
    }
    kiln_term_list list = kiln_step_terms(step);
    for (int k = 0; k < list.count; k++)
        if (kiln_axes_common(kiln_term_domain(terms, list.items[k]), own).count > 1)
            return kiln_arena_format(&terms->arena, "%s pairs its minibatch with all its rows",
                                     kiln_ops[list.items[k]->op].name);
    return NULL;
}

/* Where a worker's share starts: shares are whole strata, and at full batch a stratum is a row. */
static int64_t share_start(const kiln_graph_plate_entry *plate, bool is_batch, int rank,
                           int workers) {
    int64_t stratum = plate->batch * rank / workers;
    return is_batch ? stratum : kiln_stratum_start(plate, stratum);
}

int64_t kiln_shard_first_row(const kiln_graph *graph, kiln_shard shard, int rank) {
    return share_start(&graph->plates[shard.plate], false, rank, shard.workers);
}

void kiln_step_shard(kiln_step_graph *step, kiln_shard shard) {
    kiln_terms *terms = &step->terms;
    if (shard.workers < 2 || shard.plate == KILN_NO_PLATE) return;
    const kiln_graph_plate_entry *plate = &terms->graph->plates[shard.plate];
    const char *obstacle = kiln_step_obstacle(step, shard.plate);
    if (obstacle) {
        kiln_fail("plate \"%s\" cannot be split among workers: %s", plate->name, obstacle);
        kiln_arena_escape(&terms->arena);
    }
    kiln_axes own = axes_of_plate(terms, shard.plate);
    for (int i = 0; i < own.count; i++) {
        kiln_axis *axis = &terms->axes[own.ids[i]];
        axis->sharded = true;
        axis->offset = share_start(plate, axis->is_batch, shard.rank, shard.workers);
        axis->local =
            share_start(plate, axis->is_batch, shard.rank + 1, shard.workers) - axis->offset;
        axis->nominal = (axis->size + shard.workers - 1) / shard.workers;
    }
}

static bool is_split(const kiln_terms *terms, kiln_axes axes) {
    for (int i = 0; i < axes.count; i++)
        if (terms->axes[axes.ids[i]].sharded) return true;
    return false;
}

/* Later rewrites may differ between workers, and with them the order of ids, so each all-reduce is
 * given its place here. */
static kiln_term *partition_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *count) {
    if (!is_split(terms, old->over) || is_split(terms, old->axes)) return NULL;
    /* Its operands have changed only by all-reduces, which no rule looks through. */
    kiln_term part = *old;
    for (int i = 0; i < part.arity; i++) part.in[i] = in[i];
    kiln_type type = kiln_axes_volume(terms, part.axes) < NARROW_FROM ? KILN_TYPE_F64 : part.type;
    if (part.op != KILN_OP_CONTRACT) part.type = type;
    kiln_term *own = kiln_term_cast(terms, kiln_term_intern(terms, part), type);
    kiln_term *whole = kiln_term_intern(terms, (kiln_term){.op = KILN_OP_ALL_REDUCE,
                                                           .type = type,
                                                           .axes = part.axes,
                                                           .arity = 1,
                                                           .in = {own},
                                                           .value = part.op == KILN_OP_MAX,
                                                           .axis = ++*(int *)count});
    return kiln_term_cast(terms, whole, old->type);
}

void kiln_step_partition(kiln_step_graph *step) {
    kiln_step_rewrite(step, partition_rule, &(int){0});
}

int *kiln_exchange_levels(kiln_terms *terms, kiln_term_list list) {
    int *levels = KILN_NEW(&terms->arena, int, terms->count);
    for (int k = 0; k < list.count; k++) {
        const kiln_term *term = list.items[k];
        for (int i = 0; i < term->arity; i++) {
            const kiln_term *in = term->in[i];
            if (in->is_static == term->is_static && levels[in->id] > levels[term->id])
                levels[term->id] = levels[in->id];
        }
        levels[term->id] += term->op == KILN_OP_ALL_REDUCE;
    }
    return levels;
}

kiln_work kiln_step_work(kiln_step_graph *step, int plate, int table) {
    kiln_terms *terms = &step->terms;
    kiln_axes own = plate == KILN_NO_PLATE ? (kiln_axes){0} : axes_of_plate(terms, plate);
    own = kiln_axes_union(terms, own, kiln_axes_of(table));
    kiln_term_list list = kiln_step_terms(step);
    kiln_work work = {.rows =
                          plate == KILN_NO_PLATE ? 0 : (double)terms->graph->plates[plate].batch};
    for (int k = 0; k < list.count; k++) {
        const kiln_term *term = list.items[k];
        if (term->is_static) continue;
        kiln_axes domain = kiln_term_domain(terms, term);
        bool split = kiln_axes_common(domain, own).count > 0;
        double depth =
            kiln_op_is_triangular(term->op) ? (double)terms->axes[term->dims.axes[0]].size : 1;
        *(split ? &work.split : &work.replicated) +=
            kiln_ops[term->op].cost * depth * kiln_axes_volume(terms, domain);
        if (kiln_sum_is_product(terms, term))
            work.multiplied += 2 * kiln_axes_volume(terms, domain);
        if (split && !kiln_axes_common(term->axes, own).count)
            work.exchanged += kiln_axes_volume(terms, term->axes);
    }
    return work;
}
