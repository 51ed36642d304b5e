/* Files and programs, for tests that run in a temporary folder. */
#ifndef KILN_TESTS_SUPPORT_FILES_H
#define KILN_TESTS_SUPPORT_FILES_H

#include "tests/support/testing.h"

#include <kiln/data.h>
#include <string.h>

/* A group's set-up and tear-down: its tests run with a new, empty folder as the current one. */
int files_enter_folder(void **state);
int files_leave_folder(void **state);

void files_write(const char *path, const char *text);
/* The whole file, then a NUL. Valid until the next call. */
const char *files_read(const char *path);
bool files_exist(const char *path);
int files_count(const char *path); /* in a folder, hidden ones too */

/* Writes the text to the file, and reads that as data. NULL if it is refused. */
kiln_data *files_read_data(const char *path, const char *text);
/* The values of an array that must exist, and be of doubles. */
const double *files_numbers(const kiln_data *data, const char *name);
/* A cell of a summary.csv, by the row's name and the column's. */
double files_summary(const char *path, const char *name, const char *column);

typedef struct files_outcome {
    int status; /* -1 if the program did not exit */
    char out[16384], err[16384];
} files_outcome;

/* Runs a program with arguments that are split at spaces. Valid until the next call. */
const files_outcome *files_run(const char *program, const char *arguments);

#define assert_contains(text, fragment)                                                            \
    do {                                                                                           \
        const char *whole_ = (text);                                                               \
        if (!strstr(whole_, fragment)) fail_msg("no \"%s\" in:\n%s", fragment, whole_);            \
    } while (0)

#define assert_exits(outcome, expected)                                                            \
    do {                                                                                           \
        const files_outcome *ran_ = (outcome);                                                     \
        if (ran_->status != (expected)) fail_msg("exit status %d:\n%s", ran_->status, ran_->err);  \
    } while (0)

#endif
