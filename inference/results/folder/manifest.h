/* Which files of a folder Kiln wrote, and for what kind of run. docs/files.md has the format of the
 * list that records it, which every later version must go on reading. */
#ifndef KILN_INFERENCE_RESULTS_FOLDER_MANIFEST_H
#define KILN_INFERENCE_RESULTS_FOLDER_MANIFEST_H

#include "base/path.h"
#include "inference/results/results.h"
#include "io/folder/folder.h"

#include <kiln/output.h>

#define KILN_MANIFEST_FILE ".kiln-results"
#define KILN_CHECKPOINT_FILE "fit.safetensors"
#define KILN_SUMMARY_FILE "summary.csv"
#define KILN_BINARY_DRAWS_FILE "draws.safetensors"
#define KILN_NETCDF_RESULTS_FILE "posterior.nc"
#define KILN_LOSS_FILE "loss.csv"
#define KILN_REPORT_FILE "report.html"
#define KILN_LOO_FILE "loo.csv"

typedef struct kiln_result_file {
    char name[32];
    kiln_result_kind kind;
    bool listed; /* in the folder's list, if it has one; even so it may have changed */
    int64_t bytes;
    uint32_t checksum; /* of its beginning */
} kiln_result_file;

/* The files that bear the name of a result, whoever wrote them. */
typedef struct kiln_manifest {
    kiln_result_file *files;
    int count;
    bool has_list;
    kiln_ending ending;
} kiln_manifest;

/* A folder that does not exist is empty. Free the result even on failure. */
kiln_status kiln_manifest_read(const char *folder, kiln_manifest *manifest);
void kiln_manifest_free(kiln_manifest *manifest);
/* NULL, and no error, if there is none. */
const kiln_result_file *kiln_manifest_find(const kiln_manifest *manifest, const char *name);
/* The number in draws-N.csv, or 0 for another name. */
int kiln_chain_of_file(const char *name);
int kiln_chain_of_config(const char *name); /* the same for the JSON beside that file */

/* kiln_file_replace for a checkpoint or a report, which is what `usual_name` says. It refuses to
 * replace a file that is neither empty nor of that sort. */
kiln_status kiln_result_file_replace(kiln_folder_file file, const char *usual_name);

/* kiln_folder_replace, with a new list: the files written are of `kind`, and those of `before` that
 * are not named keep theirs. */
kiln_status kiln_manifest_replace(const char *folder, const kiln_manifest *before,
                                  const kiln_folder_file *files, int count, kiln_result_kind kind,
                                  kiln_ending ending);

#endif
