/* Replacing files in a folder only once all of them are safely on disk. */
#ifndef KILN_IO_FOLDER_FOLDER_H
#define KILN_IO_FOLDER_FOLDER_H

#include <kiln/base.h>
#include <stdio.h>

typedef struct kiln_folder_file {
    const char *name;
    /* Need not report errors of the stream, but should stop at one. What it has flushed can be read
     * back through the descriptor. NULL removes the file. */
    kiln_status (*write)(FILE *stream, const void *context);
    const void *context;
} kiln_folder_file;

/* Creates the folder and its parents if need be; a failure removes those again. Whenever the
 * process is killed, the folder shows all of the old files or all of the new. */
kiln_status kiln_folder_replace(const char *folder, const kiln_folder_file *files, int count);
/* The same for one file, whose `name` is a whole path. */
kiln_status kiln_file_replace(kiln_folder_file file);
/* Does all that kiln_folder_replace does but the replacing, and then undoes it. */
kiln_status kiln_folder_dry_run(const char *folder, const kiln_folder_file *files, int count);
/* Finishes or undoes the work of writers that were killed, if it may write there. */
void kiln_folder_recover(const char *folder);

/* Starts as {0}. */
typedef struct kiln_lock {
    const char *folder; /* borrowed */
    size_t made;
    int descriptor;
    bool held;
} kiln_lock;

/* Creates and recovers the folder, and fails at once if another holds its lock. Unlock it either
 * way, which removes a new folder that is still empty. */
kiln_status kiln_folder_lock(const char *folder, kiln_lock *lock);
void kiln_folder_unlock(kiln_lock *lock);

#endif
