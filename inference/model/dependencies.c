/* Following each site's formula back, as far as the values of earlier sites. */
#include "inference/model/dependencies.h"

#include "tensor/graph/node.h"

#include <stdlib.h>

/* Sites are counted from 1 here, so that 0 is none. */
typedef struct search {
    struct {
        int owner, seen_by;
    } * marks; /* by node */
    const kiln_node **pending;
    int pending_count;
    int *used_by; /* by site */
} search;

static void push(search *s, const kiln_node *node, int site) {
    if (!node || node->is_data || s->marks[node->id].seen_by == site) return;
    s->marks[node->id].seen_by = site;
    s->pending[s->pending_count++] = node;
}

static void find_uses(search *s, const kiln_site *site, int number) {
    if (site->kind == KILN_SITE_SAMPLE) {
        for (const kiln_dist_input *in = kiln_dist_inputs(site->distribution.density); in;
             in = in->next)
            push(s, kiln_node_of(in->tensor), number);
    } else if (site->kind != KILN_SITE_PARAM) {
        push(s, kiln_node_of(site->value), number);
    }
    while (s->pending_count > 0) {
        const kiln_node *node = s->pending[--s->pending_count];
        int owner = s->marks[node->id].owner;
        s->used_by[owner] = number;
        for (int i = 0; !owner && i < node->arity; i++) push(s, node->in[i], number);
    }
}

/* A site in a scan shows all its steps, but the sites beside it use the value at one. */
static void claim(search *s, const kiln_site *site, int number) {
    if (site->kind == KILN_SITE_FACTOR) return;
    for (const kiln_node *node = kiln_node_of(site->value);
         node && !node->is_data && !s->marks[node->id].owner; node = node->in[0]) {
        s->marks[node->id].owner = number;
        if (node->op != KILN_OP_STACK && node->op != KILN_OP_LABEL) break;
    }
}

kiln_status kiln_trace_arrows(const kiln_trace *trace,
                              void (*visit)(int from, int to, void *context), void *context) {
    size_t nodes = (size_t)trace->tracer->graph->node_count + 1;
    search s = {.marks = calloc(nodes, sizeof *s.marks),
                .pending = (const kiln_node **)calloc(nodes, sizeof(kiln_node *)),
                .used_by = calloc((size_t)trace->count + 1, sizeof *s.used_by)};
    bool has_room = s.marks && s.pending && s.used_by;
    for (int to = 0; has_room && to < trace->count; to++) {
        find_uses(&s, trace->sequence[to], to + 1);
        for (int from = 0; from < to; from++)
            if (s.used_by[from + 1] == to + 1) visit(from, to, context);
        claim(&s, trace->sequence[to], to + 1);
    }
    free(s.marks);
    free((void *)s.pending);
    free(s.used_by);
    return !has_room ? kiln_fail_memory() : kiln_failed() ? KILN_FAILED : KILN_OK;
}
