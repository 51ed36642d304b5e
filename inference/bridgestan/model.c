/* Making a BridgeStan model, and lending out its densities. */
#include "inference/bridgestan/model.h"

#include "base/options.h"
#include "io/formats.h"

#include <stdlib.h>
#include <string.h>

kiln_data *kiln_bs_read(const char *text) {
    const char *start = text ? text + strspn(text, " \t\r\n") : "";
    return !*start ? NULL : *start == '{' ? kiln_data_from_json(text) : kiln_data_read(text);
}

/* ---- Densities ---- */

static void destroy_density(kiln_bs_density *own) {
    kiln_density_destroy(own->density);
    free(own->position);
    free(own);
}

static kiln_bs_density *create_density(const kiln_bs_model *model, bool jacobian) {
    kiln_bs_density *own = calloc(1, sizeof *own);
    if (!own) return kiln_fail_memory(), NULL;
    own->jacobian = jacobian;
    own->density = kiln_density_open(&model->options, jacobian);
    int64_t size = kiln_density_dimension(own->density);
    if (model->position.places && size != model->position.count)
        kiln_fail("the latents differ between two runs of the model, which must be alike");
    if (kiln_failed() || !(own->position = kiln_doubles(3 * size)))
        return destroy_density(own), NULL;
    own->gradient = own->position + size;
    own->shifted = own->gradient + size;
    return own;
}

kiln_bs_density *kiln_bs_take(kiln_bs_model *model, bool jacobian, const double *position) {
    kiln_error_clear();
    pthread_mutex_lock(&model->lock);
    kiln_bs_density *own = model->idle[jacobian];
    if (own) model->idle[jacobian] = own->next;
    pthread_mutex_unlock(&model->lock);
    if (!own) own = create_density(model, jacobian);
    for (int i = 0; own && position && i < model->position.count; i++)
        own->position[model->position.places[i]] = position[i];
    return own;
}

void kiln_bs_give_back(kiln_bs_model *model, kiln_bs_density *taken) {
    if (!taken) return;
    pthread_mutex_lock(&model->lock);
    taken->next = model->idle[taken->jacobian];
    model->idle[taken->jacobian] = taken;
    pthread_mutex_unlock(&model->lock);
}

/* ---- The model ---- */

/* Clients look for STAN_THREADS before they share a model between threads. */
static void describe(kiln_bs_model *model, kiln_density *density) {
    if (kiln_stan_layout_of_position(density, &model->position) != KILN_OK ||
        kiln_density_start_sites(density) != KILN_OK)
        return;
    for (int i = 0; i < 4 && !kiln_failed(); i++)
        kiln_stan_layout_of_sites(density, i / 2, i % 2, &model->sites[i / 2][i % 2]);
    kiln_text_add(&model->info, "Kiln version: " KILN_VERSION "\nSTAN_THREADS=true\n");
    for (int i = 0; kiln_density_warning(density, i); i++)
        kiln_text_add(&model->info, "warning: %s\n", kiln_density_warning(density, i));
}

kiln_bs_model *kiln_bs_model_create(const char *name, const kiln_density_options *options,
                                    const char *data, unsigned seed) {
    kiln_error_clear();
    kiln_bs_model *model = calloc(1, sizeof *model);
    if (!model) return kiln_fail_memory(), NULL;
    *model = (kiln_bs_model){.name = name, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (kiln_options_copy(&model->options, sizeof model->options, options) == KILN_OK)
        model->data = kiln_bs_read(data);
    model->options.struct_size = sizeof model->options;
    model->options.seed = seed;
    if (model->data) model->options.data = model->data;
    kiln_bs_density *first = kiln_failed() ? NULL : create_density(model, true);
    if (first) describe(model, first->density);
    kiln_bs_give_back(model, first);
    return kiln_failed() ? (kiln_bs_model_destroy(model), NULL) : model;
}

void kiln_bs_model_destroy(kiln_bs_model *model) {
    if (!model) return;
    for (int i = 0; i < 2; i++)
        for (kiln_bs_density *own = model->idle[i], *next = NULL; own; own = next) {
            next = own->next;
            destroy_density(own);
        }
    for (int i = 0; i < 4; i++) kiln_stan_layout_free(&model->sites[i / 2][i % 2]);
    kiln_stan_layout_free(&model->position);
    kiln_text_free(&model->info);
    kiln_data_destroy(model->data);
    pthread_mutex_destroy(&model->lock);
    free(model);
}
