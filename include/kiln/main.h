/* A command line for any model:
 *
 *     int main(int argc, char **argv) { return kiln_main(argc, argv, .model = model); }
 */
#ifndef KILN_MAIN_H
#define KILN_MAIN_H

#include <kiln/data.h>
#include <kiln/model.h>

typedef struct kiln_main_options {
    size_t struct_size;
    kiln_model model;
    kiln_model guide;      /* default: the automatic guide that --guide names */
    void *context;         /* for both */
    const kiln_data *data; /* used when no --data is given; borrowed */
    const char *about;     /* the first lines of --help */
    /* For the report's command, if the program took arguments of its own out; ends with NULL. */
    char *const *full_argv;
} kiln_main_options;

/* kiln_main(argc, argv, .model = , ...) runs the command that the arguments name, prints, and
 * returns the exit status: 0 done, 1 failed, 2 wrong usage, 3 not converged. */
KILN_API int kiln_main_with(int argc, char *const *argv, const kiln_main_options *options);
#define kiln_main(argc, ...)                                                                       \
    KILN_CALL_(kiln_main_with, kiln_main_options, (argc, KILN_FIRST_(__VA_ARGS__), ), __VA_ARGS__)

#endif
