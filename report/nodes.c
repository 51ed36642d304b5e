/* Choosing a diagram's nodes and arrows. */
#include "report/layout.h"

#include "base/arena.h"
#include "base/error.h"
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

static bool are_copies(const kiln_site *a, const kiln_site *b) {
    bool same = a->kind == b->kind && a->observed == b->observed &&
                strcmp(kiln_site_family(a), kiln_site_family(b)) == 0 &&
                a->plate_count == b->plate_count;
    for (int i = 0; same && i < a->plate_count; i++) same = a->plates[i] == b->plates[i];
    return same && alike_but_for_digits(a->name, b->name);
}

static double width_of(const kiln_site *site) {
    return fmax(78,
                30 + fmax(8.0 * kiln_utf8_length(site->name, KILN_NODE_CHARACTERS),
                          6.0 * kiln_utf8_length(kiln_site_family(site), KILN_NODE_CHARACTERS)));
}

static int node_for(kiln_diagram *diagram, const kiln_site *site, bool merge, int room) {
    for (int i = 0; merge && i < diagram->node_count; i++)
        if (are_copies(diagram->nodes[i].site, site)) return diagram->nodes[i].copies++, i;
    if (diagram->node_count >= room) return diagram->left_out++, NO_NODE;
    diagram->nodes[diagram->node_count] =
        (kiln_diagram_node){.site = site, .copies = 1, .width = width_of(site)};
    return diagram->node_count++;
}

kiln_status kiln_diagram_of(const kiln_site_graph *model, kiln_diagram *diagram) {
    enum { KEPT_FOR_OUTCOMES = 20 };
    *diagram = (kiln_diagram){0};
    KILN_SCOPED int *nodes =
        kiln_calloc((size_t)model->count + 1, sizeof *nodes); /* of each site */
    if (!nodes) return KILN_FAILED;
    for (int i = 0; i < model->count; i++) {
        const kiln_site *site = model->sites[i];
        bool outcome = site->observed || site->predicted || site->kind == KILN_SITE_FACTOR;
        bool crowded = !outcome && model->count > KILN_MOST_NODES;
        nodes[i] = node_for(diagram, site, model->count >= LEAST_TO_MERGE,
                            KILN_MOST_NODES - (crowded ? KEPT_FOR_OUTCOMES : 0));
    }
    for (const kiln_site_arrow *arrow = model->arrows; arrow; arrow = arrow->next) {
        int from = nodes[arrow->from], to = nodes[arrow->to];
        if (from != NO_NODE && from < to) diagram->nodes[to].parents |= UINT64_C(1) << from;
    }
    kiln_diagram_arrange(diagram);
    return KILN_OK;
}
