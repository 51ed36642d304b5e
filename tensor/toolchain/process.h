/* Finds and runs another program. No shell sees its arguments. */
#ifndef KILN_TENSOR_TOOLCHAIN_PROCESS_H
#define KILN_TENSOR_TOOLCHAIN_PROCESS_H

#include <kiln/base.h>

#include <limits.h>

/* Stores the path of a program, named by a path or found on PATH. Records no error. */
bool kiln_process_find(const char *name, char path[PATH_MAX]);

/* Runs arguments[0], a path, with no input and with both outputs in the file `log`. It fails unless
 * the program exits with 0 in time; at the deadline, or if this process dies, it is killed with its
 * children. If the host program reaps or ignores children, the exit status is lost and counts as 0.
 */
kiln_status kiln_process_run(const char *const *arguments, const char *log, double seconds);

#endif
