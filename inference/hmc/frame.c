/* The guide maps noise x to loc + L x. If the chains find that x has mean m and is best whitened by
 * the lower triangle R, the frame becomes loc + L m and L R, and their noise R^-1 (x - m). */
#include "inference/hmc/frame.h"

#include "inference/svi/guides/block.h"
#include "tensor/blas.h"

#include <gsl/gsl_blas.h>
#include <gsl/gsl_linalg.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A fit's work on the host grows as the cube of the size. Between these, it changes only the scales
 * and a few dozen directions. */
enum { MOST_DENSE = 200, MOST_FITTED = 1024 };

static const kiln_block *find_block(const kiln_autoguide *guide) {
    for (const kiln_block *b = guide->blocks; b < guide->blocks + guide->block_count; b++)
        if ((b->family == &kiln_guide_full_rank || b->family == &kiln_guide_laplace) &&
            !guide->multilevel && b->size > 1 && b->size <= MOST_FITTED)
            return b;
    return NULL;
}

kiln_status kiln_frame_init(kiln_hmc_frame *frame, const kiln_ensemble *ensemble) {
    const kiln_computation *plan = &ensemble->job.first;
    *frame = (kiln_hmc_frame){.block = find_block(plan->svi->automatic)};
    if (!frame->block) return KILN_OK;
    frame->part = kiln_leapfrog_part_of(plan, frame->block->noises[0]);
    int64_t n = frame->block->size, *places = kiln_calloc(n, sizeof *places);
    for (int64_t i = 0; places && i < n; i++) places[i] = i;
    frame->space = (kiln_space){.size = n, .shared = n, .dimension = n, .places = places};
    kiln_metric_kind kind = n <= MOST_DENSE ? KILN_DENSE : KILN_LOW_RANK;
    if (places && kiln_metric_init(&frame->metric, kind, &frame->space) == KILN_OK &&
        kiln_points_init(&frame->points, kind, &frame->space, INT64_MAX) == KILN_OK)
        kiln_frame_forget(frame);
    return kiln_status_now();
}

void kiln_frame_free(kiln_hmc_frame *frame) {
    free((void *)frame->space.places);
    kiln_metric_free(&frame->metric);
    kiln_points_free(&frame->points);
}

void kiln_frame_forget(kiln_hmc_frame *frame) {
    kiln_points_restart(&frame->points, &frame->space, frame->points.capacity);
}

/* NULL on failure. */
static double *read_part(const kiln_hmc_frame *frame, kiln_ensemble *e, const char *kind) {
    return kiln_ensemble_read(e, kiln_ensemble_input(e, kind, frame->part),
                              e->chains * frame->space.size);
}

kiln_status kiln_frame_watch(kiln_hmc_frame *frame, kiln_ensemble *e) {
    int64_t n = frame->space.size;
    KILN_SCOPED double *positions = read_part(frame, e, KILN_HMC_POSITION);
    KILN_SCOPED double *gradients = read_part(frame, e, KILN_HMC_GRADIENT);
    KILN_SCOPED double *point = gradients ? kiln_doubles(kiln_point_size(&frame->space)) : NULL;
    for (int c = 0; point && c < e->chains; c++) {
        memcpy(point, positions + c * n, n * sizeof *point);
        memcpy(point + n + 1, gradients + c * n, n * sizeof *point);
        kiln_points_add(&frame->points, &frame->space, point);
    }
    return kiln_status_now();
}

/* Puts R' in the upper triangle of `root`, from the QR decomposition of the metric's transpose. */
static void estimate_root(kiln_hmc_frame *frame, double *root) {
    int64_t n = frame->space.size;
    KILN_SCOPED double *unit = kiln_doubles(2 * n);
    for (int64_t i = 0; i < n; i++) frame->metric.scales[i] = 1;
    if (!unit || kiln_metric_estimate(&frame->metric, &frame->space, &frame->points) != KILN_OK)
        return;
    for (int64_t i = 0; i < n; i++) {
        unit[i] = 1;
        kiln_metric_move(&frame->metric, &frame->space, 1, unit, root + i * n, unit + n);
        unit[i] = 0;
    }
    gsl_matrix_view matrix = gsl_matrix_view_array(root, n, n);
    gsl_vector_view reflections = gsl_vector_view_array(unit, n);
    gsl_linalg_QR_decomp(&matrix.matrix, &reflections.vector);
    for (int64_t i = 0; i < n; i++) {
        gsl_vector_view row = gsl_matrix_row(&matrix.matrix, i);
        if (root[i * n + i] < 0) gsl_blas_dscal(-1, &row.vector);
    }
}

/* L is softplus(scale) (I + lower). */
static void move_frame(const kiln_block *block, kiln_ensemble *e, const double *mean,
                       const double *root) {
    int n = (int)block->size;
    KILN_SCOPED double *loc = kiln_ensemble_read(e, block->loc->index, n);
    KILN_SCOPED double *scale = kiln_ensemble_read(e, block->scale->index, n);
    KILN_SCOPED double *lower = kiln_ensemble_read(e, block->mixing->index, (int64_t)n * n);
    if (!lower) return;
    gsl_matrix_const_view upper = gsl_matrix_const_view_array(root, n, n);
    for (int i = 0; i < n; i++) {
        double *row = lower + (int64_t)i * n, width = kiln_scale_of(scale[i]);
        for (int j = i; j < n; j++) row[j] = j == i;
        for (int j = 0; j <= i; j++) loc[i] += width * row[j] * mean[j];
        gsl_vector_view whole = gsl_vector_view_array(row, n);
        gsl_blas_dtrmv(CblasUpper, CblasNoTrans, CblasNonUnit, &upper.matrix, &whole.vector);
        scale[i] = kiln_scale_variable(width * row[i]);
        for (int j = 0; j < i; j++) row[j] /= row[i];
    }
    if (kiln_job_write_variable(&e->job, block->loc->index, loc) == KILN_OK &&
        kiln_job_write_variable(&e->job, block->scale->index, scale) == KILN_OK)
        kiln_job_write_variable(&e->job, block->mixing->index, lower);
}

kiln_status kiln_frame_fit(kiln_hmc_frame *frame, kiln_ensemble *e) {
    int n = (int)frame->space.size;
    const double *mean = frame->points.means[0];
    KILN_SCOPED double *root = kiln_doubles((int64_t)n * n);
    kiln_blas_keep_serial();
    if (root) estimate_root(frame, root);
    if (kiln_processes_agree(kiln_status_now(), 0, "chains") != KILN_OK) return KILN_FAILED;
    if (e->spec.frames)
        kiln_jumps_reframe(e, mean, root);
    else
        move_frame(frame->block, e, mean, root);
    KILN_SCOPED double *positions = read_part(frame, e, KILN_HMC_POSITION);
    if (!positions) return KILN_FAILED;
    gsl_matrix_view upper = gsl_matrix_view_array(root, n, n);
    for (double *x = positions; x < positions + (int64_t)e->chains * n; x += n) {
        for (int i = 0; i < n; i++) x[i] -= mean[i];
        gsl_vector_view noise = gsl_vector_view_array(x, n);
        gsl_blas_dtrsv(CblasUpper, CblasTrans, CblasNonUnit, &upper.matrix, &noise.vector);
    }
    kiln_frame_forget(frame);
    return kiln_ensemble_reset_part(e, frame->part, positions);
}
