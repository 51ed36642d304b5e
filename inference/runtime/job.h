/* A job: one computation on each worker, split along one plate, and the programs made from them.
 * Fitting, drawing and evaluating are all jobs, and differ in what builds the computation. Under
 * mpirun every process makes the same calls. */
#ifndef KILN_INFERENCE_RUNTIME_JOB_H
#define KILN_INFERENCE_RUNTIME_JOB_H

#include "base/options.h"
#include "inference/results/results.h"
#include "inference/runtime/computation.h"
#include "inference/runtime/replicas.h"
#include "parallel/team/call.h"
#include "parallel/team/team.h"

typedef struct kiln_job kiln_job;

/* The caller zeroes a job and sets the fields before `placement`, all of which it borrows. */
struct kiln_job {
    kiln_run_options options;
    /* The algorithm's own options, for `build`, and a hash of those that all processes must agree
     * on. A job without settings takes its parent's. */
    const void *settings;
    uint64_t settings_hash;
    /* Runs on each worker, with the plan's new graph current. */
    kiln_status (*build)(kiln_computation *plan, const kiln_job *job);
    const void *request; /* for `build` */
    kiln_warnings *warnings;
    /* A started job whose workers this one uses, and whose parameters it starts with; or NULL. */
    kiln_job *parent;
    enum {
        KILN_INHERIT_RESULTS,  /* the parent's parameters, averaged if it averages them */
        KILN_INHERIT_ITERATES, /* those from which its next step goes on */
        KILN_INHERIT_NOTHING
    } inherits;
    bool only_plans; /* nothing will run, so the device need not exist */
    /* Optional: may change the placement and the plate once they are chosen, and set `copies`. */
    kiln_status (*rearrange)(kiln_job *job, const void *context);
    const void *rearrange_context;

    kiln_placement placement;
    kiln_team *team;
    int plate;               /* the graph's number of the sharded one, or KILN_NO_PLATE */
    bool copies;             /* no plate is split, and each worker has the whole program */
    int64_t memory;          /* as in the first worker's kiln_program_spec */
    kiln_computation first;  /* of this process's first worker */
    kiln_computation *other; /* of the rest */
    kiln_replicas *replicas; /* NULL unless its workers have to keep in step */
};

/* Refuses bad values. A precision of 0 becomes the default that is given. */
kiln_status kiln_run_options_validate(kiln_run_options *options, int default_precision);

/* Builds the first plan, then chooses the plate and the workers. It talks to nobody. */
kiln_status kiln_job_plan(kiln_job *job);
/* Plans, and gives every worker its program. */
kiln_status kiln_job_start(kiln_job *job);
/* Frees what the calls above made, even if they failed. Keeps the thread's error. */
void kiln_job_finish(kiln_job *job);

kiln_computation *kiln_job_plan_of(kiln_job *job, const kiln_worker *worker);
/* For the first worker of `workers`, without a reducer. */
kiln_program_spec kiln_job_spec(const kiln_job *job, int workers);
/* Of one step, if that plate were split. All 0 on failure. */
kiln_work kiln_job_work(const kiln_job *job, int plate);
int kiln_job_processes(const kiln_job *job); /* that share its work */

/* As kiln_program_run. Every process gets the same losses. */
kiln_status kiln_job_run(kiln_job *job, int64_t steps, double *losses, int64_t *taken);
kiln_status kiln_job_set_step(kiln_job *job, int64_t step);
kiln_status kiln_job_set_scalar(kiln_job *job, double value);
/* `index` is as for kiln_computation_variable, and every process passes the whole tensor. Unless it
 * is split, all workers get the values of process 0. */
kiln_status kiln_job_write_variable(kiln_job *job, int index, const double *values);

/* Sets a parameter's iterate and its average alike. */
kiln_status kiln_job_write_parameter(kiln_job *job, const kiln_trained *trained,
                                     const double *values);

/* These assemble the whole tensor, with the same bits in every process. */
kiln_status kiln_job_read_output(kiln_job *job, int index, double *values);
kiln_status kiln_job_read_variable(kiln_job *job, int index, double *values);
kiln_values *kiln_job_outputs(kiln_job *job);
kiln_values *kiln_job_variables(kiln_job *job); /* the unconstrained parameters */
kiln_values *kiln_job_iterates(kiln_job *job);  /* the same, never averaged */

/* Shapes of the first plan's tensors, whichever graph is current. */
kiln_shape kiln_job_shape(const kiln_job *job, kiln_tensor t);

/* From shard.c: sets job->plate. If no plate can be split, `why` gets the reason. */
kiln_status kiln_job_choose_plate(kiln_job *job, kiln_text *why);

/* From streaming.c: sets a worker's spec to stream, if its rows would not fit on its device. */
kiln_status kiln_job_choose_streaming(const kiln_job *job, kiln_program_spec *spec);

#endif
