/* summary.csv. A large one is worked out on another thread while the other files are written. */
#ifndef KILN_INFERENCE_RESULTS_FOLDER_SUMMARY_FILE_H
#define KILN_INFERENCE_RESULTS_FOLDER_SUMMARY_FILE_H

#include <kiln/results.h>
#include <pthread.h>
#include <stdio.h>

typedef struct kiln_summary_file {
    const kiln_draws *draws;
    pthread_t thread;
    bool running, ready; /* that thread; and its text */
    char *text;
    size_t length;
} kiln_summary_file;

/* The draws may be NULL. The struct must stay in its place until it is ended. */
void kiln_summary_file_begin(kiln_summary_file *file, const kiln_draws *draws);
kiln_status kiln_summary_file_write(FILE *stream, const void *file); /* for a kiln_folder_file */
void kiln_summary_file_end(kiln_summary_file *file);

#endif
