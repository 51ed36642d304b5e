/* Which columns a model uses is found by tracing it, with blanks and absent columns let through. */
#include "base/float_environment.h"
#include "base/options.h"
#include "ppl/core/columns.h"
#include "ppl/core/trace.h"

#include <kiln/tables.h>
#include <stdio.h>

static void spare_outcomes(const kiln_trace *trace) {
    const kiln_data *data = trace->tracer->spec.data;
    for (const kiln_column_read *read = trace->tracer->reads; read; read = read->next) {
        bool observed = false;
        for (int i = 0; i < trace->count; i++)
            if (trace->sites[i]->observed)
                kiln_find_uses(trace->sites[i]->value, 1, &read->tensor, &observed);
        const kiln_data_array *array =
            observed && kiln_data_has(data, read->name) ? kiln_data_find(data, read->name) : NULL;
        if (array) kiln_data_want(array, false);
    }
}

/* Leaves the used arrays wanted, and returns whether the model ran to its end. */
static bool find_used(kiln_data *data, kiln_data_drop_missing_options options) {
    kiln_data_want_none(data);
    kiln_graph *graph = kiln_graph_create();
    KILN_IN_GRAPH(graph);
    kiln_tracer *tracer =
        graph ? kiln_tracer_create((kiln_tracer_spec){.data = data, .context = options.context})
              : NULL;
    const kiln_trace *trace = NULL;
    if (tracer) {
        tracer->ignores_blanks = true;
        trace = kiln_tracer_run(tracer, (kiln_run_spec){.model = options.model});
        if (trace && options.keep_outcomes) spare_outcomes(trace);
        kiln_error_clear(); /* unless a blank caused it, the model's next run meets it again */
    }
    kiln_graph_destroy(graph);
    return trace != NULL;
}

/* A blank can still stop the model, as in a size or an index that it computes. The rows that are
 * known by then go, and it runs again. Only a whole run shows which columns are outcomes. */
static int64_t keep_complete_rows(kiln_data *data, kiln_data_drop_missing_options options,
                                  kiln_text *names) {
    for (int64_t total = 0;;) {
        bool whole = find_used(data, options);
        if (kiln_failed()) return -1;
        int64_t dropped = whole || !options.keep_outcomes ? kiln_data_drop_blanks(data, names) : 0;
        if (dropped < 0) return -1;
        total += dropped;
        if (whole || dropped == 0) return total;
    }
}

int64_t kiln_data_drop_missing_with(kiln_data *data,
                                    const kiln_data_drop_missing_options *options) {
    KILN_DEFAULT_FENV;
    kiln_error_clear();
    kiln_data_drop_missing_options given;
    if (kiln_options_copy(&given, sizeof given, options) != KILN_OK) return -1;
    if (!data || !given.model)
        return kiln_fail("kiln_data_drop_missing needs a data set and .model"), -1;
    KILN_SCOPED_TEXT names = {0};
    int64_t dropped = keep_complete_rows(data, given, &names);
    if (given.columns) snprintf(given.columns, given.capacity, "%s", kiln_text_string(&names));
    return dropped;
}
