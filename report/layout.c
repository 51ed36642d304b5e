/* Placing nodes and plates. A node lies one row above its highest child. Nodes with the same plates
 * share a lane, and lanes that share a plate stand side by side as one rigid block; so does a node
 * outside plates, alone. From the bottom up, each block takes the free place nearest its children.
 */
#include "report/layout.h"

#include "report/page.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_IN_ROW = 7, GAP = 18, PAD = 10, LABEL = 16, LEAST_ROW_GAP = 40 };

typedef struct lane {
    const kiln_site *site; /* has its plates */
    int block;
    uint64_t nodes;
    double left, right;
} lane;

typedef struct block {
    uint64_t nodes;
    int lowest, highest; /* rows, from the bottom */
    double width, left;
} block;

typedef struct layout {
    kiln_diagram *diagram;
    int rows[KILN_MOST_NODES];
    lane lanes[KILN_MOST_NODES];
    block blocks[KILN_MOST_NODES];
    int lane_count, block_count, depth; /* the most plates around a node */
} layout;

static bool has(uint64_t set, int node) { return set >> node & 1; }

/* NOLINTBEGIN(bugprone-macro-parentheses): i is the name declared */
#define EACH_NODE(i, set)                                                                          \
    for (int i = 0; i < KILN_MOST_NODES; i++)                                                      \
        if (has(set, i))
/* NOLINTEND(bugprone-macro-parentheses) */

kiln_box kiln_node_box(const kiln_diagram_node *n) {
    return (kiln_box){n->x - n->width / 2, n->y - KILN_NODE_HEIGHT / 2.0, n->x + n->width / 2,
                      n->y + KILN_NODE_HEIGHT / 2.0};
}

static kiln_box around(kiln_box a, kiln_box b) {
    return (kiln_box){fmin(a.left, b.left), fmin(a.top, b.top), fmax(a.right, b.right),
                      fmax(a.bottom, b.bottom)};
}

static const kiln_box nothing = {INFINITY, INFINITY, -INFINITY, -INFINITY};

/* ---- Rows ---- */

static void assign_rows(layout *l) {
    kiln_diagram *d = l->diagram;
    int filled[KILN_MOST_NODES + 1] = {0};
    for (int i = d->node_count; i-- > 0;) {
        int row = 0;
        for (int child = i + 1; child < d->node_count; child++)
            if (has(d->nodes[child].parents, i) && l->rows[child] >= row) row = l->rows[child] + 1;
        while (filled[row] == MOST_IN_ROW) row++;
        filled[l->rows[i] = row]++;
        if (d->nodes[i].site->plate_count > l->depth) l->depth = d->nodes[i].site->plate_count;
    }
    double pitch = KILN_NODE_HEIGHT + fmax(LEAST_ROW_GAP, l->depth * (2 * PAD + LABEL) + GAP);
    for (int i = 0; i < d->node_count; i++) d->nodes[i].y = -pitch * l->rows[i];
}

/* ---- Lanes and blocks ---- */

static bool is_in(const kiln_site *site, const kiln_plate *plate) {
    for (int i = 0; i < site->plate_count; i++)
        if (site->plates[i] == plate) return true;
    return false;
}

static bool share_a_plate(const kiln_site *a, const kiln_site *b) {
    for (int i = 0; i < a->plate_count; i++)
        if (is_in(b, a->plates[i])) return true;
    return false;
}

/* As words in a dictionary, which keeps a plate's lanes together, also in A, A and B, B. */
static int by_plates(const void *left, const void *right) {
    const kiln_site *a = ((const lane *)left)->site, *b = ((const lane *)right)->site;
    for (int i = 0; i < a->plate_count && i < b->plate_count; i++)
        if (a->plates[i] != b->plates[i]) return a->plates[i]->id - b->plates[i]->id;
    return a->plate_count - b->plate_count;
}

static void form_lanes(layout *l) {
    for (int i = 0; i < l->diagram->node_count; i++) {
        lane own = {.site = l->diagram->nodes[i].site};
        int at = own.site->plate_count ? 0 : l->lane_count;
        while (at < l->lane_count && by_plates(&l->lanes[at], &own) != 0) at++;
        if (at == l->lane_count) l->lanes[l->lane_count++] = own;
        l->lanes[at].nodes |= UINT64_C(1) << i;
    }
    qsort(l->lanes, (size_t)l->lane_count, sizeof *l->lanes, by_plates);
    for (int i = 0; i < l->lane_count; i++) {
        bool joins = i > 0 && share_a_plate(l->lanes[i].site, l->lanes[i - 1].site);
        l->lanes[i].block = joins ? l->block_count - 1 : l->block_count++;
    }
}

/* Room for a label such as "homes × 20,190". */
static double label_width(const kiln_site *site) {
    double width = 0;
    for (int i = 0; i < site->plate_count; i++) {
        const kiln_plate *plate = site->plates[i];
        int characters = kiln_utf8_length(plate->name, KILN_NODE_CHARACTERS) +
                         kiln_utf8_length(kiln_page_count(plate->size).chars, INT32_MAX);
        /* A short one gets half of the lane, beside the arrow that leaves from the middle. */
        width = fmax(width, 6.2 * (characters + 3) * (characters <= 12 ? 2 : 1));
    }
    return width;
}

/* Sets the nodes' places within their block, with each row centred in the lane. */
static void fill_lane(layout *l, lane *own) {
    kiln_diagram_node *nodes = l->diagram->nodes;
    block *b = &l->blocks[own->block];
    double widths[KILN_MOST_NODES + 1] = {0}, used[KILN_MOST_NODES + 1] = {0};
    double width = label_width(own->site), margin = own->site->plate_count ? l->depth * PAD : 0;
    if (!b->nodes) b->lowest = KILN_MOST_NODES;
    b->nodes |= own->nodes;
    EACH_NODE(i, own->nodes) {
        int row = l->rows[i];
        widths[row] += nodes[i].width + (widths[row] > 0 ? GAP : 0);
        width = fmax(width, widths[row]);
        b->lowest = row < b->lowest ? row : b->lowest;
        b->highest = row > b->highest ? row : b->highest;
    }
    own->left = b->width + margin;
    own->right = own->left + width;
    b->width = own->right + margin + GAP;
    EACH_NODE(i, own->nodes) {
        int row = l->rows[i];
        nodes[i].x = own->left + (width - widths[row]) / 2 + used[row] + nodes[i].width / 2;
        used[row] += nodes[i].width + GAP;
    }
}

/* ---- Placing the blocks ---- */

/* The left edge that would put the block's nodes above their placed children, on average. */
static double wanted_left(const layout *l, const block *b, uint64_t placed) {
    const kiln_diagram_node *nodes = l->diagram->nodes;
    double sum = 0, count = 0;
    EACH_NODE(child, placed) {
        EACH_NODE(parent, nodes[child].parents & b->nodes) {
            sum += nodes[child].x - nodes[parent].x;
            count++;
        }
    }
    return count > 0 ? sum / count : -b->width / 2;
}

static bool is_free(const layout *l, const block *b, double left, uint64_t placed) {
    for (const block *other = l->blocks; other < l->blocks + l->block_count; other++)
        if ((other->nodes & placed) && other->lowest <= b->highest && b->lowest <= other->highest &&
            left + 0.5 < other->left + other->width && other->left + 0.5 < left + b->width)
            return false;
    return true;
}

static void place(layout *l, block *b, uint64_t placed) {
    double wanted = wanted_left(l, b, placed);
    double best = is_free(l, b, wanted, placed) ? wanted : INFINITY;
    for (const block *other = l->blocks; other < l->blocks + l->block_count; other++) {
        const double beside[] = {other->left - b->width, other->left + other->width};
        for (int side = 0; side < 2 && (other->nodes & placed); side++)
            if (fabs(beside[side] - wanted) < fabs(best - wanted) &&
                is_free(l, b, beside[side], placed))
                best = beside[side];
    }
    b->left = best;
    EACH_NODE(i, b->nodes) { l->diagram->nodes[i].x += best; }
}

/* Within a row the wider go first, so that plates are central and single nodes flank them. */
static void place_blocks(layout *l) {
    uint64_t placed = 0;
    for (int done = 0; done < l->block_count; done++) {
        block *next = NULL;
        for (block *b = l->blocks; b < l->blocks + l->block_count; b++)
            if (!(b->nodes & placed) && (!next || b->lowest < next->lowest ||
                                         (b->lowest == next->lowest && b->width > next->width)))
                next = b;
        if (!next) break;
        place(l, next, placed);
        placed |= next->nodes;
    }
}

/* ---- Plates ---- */

/* The box of a lane's plate, over this lane and those that follow within the plate. */
static kiln_box plate_box(const layout *l, int first, const kiln_plate *plate) {
    kiln_box box = nothing;
    for (const lane *each = l->lanes + first;
         each < l->lanes + l->lane_count && is_in(each->site, plate); each++) {
        int layers = 1; /* this plate and those within it */
        while (each->site->plates[each->site->plate_count - layers] != plate) layers++;
        double shift = l->blocks[each->block].left;
        EACH_NODE(i, each->nodes) {
            kiln_box node = kiln_node_box(&l->diagram->nodes[i]);
            box = around(box, (kiln_box){shift + each->left - layers * PAD, node.top - layers * PAD,
                                         shift + each->right + layers * PAD,
                                         node.bottom + layers * (PAD + LABEL) - PAD / 2.0});
        }
    }
    return box;
}

void kiln_diagram_arrange(kiln_diagram *diagram) {
    layout l = {.diagram = diagram};
    assign_rows(&l);
    form_lanes(&l);
    for (int i = 0; i < l.lane_count; i++) fill_lane(&l, &l.lanes[i]);
    place_blocks(&l);
    diagram->extent = nothing;
    for (int i = 0; i < diagram->node_count; i++)
        diagram->extent = around(diagram->extent, kiln_node_box(&diagram->nodes[i]));
    for (int i = 0; i < l.lane_count; i++)
        for (int k = 0; k < l.lanes[i].site->plate_count; k++) {
            const kiln_plate *plate = l.lanes[i].site->plates[k];
            if (i > 0 && is_in(l.lanes[i - 1].site, plate)) continue;
            kiln_box box = plate_box(&l, i, plate);
            diagram->plates[diagram->plate_count++] = (kiln_diagram_plate){plate, box};
            diagram->extent = around(diagram->extent, box);
        }
}
