/* One run of a model on this thread: its stack of handlers and plates. For ppl/ alone. */
#ifndef KILN_PPL_CORE_RUN_H
#define KILN_PPL_CORE_RUN_H

#include "base/options.h"
#include "ppl/core/trace.h"

/* An open block. */
typedef struct kiln_frame {
    struct kiln_frame *outer;
    int depth;
    kiln_handler handler;
    void (*leave)(void *context);       /* optional */
    const kiln_declared_plate *plate;   /* if the block is a plate */
    const struct kiln_model_scan *scan; /* if it is a scan */
    bool sees_all_steps;                /* of a site in a scan; see ppl/core/scan.h */
} kiln_frame;

typedef struct kiln_hidden_draw {
    struct kiln_hidden_draw *next;
    const char *name;
    uint64_t count;
} kiln_hidden_draw;

typedef struct kiln_run {
    kiln_tracer *tracer;
    kiln_trace *trace;
    kiln_frame *top;
    int sending; /* sites on their way through the stack; a hook may send more */
    kiln_hidden_draw *hidden_draws;
    struct kiln_latent_weight *latent_weights; /* of layers with priors */
    struct kiln_model_scan *scan, *ended_scan; /* the innermost that is open; the latest to end */
    bool error_placed; /* the error that is held already says where it arose */
} kiln_run;

/* This thread's run. NULL if an error is held, or with an error naming `call` if there is none. */
kiln_run *kiln_run_current(const char *call);
/* The same, and an error unless `name` is a usable name. */
kiln_run *kiln_run_naming(const char *call, const char *name);
/* The same for a site. An error that is held most likely arose in this call's arguments, so the
 * first site to meet it adds its name. */
kiln_run *kiln_run_for_site(const char *call, const char *name);
bool kiln_run_active(void);

/* Returns the number for kiln_leave; 0 on failure. */
int kiln_run_push(kiln_run *run, kiln_frame frame);
/* The open plates, outermost first; returns how many. */
int kiln_run_plates(const kiln_run *run, const kiln_declared_plate *plates[KILN_MAX_RANK]);
/* Whether the block is a KILN_SCALE or a KILN_MASK. */
bool kiln_frame_weighs(const kiln_frame *frame);
/* The mask if it is a KILN_MASK, else {0}. */
kiln_tensor kiln_frame_mask(const kiln_frame *frame);
/* Whether it is a KILN_SEED; if so, `seed` gets its seed. */
bool kiln_frame_seeds(const kiln_frame *frame, uint64_t *seed);
/* Whether it is a KILN_BLOCK that hides the site of that name. */
bool kiln_frame_hides(const kiln_frame *frame, const char *name);
/* The name as the blocks outside this one see it. */
const char *kiln_frame_rename(const kiln_frame *frame, const char *name);
/* The name with the prefixes of all KILN_SCOPEs from `within` outwards, which may be NULL. */
const char *kiln_scoped_name(const kiln_frame *within, const char *name);
const char *kiln_scoped_plate_name(const kiln_run *run, const kiln_frame *within, const char *name);
/* How many draws of that name the run has made outside its trace, this one included. The name must
 * last as long as the graph. */
uint64_t kiln_run_count_draw(kiln_run *run, const char *name);

/* A new site inside the open plates; NULL on failure. */
kiln_site *kiln_run_site(kiln_run *run, kiln_site_kind kind, const char *name);
/* Passes a site through the handlers, and returns its value. */
kiln_tensor kiln_run_send(kiln_run *run, kiln_site *site);
/* The same, for the handlers outside the one that has this context. */
kiln_tensor kiln_run_send_beyond(kiln_run *run, const void *context, kiln_site *site);
/* A latent that stands for a parameter: one for all the steps of the open scans. */
kiln_tensor kiln_sample_once(kiln_run *run, const char *name, kiln_distribution prior,
                             kiln_constraint constraint, kiln_tensor init);
/* Whether some real values lie outside its support, as a parameter's initial value might. */
bool kiln_is_bounded(kiln_distribution prior);
/* If a KILN_LIFT claims the parameter's site, samples it instead, sets `value` and returns true. */
bool kiln_parameter_lift(kiln_run *run, const kiln_site *site, kiln_tensor initial,
                         kiln_param_options given, kiln_tensor *value);
/* Passes on a parameter's site, after declaring the parameter. */
kiln_tensor kiln_parameter_send(kiln_run *run, kiln_site *site, kiln_tensor initial,
                                kiln_param_options given, bool is_state);

/* ---- The stages of a site ---- */

/* Fills in the shape, axes and support, and checks the value against them. */
bool kiln_site_resolve(const kiln_run *run, kiln_site *site);
/* Makes an observed site one that is drawn; in its value's shape, if `keep_shape`. */
void kiln_site_unobserve(const kiln_run *run, kiln_site *site, bool keep_shape);
/* The default action: draws a value if there is none, and scores it. */
void kiln_site_draw_and_score(kiln_run *run, kiln_site *site);
/* Records an error about the site's shapes, with the table of the sites so far. Returns false. */
bool kiln_site_shape_error(const kiln_run *run, const kiln_site *site, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

kiln_trace *kiln_trace_begin(kiln_tracer *tracer);
/* An `after` hook whose context is a trace. */
void kiln_trace_record(kiln_site *site, void *trace);

/* ---- Data ---- */

/* The absent column that t depends on, or NULL. */
const char *kiln_absent_in(const kiln_tracer *tracer, kiln_tensor t);
const struct kiln_data_array *kiln_origin_of(const kiln_tracer *tracer, kiln_tensor t);
/* Notes that `view` shows whichever data array `t` shows, and returns `view`. */
kiln_tensor kiln_origin_pass(kiln_tracer *tracer, kiln_tensor t, kiln_tensor view);

#endif
