/* A computation: one worker's graph, and the plan of what its program is to compute. All that it
 * points to lives in that graph's memory. Calls that add to it need its graph to be current; as
 * with tensors, they record the first error and carry on. */
#ifndef KILN_INFERENCE_RUNTIME_COMPUTATION_H
#define KILN_INFERENCE_RUNTIME_COMPUTATION_H

#include "inference/results/results.h"
#include "ppl/core/trace.h"
#include "tensor/program.h"

#include <kiln/data.h>

/* What every run of a model takes, whatever the algorithm. The pointers are borrowed. */
typedef struct kiln_run_options {
    kiln_model model;
    void *context;
    const kiln_data *data;
    const char *device;
    int workers, precision;
    bool tf32;
    uint64_t seed;
    kiln_model guide;  /* a handwritten one, for what comes after a fit; or NULL */
    const char *sites; /* those that draws are to hold; see site_lists.h */
} kiln_run_options;

/* From any of the public structs of options. */
#define KILN_RUN_OPTIONS_OF(o)                                                                     \
    ((kiln_run_options){(o)->model, (o)->context, (o)->data, (o)->device, (o)->workers,            \
                        (o)->precision, .tf32 = false})

typedef enum kiln_parameter_role {
    KILN_DECLARED, /* by the model or a handwritten guide */
    KILN_GUIDE_LOCATION,
    KILN_GUIDE_SPREAD,
    KILN_GUIDE_POINT /* a location without a spread, and so without a whitened frame */
} kiln_parameter_role;

/* A parameter, and its part in a step. */
typedef struct kiln_trained {
    kiln_parameter parameter;
    kiln_parameter_role role;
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
    int64_t least_batch; /* set before tracing: minibatches are at least this long */
    kiln_tracer *tracer;
    kiln_trace *model;
    struct kiln_svi_step *svi; /* what SVI adds, which only SVI reads; or NULL */

    kiln_trained **parameters;
    int parameter_count;
    kiln_named_variable *inputs; /* other variables that the host reads or writes by name */
    int input_count;
    kiln_output *outputs;
    kiln_tensor *output_tensors;
    int output_count;
    int check_count; /* the last outputs are index checks' faults, named by their rules */
    kiln_update *updates;
    int update_count;
    kiln_tensor loss, check, labelled; /* as in kiln_program_spec */
    const struct kiln_lookup *lookups; /* likewise */
    int few_steps;                     /* likewise */
    kiln_tensor host_scalar; /* a variable that the host sets, such as the learning rate; or {0} */
    bool has_bold_steps;     /* such as Newton's, in which unlike workers' copies soon part */

    kiln_program *program;
} kiln_computation;

/* Makes the tracer. */
kiln_status kiln_computation_begin(kiln_computation *plan, const kiln_run_options *options,
                                   bool subsample, bool predict);
/* The parameter is copied; NULL on failure. */
kiln_trained *kiln_computation_add_parameter(kiln_computation *plan,
                                             const kiln_parameter *parameter);
/* Makes a variable, and lists it among the inputs. The name is borrowed. */
kiln_tensor kiln_computation_add_input(kiln_computation *plan, const char *name,
                                       kiln_tensor initial);
/* The same for a variable that exists. */
void kiln_computation_list_input(kiln_computation *plan, const char *name, kiln_tensor variable);
void kiln_computation_add_output(kiln_computation *plan, kiln_output output, kiln_tensor tensor);
/* `variable` has the shape of `like`'s variable and `value` that of its leaf. */
void kiln_computation_add_update(kiln_computation *plan, const kiln_parameter *like,
                                 kiln_tensor variable, kiln_tensor value);

/* The parameters' variables or averages, in their order, and then the inputs. */
int kiln_computation_variable_count(const kiln_computation *plan);
kiln_named_variable kiln_computation_variable(const kiln_computation *plan, int index);

/* The index of the variable from which a parameter's steps go on. */
int kiln_computation_iterate(const kiln_computation *plan, const kiln_trained *trained);
/* The index of the input whose name is `kind` followed by `name`, or -1. */
int kiln_computation_find_input(const kiln_computation *plan, const char *kind, const char *name);

/* The most steps that the minibatches of a plate take to cover it; 1 without any. */
double kiln_computation_epoch(const kiln_computation *plan);

/* Covers all that the program computes. Needs the graph to be current. */
uint64_t kiln_computation_hash(const kiln_computation *plan);

/* The named array of a data set that gives values for `what`, checked to have the shape. */
kiln_tensor kiln_given_array(const kiln_data *data, const char *what, const char *name,
                             kiln_shape shape);

#endif
