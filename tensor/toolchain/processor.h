/* What -march=native means on this machine, found without asking a compiler. */
#ifndef KILN_TENSOR_TOOLCHAIN_PROCESSOR_H
#define KILN_TENSOR_TOOLCHAIN_PROCESSOR_H

#include "base/text.h"

/* Appends a line that is the same on every core of a machine, and differs between processors with
 * different instructions, such as the nodes of a cluster that share one home folder. */
void kiln_processor_identity(kiln_text *text);

/* Adds each distinct line of a file like /proc/cpuinfo that names a model of processor. */
void kiln_processor_models(kiln_text *text, const char *path);

#endif
