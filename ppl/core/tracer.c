/* What a model and its guide share: finding plates and parameters, and keeping warnings. */
#include "ppl/core/tracer.h"

#include <string.h>

kiln_tracer *kiln_tracer_create(kiln_tracer_spec spec) {
    kiln_tracer *tracer = kiln_graph_alloc(sizeof *tracer);
    if (tracer) *tracer = (kiln_tracer){.spec = spec, .graph = kiln_graph_current()};
    return tracer;
}

const kiln_parameter *kiln_tracer_parameter(const kiln_tracer *tracer, const char *name) {
    const kiln_parameter *parameter = tracer->parameters;
    while (parameter && strcmp(parameter->name, name) != 0) parameter = parameter->next;
    return parameter;
}

kiln_declared_plate *kiln_tracer_plate(const kiln_tracer *tracer, const char *name) {
    kiln_declared_plate *declared = tracer->plates;
    while (declared && strcmp(declared->plate.name, name) != 0) declared = declared->next;
    return declared;
}

static void keep_warning(kiln_tracer *tracer, const char *text) {
    kiln_warning **end = &tracer->warnings;
    for (; *end; end = &(*end)->next)
        if (strcmp((*end)->text, text) == 0) return;
    kiln_graph *outer = kiln_graph_enter(tracer->graph);
    kiln_warning *warning = kiln_graph_alloc(sizeof *warning);
    const char *copy = kiln_graph_string(text);
    kiln_graph_enter(outer);
    if (!warning || !copy) return;
    warning->text = copy;
    *end = warning;
}

void kiln_tracer_warn(kiln_tracer *tracer, const char *format, ...) {
    KILN_SCOPED_TEXT text = {0};
    KILN_PASS_FORMAT(kiln_text_vadd, &text);
    if (!text.failed) keep_warning(tracer, kiln_text_string(&text));
}
