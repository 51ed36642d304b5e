/* What the svi command lends to those that borrow its flags. */
#ifndef KILN_CLI_SVI_H
#define KILN_CLI_SVI_H

#include "cli/command.h"

extern const kiln_command kiln_svi_command;

/* The fit that the flags ask for. */
kiln_svi_options kiln_svi_command_options(const kiln_invocation *call);

#endif
