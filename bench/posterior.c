/* Runs any command on one of the posteriordb models: posterior NAME COMMAND [FLAGS]. */
#include "bench/posteriors/posteriors.h"

#include <stdio.h>

static int usage(void) {
    fprintf(stderr, "usage: KILN_POSTERIORDB=FOLDER posterior NAME COMMAND [FLAGS]\n"
                    "NAME is one of these, or a part that no other has:\n");
    for (int i = 0; posterior_at(i); i++) fprintf(stderr, "  %s\n", posterior_at(i)->name);
    return 2;
}

int main(int argc, char **argv) {
    const posterior *chosen = argc > 1 ? posterior_find(argv[1]) : NULL;
    if (!chosen) return usage();
    kiln_data *data = posterior_data(chosen);
    if (!data) return 1;
    int status = kiln_main(argc - 1, argv + 1, .model = chosen->model, .data = data);
    kiln_data_destroy(data);
    return status;
}
