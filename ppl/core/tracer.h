/* A tracer: what a model and its guide share while they are traced into one graph. It and all that
 * it points to live in that graph's memory. */
#ifndef KILN_PPL_CORE_TRACER_H
#define KILN_PPL_CORE_TRACER_H

#include "tensor/graph.h"

#include <kiln/handlers.h>
#include <string.h>

/* Plates, parameters, frozen values and warnings are linked lists. The first three are sorted by
 * name, so that their order does not depend on the compiler that built the model. */
/* The first item of such a list whose `name` is that, or NULL. */
#define KILN_FIND_NAMED(list, wanted)                                                              \
    __extension__({                                                                                \
        __auto_type item_ = (list);                                                                \
        while (item_ && strcmp(item_->name, wanted) != 0) item_ = item_->next;                     \
        item_;                                                                                     \
    })

typedef struct kiln_declared_plate {
    struct kiln_declared_plate *next;
    kiln_plate plate;
    int64_t wanted_batch; /* as the model asks, even in a run that does not subsample */
    bool explicit_dim;
    bool is_scan; /* it stands for the steps of one */
} kiln_declared_plate;

typedef struct kiln_parameter {
    struct kiln_parameter *next;
    const char *name;
    kiln_constraint constraint; /* {0} for none */
    int event_rank;
    kiln_tensor variable;    /* a kiln_variable of this name: unconstrained, full size */
    kiln_tensor constrained; /* its image, full size */
    kiln_tensor value;       /* what the model gets: the image of `leaf` */
    /* Where to take gradients: the variable, or inside a subsampled plate the kiln_hold of
     * kiln_take(variable, kiln_plate_rows(batch_plate), batch_axis). */
    kiln_tensor leaf;
    int batch_plate;                       /* or KILN_NO_PLATE */
    int batch_axis;                        /* counted from 0 */
    const kiln_plate *axes[KILN_MAX_RANK]; /* each axis's plate, or NULL */
    bool trained;                          /* false if KILN_BLOCK hid its every use */
    bool is_state;                         /* never trained; see ppl/core/state.h */
} kiln_parameter;

typedef struct kiln_frozen_value {
    struct kiln_frozen_value *next;
    const char *name;
    kiln_tensor value;
    bool restored; /* from a fit, by kiln_tracer_restore */
} kiln_frozen_value;

typedef struct kiln_warning {
    struct kiln_warning *next;
    const char *text;
} kiln_warning;

/* A column that prediction went on without, and the NaN that stands for it. */
typedef struct kiln_absent_column {
    struct kiln_absent_column *next;
    const char *name;
    kiln_tensor marker;
    const char *reason; /* the error that reading it gave */
} kiln_absent_column;

/* A tensor that shows a data array as it is, or a minibatch of it: errors can name its lines. */
typedef struct kiln_origin {
    struct kiln_origin *next;
    kiln_tensor tensor;
    const struct kiln_data_array *array;
} kiln_origin;

/* An observed site whose present values prediction keeps. */
typedef struct kiln_kept_outcome {
    struct kiln_kept_outcome *next;
    const kiln_site *site;
    kiln_tensor given; /* as the model passed it */
} kiln_kept_outcome;

/* A mean or variance that a batch norm takes over the step's rows. */
typedef struct kiln_batch_statistic {
    struct kiln_batch_statistic *next;
    kiln_tensor value;
} kiln_batch_statistic;

typedef struct kiln_tracer_spec {
    const struct kiln_data *data; /* borrowed; may be NULL */
    void *context;
    bool subsample; /* honour the plates' .batch; one graph cannot hold both kinds of run */
    bool predict;   /* kiln_observe draws its value, and a column only it reads may be absent */
    bool training;  /* the trace is for a fit's step: layers drop out and use batch statistics */
    int64_t least_batch; /* with `subsample`: shorter minibatches are lengthened to this */
} kiln_tracer_spec;

typedef struct kiln_tracer {
    kiln_tracer_spec spec;
    kiln_graph *graph;
    kiln_declared_plate *plates;
    kiln_parameter *parameters;
    kiln_frozen_value *frozen;
    kiln_warning *warnings; /* in order, each text once, without the "warning: " */
    kiln_absent_column *absent;
    kiln_origin *origins;
    struct kiln_coded_column *coded;                   /* see ppl/core/levels.h */
    struct kiln_column_read *reads;                    /* see ppl/core/columns.h */
    const struct kiln_labelled_plate *labelled_plates; /* see ppl/core/levels.h */
    kiln_batch_statistic *batch_statistics;
    kiln_kept_outcome *kept;
    const struct kiln_numbered_outcome *numbered; /* see ppl/core/outcomes.c */
    /* Prediction from a fit sets these before the run. */
    const struct kiln_fitted_column *fitted;
    /* Unless 0, the table is made to look this long, and to have only the fit's levels. Its values
     * then mean nothing: such a trace shows what the model makes of the sizes. */
    int64_t pretended_rows;
    bool ignores_blanks; /* and absent columns: the run only shows which columns are used */
    bool keeps_observed; /* kiln_observe draws only the elements that are missing */
    const kiln_site
        *incomplete; /* the site on its way, if its value has gaps (ppl/core/imputation.h) */
} kiln_tracer;

/* In the current graph; NULL on failure. */
kiln_tracer *kiln_tracer_create(kiln_tracer_spec spec);

/* Runs a model or a guide on this thread, with the tracer's graph current, and returns its trace;
 * NULL on failure, or if an error is already held. Latents take their values from `replay`, and
 * then `handler` sees every site that is not hidden; either may be NULL. `context` replaces the
 * spec's unless it is NULL. A `before` hook finds the site's shape, axes and support filled in,
 * and may set its value, which must have exactly that shape. */
typedef struct kiln_run_spec {
    kiln_model model;
    void *context;
    const kiln_trace *replay;
    const kiln_handler *handler;
} kiln_run_spec;
kiln_trace *kiln_tracer_run(kiln_tracer *tracer, kiln_run_spec run);

const kiln_parameter *kiln_tracer_parameter(const kiln_tracer *tracer, const char *name);
kiln_tensor kiln_parameter_label(const kiln_parameter *parameter,
                                 kiln_tensor t); /* with its plates */
kiln_declared_plate *kiln_tracer_plate(const kiln_tracer *tracer, const char *name);
/* Whether the model has levels for that column, or a design of that name. */
bool kiln_tracer_coded(const kiln_tracer *tracer, const char *name);

/* Before a run: makes kiln_frozen(name, ...) give these values, which are copied. */
kiln_status kiln_tracer_restore(kiln_tracer *tracer, const char *name, const double *values,
                                kiln_shape shape);

void kiln_tracer_warn(kiln_tracer *tracer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
