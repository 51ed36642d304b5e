/* What a model and its guide share: finding plates and parameters, and keeping warnings. */
#include "ppl/core/tracer.h"

#include <string.h>

kiln_tracer *kiln_tracer_create(kiln_tracer_spec spec) {
    kiln_tracer *tracer = kiln_graph_alloc(sizeof *tracer);
    if (tracer) *tracer = (kiln_tracer){.spec = spec, .graph = kiln_graph_current()};
    return tracer;
}

const kiln_parameter *kiln_tracer_parameter(const kiln_tracer *tracer, const char *name) {
    return KILN_FIND_NAMED(tracer->parameters, name);
}

kiln_declared_plate *kiln_tracer_plate(const kiln_tracer *tracer, const char *name) {
    kiln_declared_plate *declared = tracer->plates;
    while (declared && strcmp(declared->plate.name, name) != 0) declared = declared->next;
    return declared;
}

void kiln_tracer_warn(kiln_tracer *tracer, const char *format, ...) {
    KILN_SCOPED_TEXT text = {0};
    KILN_PASS_FORMAT(kiln_text_vadd, &text);
    kiln_warning **end = &tracer->warnings;
    for (; *end; end = &(*end)->next)
        if (strcmp((*end)->text, kiln_text_string(&text)) == 0) return;
    KILN_IN_GRAPH(tracer->graph);
    const char *copy = text.failed ? NULL : kiln_graph_string(kiln_text_string(&text));
    if (copy && (*end = kiln_graph_alloc(sizeof **end))) (*end)->text = copy;
}
