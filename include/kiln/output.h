/* Writing results and their report, as the command line's --out does. Under mpirun only the first
 * process checks and writes; in the others these calls do nothing. */
#ifndef KILN_OUTPUT_H
#define KILN_OUTPUT_H

#include <kiln/keywords.h>
#include <kiln/nuts.h>

/* Finds out, before a long run, whether results can be written there. Leaves nothing behind. */
KILN_API kiln_status kiln_output_check(const char *folder);

/* All is borrowed for the call. It needs `draws` or `fit`; the rest serves the report alone. */
typedef struct kiln_output_options {
    size_t struct_size;
    const kiln_draws *draws;  /* for summary.csv, and draws-1.csv or draws.safetensors */
    const kiln_svi *fit;      /* for loss.csv */
    const kiln_nuts *sampler; /* that made the draws */
    /* For the diagram and the predictive check. Default: those of the fit or the sampler. */
    void (*model)(void *context);
    void *context;
    const kiln_data *data;
    const kiln_values *check;    /* from kiln_svi_check */
    const char *const *warnings; /* beside those of the objects above; ends with NULL */
    const char *title;
    const char *command; /* that reproduces the run */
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

#endif
