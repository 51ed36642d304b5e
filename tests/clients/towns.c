/* A regression by town, as a program, and as a library whose data comes from Python. */
#include <kiln/kiln.h>
#include <stdlib.h>

/* The variable COVARIATE names a further column, which makes it another model. */
static void towns(void *context) {
    (void)context;
    kiln_tensor sigma = kiln_sample("sigma", kiln_half_normal(2)), a = {0};
    KILN_PLATE("town", kiln_levels("town")) {
        a = kiln_sample("a", kiln_normal(0, 3));
    }
    kiln_tensor mean = kiln_take(a, kiln_codes("town"), 0);
    if (getenv("COVARIATE"))
        mean = kiln_add(mean, kiln_mul(kiln_sample("slope", kiln_normal(0, 3)),
                                       kiln_input(getenv("COVARIATE"))));
    KILN_PLATE("home", kiln_rows()) {
        kiln_observe("y", kiln_normal(mean, sigma), kiln_input("y"));
    }
}

int run(int argc, char **argv, const kiln_data *data) {
    return kiln_main(argc, argv, .model = towns, .data = data);
}

int main(int argc, char **argv) { return run(argc, argv, NULL); }

static void record(void *name) { kiln_deterministic("column", kiln_input(name)); }

/* Writes a column as a model reads it. */
kiln_status numbers(const kiln_data *data, char *name, double *values, int64_t count) {
    kiln_trace *trace = kiln_trace_create(.model = record, .context = name, .data = data);
    kiln_status status = trace ? kiln_trace_values(trace, "column", values, count) : KILN_FAILED;
    kiln_trace_destroy(trace);
    return status;
}
