/* Laying out a plate diagram. Lengths are in pixels. */
#ifndef KILN_REPORT_LAYOUT_H
#define KILN_REPORT_LAYOUT_H

#include <kiln/trace.h>

enum { KILN_MOST_NODES = 48, KILN_NODE_HEIGHT = 40, KILN_NODE_CHARACTERS = 18 };

/* One site's direct use of an earlier one, by their positions. */
typedef struct kiln_site_arrow {
    int from, to;
    const struct kiln_site_arrow *next;
} kiln_site_arrow;

typedef struct kiln_site_graph {
    kiln_site *const *sites; /* as they ran */
    int count;
    const kiln_site_arrow *arrows;
} kiln_site_graph;

typedef struct kiln_box {
    double left, top, right, bottom;
} kiln_box;

typedef struct kiln_diagram_node {
    const kiln_site *site;
    int copies;         /* in a large model, sites whose names differ only in digits share a node */
    uint64_t parents;   /* a bit for each earlier node with an arrow to this one */
    double width, x, y; /* of its centre */
} kiln_diagram_node;

/* A plate's box holds exactly the nodes in it. One that crosses others may need several boxes. */
typedef struct kiln_diagram_plate {
    const kiln_plate *plate;
    kiln_box box;
} kiln_diagram_plate;

typedef struct kiln_diagram {
    kiln_diagram_node nodes[KILN_MOST_NODES];
    kiln_diagram_plate plates[KILN_MOST_NODES * KILN_MAX_RANK];
    int node_count, plate_count;
    int left_out; /* sites */
    kiln_box extent;
} kiln_diagram;

kiln_status kiln_diagram_of(const kiln_site_graph *model, kiln_diagram *diagram);
/* Given the nodes' sites, parents and widths, fills in the rest. */
void kiln_diagram_arrange(kiln_diagram *diagram);
kiln_box kiln_node_box(const kiln_diagram_node *node);

#endif
