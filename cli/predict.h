/* What the predict command lends to the others that read a fit. */
#ifndef KILN_CLI_PREDICT_H
#define KILN_CLI_PREDICT_H

#include "cli/command.h"

#include <kiln/query.h>

extern const kiln_command kiln_predict_command;

kiln_predict_options kiln_predict_command_options(const kiln_invocation *call);
kiln_status kiln_require_fit(const kiln_arguments *arguments);
/* The same, and it refuses to write draws over those of the fit. */
kiln_status kiln_require_spared_fit(const kiln_arguments *arguments);

#endif
