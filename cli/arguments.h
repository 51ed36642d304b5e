/* The command line's words, read into a struct, and the help that lists them. */
#ifndef KILN_CLI_ARGUMENTS_H
#define KILN_CLI_ARGUMENTS_H

#include "cli/command.h"

/* Fails on wrong usage. Free the arguments either way. */
kiln_status kiln_arguments_parse(int argc, char *const *argv, kiln_arguments *arguments);
void kiln_arguments_free(kiln_arguments *arguments);

/* Prints the help for the arguments' command, or for all. `about` may be NULL. */
void kiln_print_help(const kiln_arguments *arguments, const char *about);

#endif
