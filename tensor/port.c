/* Ports: finding each element's place once, and copying through those tables in every call. */
#include "tensor/backends/backend.h"

#include <stdlib.h>
#include <string.h>

static kiln_status find_places(kiln_port_buffer *window, const kiln_terms *terms) {
    int64_t count = window->share.count = kiln_share_count(terms, window->dims);
    int64_t *places = calloc((size_t)count + 1, sizeof *places);
    window->share.places = places;
    window->offsets = calloc((size_t)count + 1, sizeof *window->offsets);
    if (!places || !window->offsets) return kiln_fail_memory();
    kiln_share_locate(terms, window->dims, &window->layout, places, window->offsets);
    for (int64_t i = 0; i < count; i++)
        if (window->offsets[i] != i) return KILN_OK;
    free(window->offsets);
    window->offsets = NULL;
    return KILN_OK;
}

static kiln_status open_port(kiln_port *port, const kiln_tensor *variables,
                             const kiln_tensor *outputs) {
    kiln_program *program = port->program;
    if (program->spec.update_count) return kiln_fail("a program with updates cannot have a port");
    for (int i = 0; i < port->window_count; i++) {
        kiln_port_buffer *window = &port->windows[i];
        kiln_tensor t = i < port->input_count ? variables[i] : outputs[i - port->input_count];
        window->term = kiln_program_term(program, t, &window->dims);
        if (!window->term || (i < port->input_count && window->term->op != KILN_OP_VARIABLE))
            return kiln_fail("a port leads only to a program's variables and from its outputs");
        window->share.split = kiln_program_is_split(program, t);
    }
    if (program->backend->open_port(port) != KILN_OK) return KILN_FAILED;
    for (int i = 0; i < port->window_count; i++)
        if (find_places(&port->windows[i], &program->graph.terms) != KILN_OK) return KILN_FAILED;
    return KILN_OK;
}

kiln_port *kiln_port_create(kiln_program *program, int input_count, const kiln_tensor *variables,
                            int output_count, const kiln_tensor *outputs) {
    int count = input_count + output_count;
    kiln_port *port = calloc(1, sizeof *port + (size_t)count * sizeof *port->windows);
    if (!port) return kiln_fail_memory(), NULL;
    *port = (kiln_port){.program = program, .input_count = input_count, .window_count = count};
    if (open_port(port, variables, outputs) == KILN_OK) return port;
    kiln_port_destroy(port);
    return NULL;
}

void kiln_port_destroy(kiln_port *port) {
    if (!port) return;
    if (port->state) port->program->backend->close_port(port);
    for (int i = 0; i < port->window_count; i++) {
        free((void *)port->windows[i].share.places);
        free(port->windows[i].offsets);
    }
    free(port);
}

kiln_share kiln_port_input(const kiln_port *port, int index) { return port->windows[index].share; }

kiln_share kiln_port_output(const kiln_port *port, int index) {
    return port->windows[port->input_count + index].share;
}

#define EACH_ELEMENT(type, statement)                                                              \
    for (int64_t i = 0; i < count; i++) {                                                          \
        __typeof__(type) *stored = (type *)memory + (offsets ? offsets[i] : i);                    \
        statement;                                                                                 \
    }                                                                                              \
    break

/* A call to memcpy would cost more than it saves on a few numbers. */
static bool is_one_block(const kiln_port_buffer *window) {
    return window->share.count > 16 && !window->offsets && window->layout.type == KILN_TYPE_F64;
}

static void store(const kiln_port_buffer *window, const double *values) {
    const int64_t count = window->share.count, *offsets = window->offsets;
    void *memory = window->memory;
    if (is_one_block(window)) return (void)memcpy(memory, values, (size_t)count * sizeof *values);
    switch (window->layout.type) {
    case KILN_TYPE_F32: EACH_ELEMENT(float, *stored = (float)values[i]);
    default: EACH_ELEMENT(double, *stored = values[i]);
    }
}

static void load(const kiln_port_buffer *window, double *values) {
    const int64_t count = window->share.count, *offsets = window->offsets;
    void *memory = window->memory;
    if (is_one_block(window)) return (void)memcpy(values, memory, (size_t)count * sizeof *values);
    switch (window->layout.type) {
    case KILN_TYPE_F64: EACH_ELEMENT(double, values[i] = *stored);
    case KILN_TYPE_F32: EACH_ELEMENT(float, values[i] = *stored);
    case KILN_TYPE_I64: EACH_ELEMENT(int64_t, values[i] = (double)*stored);
    default: EACH_ELEMENT(int32_t, values[i] = *stored);
    }
}

kiln_status kiln_port_call(kiln_port *port, int64_t step, const double *inputs, double *outputs) {
    const kiln_port_buffer *window = port->windows;
    for (; window < port->windows + port->input_count; inputs += window++->share.count)
        store(window, inputs);
    port->program->step = step;
    if (port->program->backend->call_port(port) != KILN_OK) return KILN_FAILED;
    for (; window < port->windows + port->window_count; outputs += window++->share.count)
        load(window, outputs);
    return KILN_OK;
}
