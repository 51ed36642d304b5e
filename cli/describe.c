/* The describe command. */
#include "cli/display.h"
#include "cli/svi.h"

#include <stdio.h>

static const kiln_flag flags[] = {
    {"--dot", NULL, "draw the model, for Graphviz", KILN_FLAG_SWITCH, KILN_COMMON(dot)},
    {0},
};

static kiln_status run(const kiln_invocation *call) {
    kiln_svi_options options = kiln_svi_command_options(call);
    kiln_description *description = kiln_describe_with(&options);
    if (!description) return KILN_FAILED;
    for (int i = 0; kiln_print_warning(call, description->warnings[i]);) i++;
    if (call->speaks)
        kiln_print(stdout, "%s", call->arguments->dot ? description->dot : description->text);
    kiln_description_destroy(description);
    return KILN_OK;
}

const kiln_command kiln_describe_command = {
    .name = "describe",
    .help = "print the sites, shapes, plates, shards and kernels",
    .flags = flags,
    .lender = &kiln_svi_command,
    .run = run,
};
