/* Stored draws: their sites, and the names of their elements. */
#include "inference/results/chains.h"
#include "inference/results/fit_record.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

kiln_draws *kiln_draws_create(void) { return kiln_calloc(1, sizeof(kiln_draws)); }

kiln_draws *kiln_draws_unless_failed(kiln_draws *draws) {
    return kiln_failed() ? (kiln_draws_destroy(draws), NULL) : draws;
}

kiln_shape kiln_drawn_shape(const kiln_drawn_site *site) {
    return kiln_shape_of_sizes(site->rank, site->sizes);
}

kiln_drawn *kiln_draws_add(kiln_draws *draws, const char *name, kiln_shape shape, int64_t count) {
    kiln_drawn *sites = realloc(draws->sites, (draws->site_count + 1) * sizeof *sites);
    if (!sites) {
        kiln_fail_memory();
        return NULL;
    }
    draws->sites = sites;
    kiln_drawn *drawn = &sites[draws->site_count++];
    *drawn = (kiln_drawn){.site = {.name = strdup(name),
                                   .rank = shape.rank,
                                   .element_count = kiln_shape_count(shape),
                                   .draw_count = count}};
    memcpy(drawn->site.sizes, shape.sizes, shape.rank * sizeof *shape.sizes);
    drawn->site.draws = drawn->draws = kiln_doubles(count * drawn->site.element_count);
    if (drawn->site.name && drawn->draws) return drawn;
    kiln_fail_memory();
    return NULL;
}

static kiln_status copy_labels(char ***kept, const char *const *labels, int64_t count) {
    size_t bytes = count * sizeof(char *) + 1;
    for (int64_t i = 0; i < count; i++) bytes += strlen(labels[i]) + 1;
    char **copy = malloc(bytes); /* the pointers, then their text */
    if (!copy) return kiln_fail_memory();
    char *text = (char *)(copy + count);
    for (int64_t i = 0; i < count; i++) {
        copy[i] = text;
        text = stpcpy(text, labels[i]) + 1;
    }
    *kept = copy;
    return KILN_OK;
}

kiln_status kiln_drawn_plate(kiln_drawn *drawn, int axis, const char *name) {
    return (drawn->plates[axis] = strdup(name)) ? KILN_OK : kiln_fail_memory();
}

kiln_status kiln_drawn_label(kiln_drawn *drawn, int axis, const char *const *labels) {
    return copy_labels(&drawn->labels[axis], labels, drawn->site.sizes[axis]);
}

kiln_status kiln_drawn_categories(kiln_drawn *drawn, const char *const *labels, int64_t count) {
    drawn->category_count = count;
    return copy_labels(&drawn->categories, labels, count);
}

kiln_status kiln_drawn_describe_as(kiln_drawn *drawn, const kiln_drawn *like) {
    drawn->predicted = like->predicted;
    drawn->discrete = like->discrete;
    drawn->as_labels = like->as_labels;
    for (int axis = 0; axis < drawn->site.rank; axis++) {
        if (like->plates[axis]) kiln_drawn_plate(drawn, axis, like->plates[axis]);
        if (like->labels[axis])
            kiln_drawn_label(drawn, axis, (const char *const *)like->labels[axis]);
    }
    if (like->categories)
        kiln_drawn_categories(drawn, (const char *const *)like->categories, like->category_count);
    return kiln_status_now();
}

void kiln_drawn_free(kiln_drawn *drawn) {
    free((void *)drawn->site.name);
    free(drawn->draws);
    free(drawn->moments);
    free(drawn->likelihoods);
    free((void *)drawn->categories);
    free(drawn->diagnostics);
    for (int axis = 0; axis < drawn->site.rank; axis++) {
        free(drawn->plates[axis]);
        free(drawn->labels[axis]);
    }
}

void kiln_draws_destroy(kiln_draws *draws) {
    if (!draws) return;
    for (int i = 0; i < draws->site_count; i++) kiln_drawn_free(&draws->sites[i]);
    free(draws->sites);
    kiln_training_destroy(draws->training);
    kiln_training_destroy(draws->basis);
    kiln_draws_destroy(draws->scored_at);
    kiln_chains_destroy(draws->chains);
    kiln_warnings_free(&draws->warnings);
    free(draws);
}

int kiln_draws_site_count(const kiln_draws *draws) { return draws ? draws->site_count : 0; }

int64_t kiln_draws_count(const kiln_draws *draws) {
    int64_t least = 0;
    for (int i = 0; i < kiln_draws_site_count(draws); i++) {
        int64_t count = draws->sites[i].site.draw_count;
        if (i == 0 || count < least) least = count;
    }
    return least;
}

const kiln_drawn_site *kiln_draws_at(const kiln_draws *draws, int index) {
    return index >= 0 && index < kiln_draws_site_count(draws) ? &draws->sites[index].site : NULL;
}

const kiln_drawn_site *kiln_draws_find(const kiln_draws *draws, const char *name) {
    for (int i = 0; name && i < kiln_draws_site_count(draws); i++)
        if (strcmp(draws->sites[i].site.name, name) == 0) return &draws->sites[i].site;
    return NULL;
}

const char *kiln_draws_warning(const kiln_draws *draws, int index) {
    return draws ? kiln_warnings_at(&draws->warnings, index) : NULL;
}

void kiln_draws_warn_of_nans(kiln_draws *draws) {
    for (int i = 0; i < draws->site_count; i++) {
        const kiln_drawn_site *site = &draws->sites[i].site;
        int64_t count = site->draw_count * site->element_count, nans = 0;
        for (int64_t at = 0; at < count; at++) nans += isnan(site->draws[at]) != 0;
        if (nans > 0)
            kiln_warn(&draws->warnings,
                      "%" PRId64 " of the %" PRId64 " numbers drawn for site '%s' are NaN; what it "
                      "is made from is missing, out of range or overflows",
                      nans, count, site->name);
    }
}

const char *const *kiln_drawn_labels(const kiln_drawn_site *site, int axis) {
    if (!site || axis < 0 || axis >= site->rank) return NULL;
    return (const char *const *)((const kiln_drawn *)site)->labels[axis];
}

bool kiln_drawn_is_predicted(const kiln_drawn_site *site) {
    return site && ((const kiln_drawn *)site)->predicted;
}

static size_t append(char *name, size_t capacity, size_t length, const char *text) {
    if (length < capacity) snprintf(name + length, capacity - length, "%s", text);
    return length + strlen(text);
}

size_t kiln_drawn_name(const kiln_drawn_site *site, int64_t element, char *name, size_t capacity) {
    if (!site || element < 0 || element >= site->element_count)
        return append(name, capacity, 0, "");
    const kiln_drawn *drawn = (const kiln_drawn *)site;
    size_t length = append(name, capacity, 0, site->name);
    int64_t stride = site->element_count;
    for (int axis = 0; axis < site->rank; axis++) {
        stride /= site->sizes[axis];
        int64_t at = element / stride % site->sizes[axis];
        char number[24];
        snprintf(number, sizeof number, "%" PRId64, at);
        length = append(name, capacity, length, axis ? "," : "[");
        length =
            append(name, capacity, length, drawn->labels[axis] ? drawn->labels[axis][at] : number);
    }
    return site->rank ? append(name, capacity, length, "]") : length;
}
