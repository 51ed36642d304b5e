/* Traces: recording sites, finding them, and their table. */
#include "ppl/core/run.h"
#include "tensor/addends.h"

#include <inttypes.h>
#include <string.h>

kiln_trace *kiln_trace_begin(kiln_tracer *tracer) {
    kiln_trace *trace = kiln_graph_alloc(sizeof *trace);
    if (trace) trace->tracer = tracer;
    return trace;
}

/* The first position whose name is not before `name`. */
static int position_of(const kiln_trace *trace, const char *name) {
    int low = 0, high = trace->count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (strcmp(trace->sites[middle]->name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void kiln_trace_record(kiln_site *site, void *trace) {
    kiln_trace *into = trace;
    const kiln_site *earlier = kiln_trace_find(into, site->name);
    if (earlier) {
        if (earlier->kind != KILN_SITE_PARAM || site->kind != KILN_SITE_PARAM)
            kiln_fail("site '%s' occurs twice; every site needs a name of its own", site->name);
        return;
    }
    kiln_site **sites = kiln_graph_grow(into->sites, into->count, sizeof site);
    kiln_site **sequence = kiln_graph_grow(into->sequence, into->count, sizeof site);
    if (!sites || !sequence) return;
    into->sites = sites;
    into->sequence = sequence;
    int at = position_of(into, site->name);
    memmove(into->sites + at + 1, into->sites + at, (size_t)(into->count - at) * sizeof site);
    into->sites[at] = site;
    into->sequence[into->count++] = site;
}

int kiln_trace_count(const kiln_trace *trace) { return trace ? trace->count : 0; }

const kiln_site *kiln_trace_site(const kiln_trace *trace, int index) {
    return index >= 0 && index < kiln_trace_count(trace) ? trace->sites[index] : NULL;
}

const kiln_site *kiln_trace_find(const kiln_trace *trace, const char *name) {
    if (!trace || !name) return NULL;
    const kiln_site *site = kiln_trace_site(trace, position_of(trace, name));
    return site && strcmp(site->name, name) == 0 ? site : NULL;
}

const char *kiln_trace_warning(const kiln_trace *trace, int index) {
    const kiln_warning *warning = trace && index >= 0 ? trace->tracer->warnings : NULL;
    for (; warning && index > 0; index--) warning = warning->next;
    return warning ? warning->text : NULL;
}

kiln_tensor kiln_trace_log_joint(const kiln_trace *trace) {
    if (trace->enumeration) return trace->marginal;
    kiln_addends sum = kiln_addends_from(kiln_total(kiln_scalar(0)));
    for (int i = 0; i < trace->count; i++)
        if (kiln_given(trace->sites[i]->total)) kiln_addends_add(&sum, trace->sites[i]->total);
    return kiln_addends_sum(&sum);
}

/* ---- The table ---- */

enum { NAME, KIND, FAMILY, BATCH, EVENT, ALIGNED_COLUMNS };

typedef struct table_row {
    const char *cells[ALIGNED_COLUMNS];
    kiln_shape_text batch, event;
} table_row;

static const char *kind_text(const kiln_site *site) {
    switch (site->kind) {
    case KILN_SITE_PARAM: return "param";
    case KILN_SITE_FACTOR: return "factor";
    case KILN_SITE_DETERMINISTIC: return "deterministic";
    default:
        if (site->enumerated) return "enumerated";
        return site->observed ? "observed" : site->predicted ? "predicted" : "latent";
    }
}

/* Row -1 is the header. */
static void fill_row(const kiln_trace *trace, int index, table_row *row) {
    *row = (table_row){.cells = {"site", "kind", "distribution", "batch", "event"}};
    if (index < 0) return;
    const kiln_site *site = trace->sites[index];
    kiln_shape batch = kiln_site_batch_shape(site);
    row->batch = kiln_shape_format(batch);
    row->event =
        kiln_shape_format(kiln_shape_of_sizes(site->rank - batch.rank, site->sizes + batch.rank));
    row->cells[NAME] = site->name;
    row->cells[KIND] = kind_text(site);
    row->cells[FAMILY] = site->distribution.density ? kiln_site_family(site) : "-";
    row->cells[BATCH] = row->batch.chars;
    row->cells[EVENT] = row->event.chars;
}

static void add_plates(const kiln_site *site, kiln_text *text) {
    if (site->plate_count == 0) kiln_text_add(text, "-");
    for (int i = 0; i < site->plate_count; i++) {
        const kiln_plate *plate = site->plates[i];
        kiln_text_add(text, "%s%s (dim %d", i ? ", " : "", plate->name, plate->dim);
        if (plate->batch < plate->size)
            kiln_text_add(text, ", %" PRId64 " of %" PRId64, plate->batch, plate->size);
        kiln_text_add(text, ")");
    }
}

void kiln_trace_describe(const kiln_trace *trace, kiln_text *text) {
    int widths[ALIGNED_COLUMNS] = {0};
    table_row row;
    for (int i = -1; i < trace->count; i++) {
        fill_row(trace, i, &row);
        for (int column = 0; column < ALIGNED_COLUMNS; column++) {
            int width = (int)strlen(row.cells[column]);
            if (width > widths[column]) widths[column] = width;
        }
    }
    for (int i = -1; i < trace->count; i++) {
        fill_row(trace, i, &row);
        for (int column = 0; column < ALIGNED_COLUMNS; column++)
            kiln_text_add(text, "%-*s  ", widths[column], row.cells[column]);
        if (i < 0)
            kiln_text_add(text, "plates");
        else
            add_plates(trace->sites[i], text);
        kiln_text_add(text, "\n");
    }
}

const char *kiln_trace_table(const kiln_trace *trace) {
    if (!trace) return NULL;
    KILN_SCOPED_TEXT text = {0};
    kiln_trace_describe(trace, &text);
    KILN_IN_GRAPH(trace->tracer->graph);
    return text.failed ? NULL : kiln_graph_string(kiln_text_string(&text));
}
