/* The model: its plate diagram, and the table of its sites. */
#include "report/report.h"

#include <inttypes.h>

enum { MARGIN = 30, MOST_TABLE_ROWS = 100, CURVE_POINTS = 40 };

static const char *kind_of(const kiln_site *site) {
    switch (site->kind) {
    case KILN_SITE_PARAM: return "parameter";
    case KILN_SITE_FACTOR: return "factor";
    case KILN_SITE_DETERMINISTIC: return "deterministic";
    default: return site->observed || site->predicted ? "observed" : "latent";
    }
}

/* ---- Arrows ---- */

typedef struct point {
    double x, y;
} point;

/* A quadratic Bézier curve. */
typedef struct curve {
    point from, control, to;
} curve;

static point along(const curve *c, double t) {
    double a = (1 - t) * (1 - t), b = 2 * t * (1 - t), d = t * t;
    return (point){a * c->from.x + b * c->control.x + d * c->to.x,
                   a * c->from.y + b * c->control.y + d * c->to.y};
}

static int collisions(const kiln_diagram *d, const curve *c, int from, int to) {
    int count = 0;
    for (int step = 1; step < CURVE_POINTS; step++) {
        point p = along(c, (double)step / CURVE_POINTS);
        count += p.x < d->extent.left - MARGIN || p.x > d->extent.right + MARGIN;
        for (int i = 0; i < d->node_count; i++) {
            kiln_box b = kiln_node_box(&d->nodes[i]);
            count += i != from && i != to && p.x > b.left - 5 && p.x < b.right + 5 &&
                     p.y > b.top - 5 && p.y < b.bottom + 5;
        }
    }
    return count;
}

/* Where an arrow meets a node: on the flat of its top or bottom, towards the other end. */
static point port(const kiln_diagram_node *node, double towards, double side) {
    double flat = (node->width - KILN_NODE_HEIGHT) / 2 + 4;
    return (point){node->x + flat * tanh((towards - node->x) / 160),
                   node->y + side * (KILN_NODE_HEIGHT / 2.0 + 1)};
}

/* The least bowed of a few curves that meets the fewest nodes. */
static curve route(const kiln_diagram *d, int from, int to) {
    static const double bows[] = {0, 50, -50, 100, -100, 160, -160, 240, -240};
    const kiln_diagram_node *a = &d->nodes[from], *b = &d->nodes[to];
    curve best = {0};
    int least = INT32_MAX;
    for (size_t i = 0; i < sizeof bows / sizeof *bows && least > 0; i++) {
        double x = (a->x + b->x) / 2 + bows[i];
        curve c = {port(a, 2 * x - a->x, 1), {x, (a->y + b->y) / 2}, port(b, 2 * x - b->x, -1)};
        int count = collisions(d, &c, from, to);
        if (count >= least) continue;
        least = count;
        best = c;
    }
    return best;
}

static void draw_arrow(FILE *out, curve c) {
    fprintf(out, "<path class=\"axis\" marker-end=\"url(#head)\" d=\"M%ld %ldQ%ld %ld %ld %ld\"/>",
            lround(c.from.x), lround(c.from.y), lround(c.control.x), lround(c.control.y),
            lround(c.to.x), lround(c.to.y));
}

/* ---- Boxes ---- */

static void draw_box(FILE *out, const char *family, const char *kind, kiln_box box, int radius) {
    fprintf(out,
            "<rect class=\"%s %s\" x=\"%ld\" y=\"%ld\" width=\"%ld\" height=\"%ld\" rx=\"%d\"/>",
            family, kind, lround(box.left), lround(box.top), lround(box.right - box.left),
            lround(box.bottom - box.top), radius);
}

static void label_plate(FILE *out, const kiln_diagram_plate *drawn) {
    fprintf(out, "<text class=\"end halo\" x=\"%ld\" y=\"%ld\">", lround(drawn->box.right - 6),
            lround(drawn->box.bottom - 6));
    kiln_page_text(out, drawn->plate->name, KILN_NODE_CHARACTERS);
    fprintf(out, " %s %s</text>\n", drawn->plate->dim ? "×" : "→",
            kiln_page_count(drawn->plate->size).chars);
}

static void draw_node(FILE *out, const kiln_diagram_node *node) {
    const kiln_site *site = node->site;
    bool round = site->kind == KILN_SITE_SAMPLE || site->kind == KILN_SITE_DETERMINISTIC;
    const char *below = round ? kiln_site_family(site) : kind_of(site);
    draw_box(out, "site", kind_of(site), kiln_node_box(node), round ? KILN_NODE_HEIGHT / 2 : 3);
    fprintf(out, "<text class=\"name\" x=\"%ld\" y=\"%ld\">", lround(node->x),
            lround(node->y + (*below || node->copies > 1 ? -2 : 4)));
    kiln_page_text(out, site->name, KILN_NODE_CHARACTERS);
    fprintf(out, "</text><text x=\"%ld\" y=\"%ld\">", lround(node->x), lround(node->y + 12));
    if (node->copies > 1)
        fprintf(out, "and %d alike", node->copies - 1);
    else
        kiln_page_text(out, below, KILN_NODE_CHARACTERS);
    fputs("</text>\n", out);
}

static void draw_diagram(FILE *out, const kiln_diagram *d) {
    long width = lround(d->extent.right - d->extent.left + 2 * MARGIN);
    fprintf(out,
            "<figure><svg viewBox=\"%ld %ld %ld %ld\" style=\"max-width:%ldpx\" role=\"img\" "
            "aria-label=\"The plate diagram\"><marker id=\"head\" markerWidth=\"8\" "
            "markerHeight=\"8\" refX=\"8\" refY=\"4\" orient=\"auto\">"
            "<path class=\"head\" d=\"M0 0.5L8 4L0 7.5z\"/></marker>\n",
            lround(d->extent.left - MARGIN), lround(d->extent.top - 8), width,
            lround(d->extent.bottom - d->extent.top + 16), width);
    for (int i = 0; i < d->plate_count; i++) draw_box(out, "plate", "", d->plates[i].box, 6);
    for (int to = 0; to < d->node_count; to++)
        for (int from = 0; from < to; from++)
            if (d->nodes[to].parents >> from & 1) draw_arrow(out, route(d, from, to));
    for (int i = 0; i < d->plate_count; i++) label_plate(out, &d->plates[i]);
    for (int i = 0; i < d->node_count; i++) draw_node(out, &d->nodes[i]);
    fputs("</svg>", out);
    if (d->left_out) fprintf(out, "<small>%d more sites are left out.</small>", d->left_out);
    fputs("</figure>\n", out);
}

/* ---- The section ---- */

static void print_table(FILE *out, const kiln_site_graph *model) {
    fprintf(out,
            "<details class=\"card\"><summary>The table of %d site%s</summary><table><tr>"
            "<th>site</th><th>kind</th><th>distribution</th><th>shape</th><th>plates</th></tr>\n",
            model->count, model->count == 1 ? "" : "s");
    for (int i = 0; i < model->count && i < MOST_TABLE_ROWS; i++) {
        const kiln_site *site = model->sites[i];
        fputs("<tr><td>", out);
        kiln_page_text(out, site->name, KILN_NAME_CHARACTERS);
        fprintf(out, "</td><td>%s</td><td>", kind_of(site));
        kiln_page_text(out, kiln_site_family(site), KILN_NAME_CHARACTERS);
        fputs("</td><td>(", out);
        for (int axis = 0; axis < site->rank; axis++)
            fprintf(out, "%s%" PRId64, axis ? ", " : "", site->sizes[axis]);
        fputs(")</td><td>", out);
        for (int k = 0; k < site->plate_count; k++) {
            if (k) fputs(", ", out);
            kiln_page_text(out, site->plates[k]->name, KILN_NAME_CHARACTERS);
        }
        fputs("</td></tr>\n", out);
    }
    fputs("</table>", out);
    if (model->count > MOST_TABLE_ROWS)
        fputs("<small>The describe command lists the rest.</small>", out);
    fputs("</details>\n", out);
}

void kiln_report_model(FILE *out, const kiln_subject *subject) {
    kiln_diagram diagram;
    if (!subject->model.count || kiln_diagram_of(&subject->model, &diagram) != KILN_OK) return;
    kiln_page_section(out, "Model");
    fputs("<p class=\"note\">Observed sites are shaded, and deterministic ones dashed. A box is a "
          "plate (×) or a scan (→), with its size.</p>\n",
          out);
    draw_diagram(out, &diagram);
    print_table(out, &subject->model);
}
