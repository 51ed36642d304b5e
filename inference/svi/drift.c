/* Comparing the two halves of an average of iterates. */
#include "inference/svi/stopping.h"

#include "inference/svi/guides/block.h"
#include "inference/svi/optimizers/optimizer.h"

#include <float.h>
#include <gsl/gsl_statistics_double.h>
#include <math.h>

/* Of more elements than FEW, some always stray, so their root mean square is what counts. */
enum { FEW = 200, MOST_WATCHED = 1 << 20 };

/* Between the halves. The whole average's error is about half of the difference. */
static const double most_shift = 0.15, most_stretch = 0.1;
/* Minibatches pay for each further digit with many epochs. */
static const double minibatch_leniency = 2;
/* Newton steps make many short averages, one of which could pass by chance. */
static const double newton_strictness = 0.6;
/* Steps that backtracking has cut shorter than this would seem steady anywhere. */
static const double least_telling_trust = 0.1;

/* A flow's frame trades places with its networks, and a minibatch's rows each have few iterates. */
static bool is_watched(const kiln_block *block) {
    return !block->family->seeks_mode && block->family != &kiln_guide_flow &&
           block->loc->parameter.batch_plate == KILN_NO_PLATE && block->size <= MOST_WATCHED;
}

int64_t kiln_drift_snapshot_size(const kiln_job *job) {
    const kiln_autoguide *guide = job->first.svi->automatic;
    int64_t count = 0;
    for (int i = 0; guide && i < guide->block_count; i++)
        if (is_watched(&guide->blocks[i])) count += 2 * guide->blocks[i].size;
    return count;
}

static kiln_status snapshot_block(kiln_job *job, const kiln_block *block, double *means) {
    double *log_sds = means + block->size;
    int64_t width =
        block->mixing ? kiln_job_shape(job, block->mixing->parameter.variable).sizes[1] : 0;
    KILN_SCOPED double *mixing = kiln_doubles(block->size * width);
    if (mixing && kiln_job_read_variable(job, block->loc->index, means) == KILN_OK &&
        kiln_job_read_variable(job, block->scale->index, log_sds) == KILN_OK && block->mixing)
        kiln_job_read_variable(job, block->mixing->index, mixing);
    for (int64_t i = 0; mixing && i < block->size; i++) {
        double squares = 1;
        for (int64_t j = 0; j < width; j++) squares += pow(mixing[i * width + j], 2);
        log_sds[i] = log(kiln_scale_of(log_sds[i])) + log(squares) / 2;
    }
    return kiln_status_now();
}

kiln_status kiln_drift_snapshot(kiln_job *job, double *values) {
    const kiln_autoguide *guide = job->first.svi->automatic;
    for (int i = 0; guide && i < guide->block_count; i++) {
        if (!is_watched(&guide->blocks[i])) continue;
        if (snapshot_block(job, &guide->blocks[i], values) != KILN_OK) return KILN_FAILED;
        values += 2 * guide->blocks[i].size;
    }
    return KILN_OK;
}

/* As a share of what is tolerated. The whole average lies midway between its halves. The log
 * standard deviations come `apart` places after the means. */
static double drift_of(const double *half, const double *whole, int64_t size, int64_t apart) {
    double largest = 0, squares = 0;
    for (int64_t i = 0; i < size; i++) {
        double shift = 2 * (whole[i] - half[i]) / exp(whole[apart + i]) / most_shift;
        double stretch = 2 * (whole[apart + i] - half[apart + i]) / most_stretch;
        double drift = fmax(fabs(shift), fabs(stretch));
        largest = fmax(largest, drift);
        squares += drift * drift;
    }
    return size <= FEW ? largest : sqrt(squares / (double)size);
}

kiln_status kiln_drift_test(kiln_job *job, const double *midpoint, bool *steady) {
    const kiln_autoguide *guide = job->first.svi->automatic;
    KILN_SCOPED double *now = kiln_doubles(kiln_drift_snapshot_size(job));
    *steady = now && kiln_drift_snapshot(job, now) == KILN_OK;
    double tolerance = kiln_computation_epoch(&job->first) > 1 ? minibatch_leniency : 1;
    if (guide && guide->multilevel) tolerance *= newton_strictness;
    double trust = 1;
    int trust_input = kiln_computation_find_input(&job->first, KILN_TRUST, "");
    if (trust_input >= 0) kiln_job_read_variable(job, trust_input, &trust);
    *steady &= trust >= least_telling_trust;
    int64_t at = 0;
    for (int i = 0; *steady && guide && i < guide->block_count; i++) {
        if (!is_watched(&guide->blocks[i])) continue;
        *steady = drift_of(midpoint + at, now + at, guide->blocks[i].size, guide->blocks[i].size) <=
                  tolerance;
        at += 2 * guide->blocks[i].size;
    }
    return kiln_status_now();
}

kiln_status kiln_drift_name(kiln_job *job, const double *earlier, kiln_text *names) {
    enum { MOST_NAMED = 4 };
    const kiln_autoguide *guide = job->first.svi->automatic;
    KILN_SCOPED double *now = kiln_doubles(kiln_drift_snapshot_size(job));
    KILN_SCOPED double *drifts = kiln_doubles(guide ? guide->count : 0);
    if (!guide || kiln_failed() || kiln_drift_snapshot(job, now) != KILN_OK)
        return kiln_status_now();
    int64_t at = 0;
    for (const kiln_block *block = guide->blocks; block < guide->blocks + guide->block_count;
         block++) {
        if (!is_watched(block)) continue;
        for (int i = 0; i < guide->count; i++) {
            const kiln_guide_latent *own = &guide->latents[i];
            if (own->block == block)
                drifts[i] = drift_of(earlier + at + own->offset, now + at + own->offset, own->count,
                                     block->size);
        }
        at += 2 * block->size;
    }
    for (int named = 0; named < MOST_NAMED && guide->count > 0; named++) {
        size_t worst = gsl_stats_max_index(drifts, 1, (size_t)guide->count);
        if (!(drifts[worst] > 1)) break;
        kiln_text_add(names, "%s'%s'", named ? ", " : "", guide->latents[worst].surveyed->name);
        drifts[worst] = 0;
    }
    return kiln_status_now();
}

bool kiln_drift_is_unresolved(const kiln_job *job, const double *snapshot) {
    const kiln_autoguide *guide = job->first.svi->automatic;
    for (const kiln_block *block = guide->blocks; block < guide->blocks + guide->block_count;
         block++) {
        if (!is_watched(block)) continue;
        for (int64_t i = 0; i < block->size; i++)
            if (exp(snapshot[block->size + i]) <
                KILN_LEAST_PLACES * FLT_EPSILON * fabs(snapshot[i]))
                return true;
        snapshot += 2 * block->size;
    }
    return false;
}
