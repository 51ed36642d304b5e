/* Beginning, growing and rescuing the files of running chains. */
#include "inference/results/folder/growing.h"

#include "base/launcher.h"
#include "inference/results/folder/write.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

kiln_status kiln_growing_open(kiln_growing_files *stream, const char *folder,
                              kiln_warnings *warnings) {
    *stream = (kiln_growing_files){.folder = folder ? strdup(folder) : NULL, .warnings = warnings};
    return folder && !stream->folder ? kiln_fail_memory() : KILN_OK;
}

void kiln_growing_close(kiln_growing_files *stream) {
    free(stream->folder);
    stream->folder = NULL;
}

static kiln_status begin(kiln_growing_files *stream, const kiln_draws *draws) {
    kiln_path workplace;
    if (kiln_workplace_create(stream->folder, &workplace) != KILN_OK) return KILN_FAILED;
    char *copy = strdup(workplace.chars);
    if (!copy) return kiln_fail_memory();
    stream->begun = kiln_output_begin_chains(copy, draws, 0) == KILN_OK;
    if (!stream->begun && strcmp(copy, stream->folder) != 0) rmdir(copy);
    free(stream->folder);
    stream->folder = copy;
    return kiln_status_now();
}

static kiln_status give_up(kiln_growing_files *stream) {
    kiln_status status = kiln_warn(
        stream->warnings, "%s; the chains go on, but an interruption would lose their new draws",
        kiln_error());
    if (status == KILN_OK) kiln_error_clear();
    kiln_destination own = {.folder = stream->folder, .run.kind = KILN_OF_FIT};
    if (stream->begun) kiln_workplace_remove(&own, own.folder); /* the results need the room */
    kiln_growing_close(stream);
    return status;
}

kiln_status kiln_growing_append(kiln_growing_files *stream, const kiln_draws *draws, int chain,
                                int64_t first, int64_t end) {
    if (!stream->folder || kiln_process_rank() != 0) return KILN_OK;
    if ((stream->begun || begin(stream, draws) == KILN_OK) &&
        kiln_chain_append(stream->folder, draws, chain, first, end) == KILN_OK)
        return KILN_OK;
    return give_up(stream);
}

kiln_status kiln_growing_replace(kiln_growing_files *stream, const kiln_draws *draws) {
    if (!stream->folder || !stream->begun ||
        kiln_output_begin_chains(stream->folder, draws, draws->chains->settings.length) == KILN_OK)
        return KILN_OK;
    return give_up(stream);
}

/* A copy of the draws so far, chain after chain, however long each is. NULL on failure. */
static kiln_draws *pool_draws(const kiln_draws *all, const int64_t *lengths) {
    int64_t unit = kiln_chains_largest_thinning(all), total = 0;
    for (int c = 0; c < all->chains->settings.count; c++) total += lengths[c] / unit * unit;
    if (total == 0) return kiln_fail("they are thinned, and none is kept yet"), NULL;
    kiln_draws *pooled = kiln_draws_create();
    for (const kiln_drawn *old = all->sites; pooled && old < all->sites + all->site_count; old++) {
        int64_t thinning = kiln_chains_thinning(all, &old->site);
        kiln_drawn *made =
            kiln_draws_add(pooled, old->site.name, kiln_drawn_shape(&old->site), total / thinning);
        if (!made) return kiln_draws_destroy(pooled), NULL;
        double *to = made->draws;
        for (int c = 0; c < all->chains->settings.count; c++) {
            int64_t rows = lengths[c] / unit * unit / thinning;
            to = mempcpy(to, kiln_chains_row(all, old, c, 0),
                         (size_t)(rows * old->site.element_count) * sizeof *to);
        }
    }
    return pooled;
}

void kiln_growing_rescue(kiln_growing_files *stream, const kiln_draws *draws,
                         const int64_t *lengths) {
    if (!stream->folder || !stream->begun || kiln_chains_fit_csv(draws)) return;
    char cancelled[KILN_ERROR_BYTES];
    snprintf(cancelled, sizeof cancelled, "%s", kiln_error());
    kiln_error_clear();
    kiln_draws *pooled = pool_draws(draws, lengths);
    if (!pooled || kiln_output_rescue_chains(stream->folder, pooled) != KILN_OK)
        kiln_warn(stream->warnings, "the draws of the largest sites are not written: %s",
                  kiln_error());
    kiln_draws_destroy(pooled);
    kiln_error_clear();
    kiln_fail("%s", cancelled);
}
