/* The draws of a model's sites as chains make them, and their review. */
#ifndef KILN_INFERENCE_MODEL_RECORDING_H
#define KILN_INFERENCE_MODEL_RECORDING_H

#include "inference/model/density.h"
#include "inference/results/chain_warnings.h"
#include "inference/results/split_moments.h"

typedef struct kiln_recorded_site {
    kiln_halves *halves; /* NULL if it keeps enough draws */
    kiln_motion motion;
    bool spans_processes; /* each process is given only its own rows */
} kiln_recorded_site;

typedef struct kiln_recording {
    kiln_density *density; /* NULL if the sampler stores the draws and moments itself */
    kiln_draws *draws;     /* with room for all */
    kiln_recorded_site *sites;
    int site_count;
    int64_t *lengths; /* of each chain, as far as all processes have its draws */
    char *kept;       /* the list of the result's sites, or NULL */
} kiln_recording;

static inline bool kiln_site_is_recorded(const kiln_site *site) {
    return site->kind == KILN_SITE_DETERMINISTIC || kiln_site_is_latent(site);
}

/* The site keeps one in so many of its draws, if those of huge sites may hold `budget` numbers. */
int64_t kiln_site_thinning(const kiln_trace *model, const kiln_site *site,
                           const kiln_chain_settings *settings, double budget);

/* Makes room for the model's sites. Free it even on failure. */
kiln_status kiln_recording_init(kiln_recording *recording, const kiln_trace *model,
                                kiln_chain_settings settings, double budget);
/* The result will hold only the sites of that list, if it is not NULL. All are still reviewed. */
kiln_status kiln_recording_keep(kiln_recording *recording, const kiln_trace *model,
                                const char *list);
void kiln_recording_free(kiln_recording *recording);

/* As kiln_chains_review, for the recording's draws or a selection, in the light of the model and of
 * the draws that were not kept. */
kiln_status kiln_recording_review(kiln_recording *recording, kiln_draws *draws);
/* The same for a copy of the finished chains, or failing those of the ones that have draws, cut to
 * the shortest. The copy is NULL on failure. */
kiln_status kiln_recording_result(kiln_recording *recording, kiln_draws **result);

/* ---- From the positions of a density ---- */

/* As kiln_recording_init. The density's sites are started. */
kiln_status kiln_recording_of_density(kiln_recording *recording, kiln_density *density,
                                      kiln_chain_settings settings, double budget);
/* In a task: stores this worker's part of a chain's next draw, from those coordinates of the whole
 * position that its sites need. One worker in each process `leads`, and stores what all have. */
kiln_status kiln_recording_add(kiln_recording *recording, const kiln_worker *worker, bool leads,
                               int chain, int64_t draw, const double *position);
/* Between tasks: gives every process the chain's new draws, up to that length. */
kiln_status kiln_recording_assemble(kiln_recording *recording, int chain, int64_t end);

#endif
