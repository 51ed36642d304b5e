/* The command line's words, read into a struct, and the help that lists them. */
#ifndef KILN_CLI_ARGUMENTS_H
#define KILN_CLI_ARGUMENTS_H

#include <kiln/base.h>

typedef enum kiln_command {
    KILN_COMMAND_SVI,
    KILN_COMMAND_PREDICT,
    KILN_COMMAND_LOGP,
    KILN_COMMAND_DESCRIBE,
    KILN_COMMAND_NONE
} kiln_command;

/* Strings are borrowed from argv. A flag that was not given is 0, except `steps`. */
typedef struct kiln_arguments {
    const char *program;
    kiln_command command;
    const char **data; /* ends with NULL */
    const char *device, *out, *guide, *init, *at;
    int64_t steps; /* -1 to run until converged */
    int64_t max_steps, workers, precision, draws, particles;
    uint64_t seed;
    double rate, checkpoint_every;
    bool resume, tf32, dot, quiet, help, version;
} kiln_arguments;

/* Fails on wrong usage. Free the arguments either way. */
kiln_status kiln_arguments_parse(int argc, char *const *argv, kiln_arguments *arguments);
void kiln_arguments_free(kiln_arguments *arguments);

/* Prints the help for the arguments' command, or for all. `about` may be NULL. */
void kiln_print_help(const kiln_arguments *arguments, const char *about);

#endif
