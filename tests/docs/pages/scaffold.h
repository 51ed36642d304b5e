/* What the scaffolds share. Each includes one page's fragments, by the names that markdown.awk
 * gives them, and runs them in a folder that holds radon.csv. */
#ifndef KILN_TESTS_DOCS_SCAFFOLD_H
#define KILN_TESTS_DOCS_SCAFFOLD_H

#include <kiln/kiln.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline void require_at(bool holds, const char *what, int line) {
    if (holds) return;
    (void)fprintf(stderr, "line %d of the scaffold: %s is false. %s\n", line, what, kiln_error());
    exit(1);
}
#define REQUIRE(condition) require_at(condition, #condition, __LINE__)

/* A data set from the text of a file with that name. */
static inline kiln_data *data_from(const char *name, const char *text) {
    FILE *file = fopen(name, "w");
    REQUIRE(file && fputs(text, file) >= 0 && fclose(file) == 0);
    kiln_data *data = kiln_data_read(name);
    REQUIRE(data != NULL);
    return data;
}

/* Runs the model on the interpreter. It must draw no warning, and have a finite log density. */
static inline kiln_trace *traced(kiln_model model, const kiln_data *data) {
    kiln_trace *trace = kiln_trace_create(.model = model, .data = data);
    double total = 0;
    REQUIRE(trace && kiln_trace_total(trace, &total) == KILN_OK);
    if (kiln_trace_warning(trace, 0)) puts(kiln_trace_warning(trace, 0));
    REQUIRE(!kiln_trace_warning(trace, 0));
    return trace;
}

/* The same, and the site must have the shape, written as "(100, 5)". */
static inline void expect_site(kiln_model model, const kiln_data *data, const char *name,
                               const char *shape) {
    kiln_trace *trace = traced(model, data);
    const kiln_site *site = kiln_trace_find(trace, name);
    REQUIRE(site != NULL);
    char text[256] = "(";
    for (int axis = 0; axis < site->rank; axis++)
        (void)snprintf(text + strlen(text), 32, "%s%lld", axis ? ", " : "",
                       (long long)site->sizes[axis]);
    (void)snprintf(text + strlen(text), 2, ")");
    if (strcmp(text, shape) != 0) printf("'%s' has the shape %s, not %s\n", name, text, shape);
    REQUIRE(strcmp(text, shape) == 0);
    kiln_trace_destroy(trace);
}

/* A trace has neither minibatches nor sums over discrete latents, and a fit's steps do. */
static inline void take_steps(kiln_model model, kiln_model guide, const kiln_data *data) {
    kiln_svi *fit = kiln_svi_create(.model = model, .guide = guide, .data = data,
                                    .device = "reference", .rate = 0.01);
    REQUIRE(fit && kiln_svi_run(fit, 2) == KILN_OK);
    kiln_svi_destroy(fit);
}

/* Prints the error that the model gives, for the page's text blocks. */
static inline void print_error(kiln_model model, const kiln_data *data) {
    kiln_trace *trace = kiln_trace_create(.model = model, .data = data);
    double total = 0;
    REQUIRE(!trace || kiln_trace_total(trace, &total) != KILN_OK);
    printf("error: %s\n", kiln_error());
    kiln_trace_destroy(trace);
}

/* A small model of radon.csv, for pages that say nothing of theirs. */
static inline void pooled(void *context) {
    (void)context;
    kiln_tensor mu = kiln_sample("mu", kiln_normal(0, 5));
    KILN_PLATE("homes", kiln_rows()) kiln_observe("y", kiln_normal(mu, 1), kiln_input("log_radon"));
}

#endif
