/* Writing results and their report, as the command line's --out does. Under mpirun only the first
 * process checks and writes; in the others these calls do nothing. */
#ifndef KILN_OUTPUT_H
#define KILN_OUTPUT_H

#include <kiln/hmc.h>
#include <kiln/keywords.h>

/* Finds out, before a long run, whether results can be written there. Leaves nothing behind. */
KILN_API kiln_status kiln_output_check(const char *folder);
/* Loads the netCDF library. NULL if draws can then be written as posterior.nc; otherwise why not.
 */
KILN_API const char *kiln_netcdf_missing(void);

/* All is borrowed for the call. It needs `draws`, `fit` or `loo`; the rest serves the report. */
typedef struct kiln_output_options {
    size_t struct_size;
    const kiln_draws *draws;  /* for summary.csv, posterior.nc and the files of draws */
    const kiln_svi *fit;      /* for loss.csv */
    const kiln_nuts *sampler; /* that made the draws */
    /* For the diagram, the check and the observed data. Default: the fit's or the sampler's. */
    void (*model)(void *context);
    void *context;
    const kiln_data *data;
    const kiln_values *check;    /* from kiln_svi_check */
    const char *const *warnings; /* beside those of the objects above; ends with NULL */
    const char *title;
    const char *command;    /* that reproduces the run */
    const kiln_values *loo; /* from kiln_loo, for loo.csv; it is written on its own */
    const kiln_hmc *hmc;    /* in place of `sampler` */
} kiln_output_options;

/* kiln_output_write(folder, .draws = , .fit = ) creates the folder if need be. Once every file is
 * safely on disk, together they replace the results of an earlier run of the same kind. It fails
 * rather than replace any other file, and after a failure the folder is as it was. */
KILN_API kiln_status kiln_output_write_with(const char *folder, const kiln_output_options *options);
#define kiln_output_write(...)                                                                     \
    KILN_CALL_(kiln_output_write_with, kiln_output_options, (KILN_FIRST_(__VA_ARGS__), ),          \
               __VA_ARGS__)

/* kiln_report_write(path, .draws = , .fit = ) writes that folder's report.html alone, to any path.
 * It replaces no file but a report. */
KILN_API kiln_status kiln_report_write_with(const char *path, const kiln_output_options *options);
#define kiln_report_write(...)                                                                     \
    KILN_CALL_(kiln_report_write_with, kiln_output_options, (KILN_FIRST_(__VA_ARGS__), ),          \
               __VA_ARGS__)

/* ---- A folder that is held from before a run until its results are in place ---- */

typedef struct kiln_destination kiln_destination;

typedef enum kiln_result_kind {
    KILN_OF_USER, /* a file that Kiln did not write, or that has changed since */
    KILN_OF_FIT,
    KILN_OF_PREDICTION,
    KILN_OF_LIKELIHOOD,
    KILN_OF_LOO
} kiln_result_kind;

/* All is borrowed until the destination is destroyed. */
typedef struct kiln_destination_options {
    size_t struct_size;
    kiln_result_kind kind;     /* default: KILN_OF_FIT */
    int chains;                /* 0 for independent draws */
    const char *const *inputs; /* paths of files that the run reads; ends with NULL */
    const kiln_data *data;     /* whose files are inputs too */
    const char *fit;           /* the folder of the fit that it reads */
    bool saves, resumes;       /* it writes a checkpoint; it goes on with the latest one */
    int64_t last_step;         /* of a fit that resumes; negative if it has none */
} kiln_destination_options;

/* kiln_destination_create(folder, .kind = , ...) keeps other runs out of the folder. It gives NULL
 * if the results could not be written there, or would replace an input or a file of the user's. */
KILN_API kiln_destination *kiln_destination_create_with(const char *folder,
                                                        const kiln_destination_options *options);
#define kiln_destination_create(...)                                                               \
    KILN_CALL_(kiln_destination_create_with, kiln_destination_options,                             \
               (KILN_FIRST_(__VA_ARGS__), ), __VA_ARGS__)
KILN_API void kiln_destination_destroy(kiln_destination *to);

/* Where the fit is to be saved, apart from any finished one; NULL without .saves. */
KILN_API const char *kiln_destination_checkpoint(const kiln_destination *to);
/* Moves that path to a new place, for a fit that starts again. The earlier checkpoint stays. */
KILN_API kiln_status kiln_destination_restart(kiln_destination *to);

/* kiln_destination_write(to, .draws = , ...) is as kiln_output_write, but the run's checkpoint
 * joins the results, and an earlier fit's goes. */
KILN_API kiln_status kiln_destination_write_with(const kiln_destination *to,
                                                 const kiln_output_options *options);
#define kiln_destination_write(...)                                                                \
    KILN_CALL_(kiln_destination_write_with, kiln_output_options, (KILN_FIRST_(__VA_ARGS__), ),     \
               __VA_ARGS__)

#endif
