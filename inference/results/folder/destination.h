/* The folder that a run writes to, from before it starts until its results are in place. */
#ifndef KILN_INFERENCE_RESULTS_FOLDER_DESTINATION_H
#define KILN_INFERENCE_RESULTS_FOLDER_DESTINATION_H

#include "inference/results/folder/manifest.h"

/* The caller zeroes it and sets the fields before `lock`, all of which it borrows. */
struct kiln_destination {
    const char *folder;
    kiln_destination_options run; /* its kind is KILN_OF_USER if that is not known yet */
    bool tends_checkpoints;       /* else they are the program's business, and are never touched */

    kiln_lock lock;
    kiln_path workplace, checkpoint; /* of a run that saves */
};

/* ---- destination.c ---- */

/* Keeps other runs out, and fails if the results could not be written without harm. Only the first
 * process touches the folder. Close it even after a failure. */
kiln_status kiln_destination_open(kiln_destination *to);
void kiln_destination_close(kiln_destination *to);
/* Puts these files, and the run's checkpoint, in place of the earlier run of the same kind. */
kiln_status kiln_destination_fill(const kiln_destination *to, const kiln_folder_file *files,
                                  int count, kiln_ending ending);
/* Whether the folder's or subfolder's file is Kiln's to remove, for a run of that kind. */
bool kiln_destination_may_remove(const kiln_destination *to, const char *folder,
                                 const kiln_result_file *file);

/* ---- unfinished.c: what a run writes before it has succeeded ---- */

/* Makes a place for a run's growing draws or checkpoint: the folder itself if it holds nothing that
 * a failure could spoil, else a new subfolder `unfinished`, `unfinished-2` and so on. */
kiln_status kiln_workplace_create(const char *folder, kiln_path *workplace);
/* Sets the workplace and checkpoint of a fit that is new. */
kiln_status kiln_unfinished_begin(kiln_destination *to);
/* The same for the fit that the latest svi left. */
kiln_status kiln_unfinished_resume(kiln_destination *to);
/* The latest subfolder that holds an unfinished fit, if there is one. */
bool kiln_unfinished_latest(const char *folder, kiln_path *workplace);
/* Removes Kiln's files from one workplace, and it too if it is then empty. */
void kiln_workplace_remove(const kiln_destination *to, const char *workplace);
/* The same for all the subfolders. */
void kiln_unfinished_remove(const kiln_destination *to);

#endif
