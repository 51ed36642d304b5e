/* Grouping passes into launches. On a GPU, small passes in a row share one block of one kernel,
 * and partial sums are finished in such a kernel where one comes before they are needed. */
#include "tensor/schedule/plan.h"

enum { ONE_BLOCK_PARTIALS = 16384, ON_CHIP_BYTES = 12288 };

typedef struct grouper {
    kiln_plan *plan;
    kiln_accumulator **pending;
    int pending_count;
} grouper;

static kiln_launch *last_launch(const kiln_plan *plan) {
    return plan->launch_count ? &plan->launches[plan->launch_count - 1] : NULL;
}

static kiln_launch *launch_for(kiln_plan *plan, bool once, bool one_block) {
    kiln_launch *last = last_launch(plan);
    if (!last || !last->one_block || !one_block || last->once != once) {
        kiln_launch fresh = {.once = once, .one_block = one_block};
        KILN_PUSH(&plan->terms->arena, plan->launches, plan->launch_count, fresh);
    }
    return last_launch(plan);
}

static void add_pass(kiln_plan *plan, kiln_pass *pass) {
    kiln_launch *launch = launch_for(plan, pass->once, pass->one_block);
    KILN_PUSH(&plan->terms->arena, launch->passes, launch->pass_count, pass);
}

static bool has(kiln_term_list list, const kiln_term *term) {
    for (int i = 0; i < list.count; i++)
        if (list.items[i] == term) return true;
    return false;
}

int kiln_finish_lanes(const kiln_plan *plan, const kiln_accumulator *a, bool one_block) {
    int64_t elements = plan->buffer_of[a->term->id]->layout.count;
    int64_t each = a->term->op == KILN_OP_SCATTER ? a->pass->segments->most_chunks
                                                  : (int64_t)a->copies * a->pass->blocks;
    int64_t threads = (int64_t)KILN_BLOCK * (one_block ? 1 : 8 * plan->target.multiprocessors);
    int lanes = 1;
    while (lanes < KILN_WARP && 2 * lanes < each &&
           (2 * lanes * elements <= threads || 64 * lanes < each))
        lanes *= 2;
    return lanes;
}

/* Finishes all pending sums if `next` is NULL or reads one, or if they can join its one block. */
static void finish(grouper *g, const kiln_pass *next) {
    kiln_plan *plan = g->plan;
    bool needed = !next;
    int64_t partials = 0, threads = 0;
    for (int i = 0; i < g->pending_count; i++) {
        const kiln_accumulator *a = g->pending[i];
        needed = needed || has(next->reads, a->term);
        partials += a->partials->layout.count;
        threads += plan->buffer_of[a->term->id]->layout.count * kiln_finish_lanes(plan, a, false);
    }
    bool one_block = partials <= ONE_BLOCK_PARTIALS;
    if (!g->pending_count || !(needed || (one_block && next->one_block))) return;
    int64_t blocks = (threads + KILN_BLOCK - 1) / KILN_BLOCK,
            most = 8 * (int64_t)plan->target.multiprocessors;
    kiln_pass *pass = KILN_NEW(&plan->terms->arena, kiln_pass, 1);
    *pass = (kiln_pass){.kind = KILN_PASS_FINISH,
                        .once = g->pending[0]->pass->once,
                        .row = KILN_NO_AXIS,
                        .accumulators = g->pending,
                        .accumulator_count = g->pending_count,
                        .tiles = 1,
                        .generated = true,
                        .one_block = one_block,
                        .blocks = one_block ? 1 : (int)(blocks < most ? blocks : most)};
    for (int i = 0; i < g->pending_count; i++)
        kiln_term_list_add(plan->terms, &pass->roots, g->pending[i]->term);
    pass->reads = pass->roots; /* so that it follows the passes that left the partial sums */
    add_pass(plan, pass);
    *g = (grouper){.plan = plan};
}

/* Small values that never leave one block are kept in its shared memory. */
static void keep_on_chip(kiln_plan *plan) {
    const kiln_step_graph *graph = plan->graph;
    enum { UNSEEN, SHARED = -1 };
    int *user = KILN_NEW(&plan->terms->arena, int, plan->buffer_count);
    int64_t *used = KILN_NEW(&plan->terms->arena, int64_t, plan->launch_count);
    for (int i = 0; i < graph->roots.count; i++)
        if (!last_launch(plan)->repeats || (i != graph->loss && i != graph->check) ||
            graph->roots.items[i]->is_static)
            user[plan->buffer_of[graph->roots.items[i]->id]->number] = SHARED;
    for (int l = 0; l < plan->launch_count; l++)
        for (int p = 0; p < plan->launches[l].pass_count; p++) {
            const kiln_pass *pass = plan->launches[l].passes[p];
            for (int i = 0; i < pass->reads.count + pass->roots.count; i++) {
                bool reads = i < pass->reads.count;
                const kiln_term *term =
                    reads ? pass->reads.items[i] : pass->roots.items[i - pass->reads.count];
                bool partial = false; /* the finish is what writes it */
                for (int j = 0;
                     !reads && pass->kind != KILN_PASS_FINISH && j < pass->accumulator_count; j++)
                    partial |=
                        pass->accumulators[j]->term == term && pass->accumulators[j]->partials;
                int *seen = &user[plan->buffer_of[term->id]->number];
                if (partial) continue;
                *seen = (*seen == UNSEEN || *seen == l + 1) && !kiln_term_is_loaded(term) ? l + 1
                                                                                          : SHARED;
            }
        }
    for (int i = 0; i < plan->buffer_count; i++) {
        kiln_buffer *buffer = plan->buffers[i];
        int64_t bytes = 8 * (buffer->layout.count + 1);
        if (user[i] <= UNSEEN || !plan->launches[user[i] - 1].one_block ||
            used[user[i] - 1] + bytes > ON_CHIP_BYTES)
            continue;
        used[user[i] - 1] += bytes;
        buffer->region = KILN_ON_CHIP;
    }
}

void kiln_form_launches(kiln_plan *plan) {
    grouper g = {.plan = plan};
    for (int p = 0; p < plan->pass_count; p++) {
        kiln_pass *pass = plan->passes[p];
        bool new_phase = p && (pass->once != plan->passes[p - 1]->once || pass->puts);
        finish(&g, new_phase ? NULL : pass);
        add_pass(plan, pass);
        for (int i = 0; plan->target.gpu && i < pass->accumulator_count; i++)
            if (pass->accumulators[i]->partials)
                KILN_PUSH(&plan->terms->arena, g.pending, g.pending_count, pass->accumulators[i]);
    }
    if (!plan->target.gpu) return;
    finish(&g, NULL);
    kiln_launch *last = launch_for(plan, false, true);
    last->commits = true;
    last->repeats = plan->launch_count == 1 || last[-1].once;
    plan->control = kiln_add_buffer(plan, KILN_TYPE_I64, 1 + KILN_HISTORY, false);
    keep_on_chip(plan);
}
