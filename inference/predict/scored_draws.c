/* What a prediction or a log likelihood remembers of the draws at which it was made. */
#include "inference/predict/posterior.h"

#include "inference/results/chains.h"

static const int64_t most_numbers = 1
                                    << 20; /* of one latent: the fit's folder has the large ones */

static void copy_latent(kiln_draws *to, const kiln_posterior *posterior,
                        const kiln_drawn_site *from, int64_t count) {
    kiln_drawn *copy = kiln_draws_add(to, from->name, kiln_drawn_shape(from), count);
    if (copy) kiln_posterior_copy(posterior, from, count, count, copy->draws);
}

void kiln_posterior_note_draws(const kiln_posterior *posterior, int64_t count, kiln_draws *result) {
    const kiln_draws *fitted = posterior->draws;
    int64_t held = kiln_posterior_count(posterior);
    int chains = fitted->chains ? fitted->chains->settings.count : fitted->basis_chains;
    if (chains && count <= held && count % chains == 0) result->basis_chains = chains;
    if (result->source != KILN_FROM_LIKELIHOOD) return;
    result->scored_at = kiln_draws_create();
    for (const kiln_drawn *each = fitted->sites;
         each < fitted->sites + fitted->site_count && !kiln_failed(); each++)
        if (kiln_training_find(posterior->training, "latent", each->site.name) &&
            each->site.draw_count >= held && each->site.element_count <= most_numbers / count)
            copy_latent(result->scored_at, posterior, &each->site, count);
}
