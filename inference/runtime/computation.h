/* A plan: one worker's graph, and what its program is to compute. All that a plan points to lives
 * in that graph's memory. Calls that add to a plan need its graph to be current; as with tensors,
 * they record the first error and carry on. */
#ifndef KILN_INFERENCE_RUNTIME_COMPUTATION_H
#define KILN_INFERENCE_RUNTIME_COMPUTATION_H

#include "ppl/core/trace.h"
#include "tensor/program.h"

#include <kiln/svi.h>

typedef enum kiln_role {
    KILN_DECLARED, /* by the model or a handwritten guide */
    KILN_GUIDE_LOCATION,
    KILN_GUIDE_SPREAD,
    KILN_GUIDE_POINT /* a location without a spread, and so without a whitened frame */
} kiln_role;

/* A parameter, and its part in a step. */
typedef struct kiln_trained {
    kiln_parameter parameter;
    kiln_role role;
    int index;           /* in the plan */
    kiln_tensor move;    /* what the optimizer would subtract from the leaf */
    kiln_tensor moved;   /* the leaf after the step */
    kiln_tensor guard;   /* a sum of squares, whose overflow would freeze a finite element */
    kiln_tensor start;   /* if given, replaces the variable's initial value */
    kiln_tensor average; /* if given, a variable that stands for this one outside the steps */
    double *written;     /* what the host last gave it, if the program does not hold it */
} kiln_trained;

typedef struct kiln_output {
    const char *name;
    const kiln_site *site; /* if it holds a site's draws */
} kiln_output;

typedef struct kiln_named_variable {
    const char *name;
    kiln_tensor variable;
} kiln_named_variable;

typedef struct kiln_computation {
    kiln_graph *graph;
    /* Set before tracing: every latent is to be a point, and minibatches at least this long. */
    bool probing;
    int64_t least_batch;
    /* Likewise: an automatic guide is to ignore the bounds that the data implies. */
    bool declared_supports;
    kiln_tracer *tracer;
    kiln_trace *model, *guide;        /* `guide` is that of a handwritten one */
    struct kiln_autoguide *automatic; /* or NULL */
    const char *why_sampled;          /* why that guide's discrete sites are not enumerated */

    kiln_trained **parameters;
    int parameter_count;
    kiln_named_variable *memories; /* of the optimizer */
    int memory_count;
    kiln_output *outputs;
    kiln_tensor *output_tensors;
    int output_count;
    kiln_update *updates;
    int update_count;
    bool trains;                       /* some update is an optimizer's */
    kiln_tensor loss, check, labelled; /* as in kiln_program_spec */
    kiln_tensor dial; /* a scalar variable that the host sets, such as the rate; or {0} */

    kiln_program *program;
} kiln_computation;

/* Makes the tracer. */
kiln_status kiln_computation_begin(kiln_computation *plan, const kiln_svi_options *options,
                                   bool subsample, bool predict);
/* The parameter is copied; NULL on failure. */
kiln_trained *kiln_computation_add_parameter(kiln_computation *plan,
                                             const kiln_parameter *parameter);
/* A variable in which the optimizer remembers something from step to step, and which checkpoints
 * therefore hold under this name. The name is borrowed. */
kiln_tensor kiln_computation_add_memory(kiln_computation *plan, const char *name,
                                        kiln_tensor initial);
/* The same for a variable that exists. */
void kiln_computation_remember(kiln_computation *plan, const char *name, kiln_tensor variable);
void kiln_computation_add_output(kiln_computation *plan, kiln_output output, kiln_tensor tensor);
/* `variable` has the shape of `like`'s variable and `value` that of its leaf. */
void kiln_computation_add_update(kiln_computation *plan, const kiln_parameter *like,
                                 kiln_tensor variable, kiln_tensor value);

/* The parameters' variables or averages, in their order, and then the optimizer's. */
int kiln_computation_variable_count(const kiln_computation *plan);
kiln_named_variable kiln_computation_variable(const kiln_computation *plan, int index);

/* The index of the variable from which a parameter's steps go on. */
int kiln_computation_iterate(const kiln_computation *plan, const kiln_trained *trained);
/* The index of the memory whose name is `kind` followed by `name`, or -1. */
int kiln_computation_find_memory(const kiln_computation *plan, const char *kind, const char *name);

/* The most steps that the minibatches of a plate take to cover it; 1 without any. */
double kiln_computation_epoch(const kiln_computation *plan);

/* Covers all that the program computes. Needs the graph to be current. */
uint64_t kiln_computation_hash(const kiln_computation *plan);

/* Text that lives as long as the current graph; "" on failure. */
const char *kiln_graph_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The named array of a data set that gives values for `what`, checked to have the shape. */
kiln_tensor kiln_given_array(const kiln_data *data, const char *what, const char *name,
                             kiln_shape shape);

static inline kiln_status kiln_status_now(void) { return kiln_failed() ? KILN_FAILED : KILN_OK; }

#endif
