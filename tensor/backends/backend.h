/* What a program needs from the backend that runs it. */
#ifndef KILN_TENSOR_BACKENDS_BACKEND_H
#define KILN_TENSOR_BACKENDS_BACKEND_H

#include "tensor/port.h"
#include "tensor/terms/step.h"
#include "tensor/terms/transfer.h"

typedef struct kiln_backend kiln_backend;

struct kiln_program {
    kiln_program_spec spec;
    kiln_step_graph graph;
    const kiln_backend *backend;
    void *state;                  /* the backend's own */
    const kiln_program *original; /* whose terms a clone borrows; else NULL */
    const struct kiln_plan *plan; /* of its kernels; NULL if it is interpreted */
    int64_t step;
    const char *warning;
    double clock; /* when the last timed stage ended */
};

/* The term that holds a variable or an output, with the axes of its dimensions; else NULL. */
const kiln_term *kiln_program_term(const kiln_program *program, kiln_tensor t, kiln_dims *dims);

/* One tensor of a port. */
typedef struct kiln_port_buffer {
    void *memory;     /* on the host */
    int64_t *offsets; /* of the share's elements there; NULL if they are 0, 1, 2, ... */
    kiln_share share;
    kiln_layout layout;
    const kiln_term *term;
    kiln_dims dims;
} kiln_port_buffer;

struct kiln_port {
    kiln_program *program;
    void *state; /* the backend's own, or NULL */
    int input_count, window_count;
    kiln_port_buffer windows[]; /* the inputs first */
};

/* Values are named by term: a slot's variable, or an output's root. */
struct kiln_backend {
    /* Starts from the lowered, sharded graph. After a failure, destroy is still called. */
    kiln_status (*create)(kiln_program *program);
    void (*destroy)(kiln_program *program);
    /* Advances program->step by the steps that commit. */
    kiln_status (*run)(kiln_program *program, int64_t steps, double *losses);
    kiln_status (*set_step)(kiln_program *program, int64_t step);
    kiln_status (*write)(kiln_program *program, const kiln_term *variable, const double *values);
    kiln_status (*read)(kiln_program *program, const kiln_term *term, kiln_dims dims,
                        double *values);
    /* Sets each window's layout and memory. */
    kiln_status (*open_port)(kiln_port *port);
    /* From the inputs' memory to the outputs', at program->step. */
    kiln_status (*call_port)(kiln_port *port);
    void (*close_port)(kiln_port *port); /* only if it has state */
    /* Optional: gives a copy of a program's struct a state of its own. As for create, otherwise. */
    kiln_status (*clone)(kiln_program *program);
};

extern const kiln_backend kiln_reference_backend, kiln_cpu_backend, kiln_cuda_backend;

/* Whether KILN_DUMP, a list such as "graph,schedule", names this stage. */
bool kiln_dump_wanted(const char *stage);
void kiln_dump(const kiln_program *program, const char *stage, const kiln_text *text);
void kiln_dump_time(kiln_program *program, const char *finished);

#endif
