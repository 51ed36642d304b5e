/* What a program needs from the backend that runs it. */
#ifndef KILN_TENSOR_BACKENDS_BACKEND_H
#define KILN_TENSOR_BACKENDS_BACKEND_H

#include "tensor/terms/step.h"

typedef struct kiln_backend kiln_backend;

struct kiln_program {
    kiln_program_spec spec;
    kiln_step_graph graph;
    const kiln_backend *backend;
    void *state; /* the backend's own */
    int64_t step;
    const char *warning;
    int64_t clock; /* when the last timed stage ended */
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
};

extern const kiln_backend kiln_reference_backend, kiln_cpu_backend, kiln_cuda_backend;

/* Whether KILN_DUMP, a list such as "graph,schedule", names this stage. */
bool kiln_dump_wanted(const char *stage);
void kiln_dump(const kiln_program *program, const char *stage, const kiln_text *text);
void kiln_dump_time(kiln_program *program, const char *finished);

#endif
