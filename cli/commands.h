/* The commands, each a short client of the public library. */
#ifndef KILN_CLI_COMMANDS_H
#define KILN_CLI_COMMANDS_H

#include "cli/arguments.h"

#include <kiln/main.h>

typedef struct kiln_invocation {
    const kiln_main_options *program;
    const kiln_arguments *arguments;
    const kiln_data *data;
    const kiln_data *point; /* from --init or --at */
    bool speaks;            /* false in all processes but the first */
} kiln_invocation;

/* Prints results and warnings, and leaves an error for the caller to print. */
kiln_status kiln_command_run(const kiln_invocation *call);

#endif
