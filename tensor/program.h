/* A program: part of a graph, compiled for one worker on one device, with its data and state.
 * A step computes the outputs and the updates from the variables, then commits if all is well.
 * One thread uses a program, and the graph outlives it. Workers that share a reducer create, run
 * and destroy their programs in the same order. */
#ifndef KILN_TENSOR_PROGRAM_H
#define KILN_TENSOR_PROGRAM_H

#include "tensor/graph.h"

typedef enum kiln_backend_kind { KILN_REFERENCE, KILN_CPU, KILN_CUDA } kiln_backend_kind;

typedef struct kiln_device {
    kiln_backend_kind backend;
    int ordinal; /* which GPU */
} kiln_device;

/* One all-reduce, in place, over two arrays that may each be empty. */
typedef struct kiln_exchange {
    double *wide;
    int64_t wide_count;
    float *narrow;
    int64_t narrow_count;
    bool maximum;   /* in place of the sum; a NaN wins */
    bool on_device; /* the arrays are on this thread's current GPU, and ready in stream order */
    void *stream;   /* its CUstream, which is not being captured */
} kiln_exchange;

/* How a program reaches the other workers; parallel/ provides it. All get the same bits. */
typedef struct kiln_reducer {
    /* On a device it may return once the work is queued on the stream. */
    kiln_status (*all_reduce)(struct kiln_reducer *self, const kiln_exchange *exchange);
    /* Waits for a stream that holds such work; fails if a worker does, or at the deadline. On
     * failure the queued collectives have been aborted, so that the stream drains. */
    kiln_status (*wait)(struct kiln_reducer *self, void *stream);
    /* A collective that returns `status`, or fails, once no worker is inside an all-reduce. Freeing
     * GPU memory before then can deadlock the process. */
    kiln_status (*quiesce)(struct kiln_reducer *self, kiln_status status);
} kiln_reducer;

/* A worker's part: a range of the plate's rows, or those of its share of a table that they index
 * (tables/shards.h). With KILN_NO_PLATE, or one worker, it computes everything and never talks. */
typedef struct kiln_shard {
    int plate;
    int rank, workers;
    kiln_reducer *reducer;
} kiln_shard;

/* The first row of the range of the worker of that rank; the plate's size for one past the last.
 */
int64_t kiln_shard_first_row(const kiln_graph *graph, kiln_shard shard, int rank);

typedef struct kiln_update {
    kiln_tensor variable, value;
    /* If set, only the minibatch's rows change: `value` has the shape of
     * kiln_take(variable, kiln_plate_rows(plate), axis). */
    bool rows_only;
    int plate, axis;
    /* Optional, without `rows_only`: a comparison of scalars. At steps where it is false the
     * variable stays as it is, and what only this update needs is not computed. */
    kiln_tensor when;
} kiln_update;

typedef struct kiln_program_spec {
    kiln_graph *graph;
    const kiln_tensor *outputs; /* readable after a step; computed before its updates */
    int output_count;
    const kiln_update *updates;
    int update_count;
    kiln_tensor loss;     /* optional scalar, recorded at each step */
    kiln_tensor check;    /* optional scalar; a step commits only if it and the loss are finite */
    kiln_tensor labelled; /* optional; never computed, but its plate labels spread to the rest */
    const struct kiln_lookup *lookups; /* of the loss, to be updated sparsely; see lookups.h */
    kiln_device device;
    int precision; /* 32 or 64; the reference backend always computes in 64 */
    bool tf32;     /* library products on a GPU may round their operands to TF32 */
    int threads;   /* on the CPU, how many share each large pass of this worker; 0 is one */
    uint64_t seed;
    kiln_shard shard; /* {0} is one worker */
    /* Unless 0, the bytes of a device that cannot hold all the rows. A minibatch's data is then
     * streamed to it, by so many threads if it is a GPU. */
    int64_t memory;
    int host_threads;
    int few_steps; /* unless 0, it will likely take no more, so compiling may outweigh them */
} kiln_program_spec;

/* ---- Before compiling ---- */

/* Whether the program can be split along the plate; if not, `why` gets the op that prevents it.
 * An error reads as false. The spec's device and shard are ignored. */
bool kiln_program_splits(const kiln_program_spec *spec, int plate, kiln_text *why);

/* Rough counts of arithmetic operations in a step, for choosing a number of workers. */
typedef struct kiln_work {
    double split;      /* along the plate */
    double replicated; /* done by every worker */
    double multiplied; /* the part of both that is in large matrix products */
    double exchanged;  /* elements that would be all-reduced */
    double rows;       /* of the plate, in one step; 0 if there is none */
} kiln_work;
kiln_status kiln_program_work(const kiln_program_spec *spec, int plate, kiln_work *work);

/* A borrowed array, as a program reads it. */
typedef struct kiln_array_use {
    const char *name;
    kiln_source source;
    kiln_shape shape;
    int split_axis; /* along which the shard's workers divide it, or -1 */
} kiln_array_use;

/* Visits each use until one fails, in the same order on every worker. */
typedef kiln_status kiln_array_visitor(void *context, const kiln_array_use *array);
kiln_status kiln_program_arrays(const kiln_program_spec *spec, kiln_array_visitor *visit,
                                void *context);

typedef struct kiln_program_facts {
    int passes;       /* loops over any axis in a step, library products included */
    int plate_passes; /* those over the rows of the shard's plate, even on one worker */
    int products;     /* large matrix products */
    int launches;     /* GPU kernels; 0 on the CPU */
    int exchanges;    /* all-reduces in a step */
    int64_t exchange_bytes;
    int64_t memory_bytes;  /* held on the device while stepping */
    int64_t binding_bytes; /* held besides, until the first step */
    int sharded_table;     /* the plate that is split with the rows, or KILN_NO_PLATE */
    int visited_tables;    /* how many of the spec's lookups are updated sparsely */
    int64_t window_steps;  /* whose rows are streamed at once; 0 if the device holds them all */
    /* Signs of a poor plan. */
    int missed_products; /* large ones that a kernel computes by loops, outside a scan */
    int idle_grids;      /* GPU kernels with much to do, and few threads */
    int64_t local_bytes; /* the most that a GPU thread keeps in arrays off the chip */
} kiln_program_facts;

/* Schedules without compiling, talking or touching the device, which need not exist. `schedule`
 * gets one line for each pass, with the reason for its boundary, and `source` the generated
 * code; either may be NULL. The reference backend is planned as the CPU. */
kiln_status kiln_program_plan(const kiln_program_spec *spec, kiln_program_facts *facts,
                              kiln_text *schedule, kiln_text *source);

/* ---- Running ---- */

typedef struct kiln_program kiln_program;

/* Compiles, binds the data and sets the variables to their initial values; NULL on failure. The
 * spec is copied. With a reducer it is a collective. */
kiln_program *kiln_program_create(const kiln_program_spec *spec);
/* A further program for another thread; NULL on failure. The original has no updates, reducer or
 * threads, and outlives it. Write all its variables before a step. On the CPU the two share their
 * code and data, so it costs next to nothing. */
kiln_program *kiln_program_clone(const kiln_program *original);
void kiln_program_destroy(kiln_program *program);

/* A warning from creation (no C compiler, so the program is interpreted), or NULL. */
const char *kiln_program_warning(const kiln_program *program);
/* As from kiln_program_plan, but at no cost; false unless there is a program, and it is compiled.
 */
bool kiln_program_compiled_facts(const kiln_program *program, kiln_program_facts *facts);

/* Takes up to `steps` steps, and stores their number in *taken and their losses in `losses` if
 * that is not NULL. Taking fewer with KILN_OK means that the next step's loss or check was not
 * finite, on all workers alike: it changed no variable, and its outputs can be read. */
kiln_status kiln_program_run(kiln_program *program, int64_t steps, double *losses, int64_t *taken);

int64_t kiln_program_step(const kiln_program *program);
kiln_status kiln_program_set_step(kiln_program *program, int64_t step);

/* Both take the whole tensor, row-major, in the model's order; a split tensor touches only this
 * worker's elements. Writing a variable that the program does not use does nothing. */
kiln_status kiln_program_write(kiln_program *program, kiln_tensor variable, const double *values);
kiln_status kiln_program_read(kiln_program *program, kiln_tensor variable_or_output,
                              double *values);
bool kiln_program_holds(const kiln_program *program, kiln_tensor variable_or_output);
bool kiln_program_is_split(const kiln_program *program, kiln_tensor variable_or_output);

#endif
