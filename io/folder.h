/* Replacing files in a folder only once all of them are safely on disk. */
#ifndef KILN_IO_FOLDER_H
#define KILN_IO_FOLDER_H

#include <kiln/base.h>
#include <stdio.h>

typedef struct kiln_folder_file {
    const char *name;
    /* Need not report errors of the stream, but should stop at one. NULL removes the file. */
    kiln_status (*write)(FILE *stream, const void *context);
    const void *context;
} kiln_folder_file;

/* Creates the folder and its parents if need be; a failure removes those again. */
kiln_status kiln_folder_replace(const char *folder, const kiln_folder_file *files, int count);
/* The same for one file, whose `name` is a whole path. */
kiln_status kiln_file_replace(kiln_folder_file file);
/* Does all that kiln_folder_replace does but the replacing, and then undoes it. */
kiln_status kiln_folder_rehearse(const char *folder, const kiln_folder_file *files, int count);

#endif
