/* Reading the draws of latents back from a folder of results. */
#include "inference/posterior.h"

#include "io/read_draws.h"
#include "io/safetensors.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Sets the path of a chain's file, or for chain 0 that of the binary one. */
static bool find_file(const char *folder, int chain, kiln_text *path) {
    kiln_text_free(path);
    *path = (kiln_text){0};
    if (chain == 0)
        kiln_text_add(path, "%s/draws.safetensors", folder);
    else
        kiln_text_add(path, "%s/draws-%d.csv", folder, chain);
    return !kiln_failed() && access(kiln_text_string(path), F_OK) == 0;
}

kiln_status kiln_folder_has_draws(const char *folder) {
    kiln_text path = {0};
    if (!find_file(folder, 0, &path) && !find_file(folder, 1, &path))
        kiln_fail(
            "%s has no draws-1.csv or draws.safetensors; let svi or nuts finish with --out %s",
            folder, folder);
    kiln_text_free(&path);
    return kiln_status_now();
}

static void keep(kiln_draws *draws, const char *name, kiln_shape shape, int64_t count,
                 const void *values) {
    kiln_drawn *drawn = count > 0 ? kiln_draws_add(draws, name, shape, count) : NULL;
    size_t bytes = (size_t)(count * kiln_shape_count(shape)) * sizeof(double);
    if (drawn && bytes > 0) memcpy(drawn->draws, values, bytes);
}

static void keep_stored(const char *path, const kiln_stored *array, kiln_shape shape,
                        kiln_draws *draws) {
    kiln_shape each = {.rank = array->shape.rank - 1};
    for (int axis = 0; axis < each.rank; axis++) each.sizes[axis] = array->shape.sizes[axis + 1];
    if (array->dtype == KILN_F64 && kiln_shape_equal(each, shape))
        keep(draws, array->name, shape, array->shape.sizes[0], array->values);
    else
        kiln_fail("%s: '%s' must hold float64 draws of shape %s along its first axis", path,
                  array->name, kiln_shape_format(shape).chars);
}

static void read_binary(const char *path, const kiln_draw_column *sites, int count,
                        kiln_draws *draws) {
    kiln_mapping mapping = {0};
    kiln_safetensors file = {0};
    if (kiln_mapping_open(path, &mapping) == KILN_OK) kiln_safetensors_parse(path, mapping, &file);
    for (int i = 0; i < count && !kiln_failed(); i++) {
        const kiln_stored *array = kiln_safetensors_find(&file, sites[i].name);
        if (array) keep_stored(path, array, sites[i].shape, draws);
    }
    kiln_safetensors_free(&file);
    kiln_mapping_close(&mapping);
}

static void read_chains(const char *folder, kiln_draw_column *sites, int count, kiln_draws *draws) {
    kiln_text path = {0};
    for (int chain = 1; find_file(folder, chain, &path); chain++)
        kiln_stan_csv_read(path.chars, sites, count);
    kiln_text_free(&path);
    for (int i = 0; i < count; i++) {
        if (!kiln_failed())
            keep(draws, sites[i].name, sites[i].shape, sites[i].draws, sites[i].values);
        free(sites[i].values);
    }
}

kiln_status kiln_read_latents(const char *folder, const kiln_training *training,
                              kiln_draws *draws) {
    kiln_draw_column *sites = calloc((size_t)training->arrays->count + 1, sizeof *sites);
    if (!sites) return kiln_fail_memory();
    int count = 0;
    for (int i = 0; i < training->arrays->count; i++) {
        const kiln_value *entry = &training->arrays->items[i];
        const char *name = kiln_training_name(entry, "latent");
        if (name)
            sites[count++] = (kiln_draw_column){.name = name, .shape = kiln_training_shape(entry)};
    }
    kiln_text path = {0};
    if (find_file(folder, 0, &path))
        read_binary(path.chars, sites, count, draws);
    else
        read_chains(folder, sites, count, draws);
    kiln_text_free(&path);
    free(sites);
    return kiln_status_now();
}
