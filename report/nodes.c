/* Choosing a diagram's nodes and arrows. */
#include "report/layout.h"

#include "inference/model/dependencies.h"
#include "report/page.h"

#include <math.h>
#include <string.h>

enum { LEAST_TO_MERGE = 24, NO_NODE = -1 };

static bool alike_but_for_digits(const char *a, const char *b) {
    for (;; a++, b++) {
        a += strspn(a, "0123456789");
        b += strspn(b, "0123456789");
        if (*a != *b || !*a) return *a == *b;
    }
}

static const void *family_of(const kiln_site *site) {
    return site->distribution.density ? site->distribution.density->family : NULL;
}

static bool are_copies(const kiln_site *a, const kiln_site *b) {
    bool same = a->kind == b->kind && a->observed == b->observed && family_of(a) == family_of(b) &&
                a->plate_count == b->plate_count;
    for (int i = 0; same && i < a->plate_count; i++) same = a->plates[i] == b->plates[i];
    return same && alike_but_for_digits(a->name, b->name);
}

static double width_of(const kiln_site *site) {
    const kiln_dist *density = site->distribution.density;
    const char *below = density ? density->family->name : "";
    return fmax(78, 30 + fmax(8.0 * kiln_page_text_length(site->name, KILN_NODE_CHARACTERS),
                              6.0 * kiln_page_text_length(below, KILN_NODE_CHARACTERS)));
}

static int node_for(kiln_diagram *diagram, const kiln_site *site, bool merge, int room) {
    for (int i = 0; merge && i < diagram->node_count; i++)
        if (are_copies(diagram->nodes[i].site, site)) return diagram->nodes[i].copies++, i;
    if (diagram->node_count >= room) return diagram->left_out++, NO_NODE;
    diagram->nodes[diagram->node_count] =
        (kiln_diagram_node){.site = site, .copies = 1, .width = width_of(site)};
    return diagram->node_count++;
}

typedef struct wiring {
    kiln_diagram *diagram;
    int *nodes; /* of each site */
} wiring;

static void add_arrow(int from, int to, void *context) {
    const wiring *w = context;
    if (w->nodes[from] != NO_NODE && w->nodes[from] < w->nodes[to])
        w->diagram->nodes[w->nodes[to]].parents |= UINT64_C(1) << w->nodes[from];
}

kiln_diagram *kiln_diagram_of(const kiln_trace *trace) {
    enum { KEPT_FOR_OUTCOMES = 20 };
    wiring w = {kiln_graph_alloc(sizeof *w.diagram),
                kiln_graph_alloc(((size_t)trace->count + 1) * sizeof *w.nodes)};
    if (!w.diagram || !w.nodes) return NULL;
    for (int i = 0; i < trace->count; i++) {
        const kiln_site *site = trace->sequence[i];
        bool outcome = site->observed || site->predicted || site->kind == KILN_SITE_FACTOR;
        bool crowded = !outcome && trace->count > KILN_MOST_NODES;
        w.nodes[i] = node_for(w.diagram, site, trace->count >= LEAST_TO_MERGE,
                              KILN_MOST_NODES - (crowded ? KEPT_FOR_OUTCOMES : 0));
    }
    if (kiln_trace_arrows(trace, add_arrow, &w) != KILN_OK) return NULL;
    kiln_diagram_arrange(w.diagram);
    return w.diagram;
}
