/* Evaluating, summing and drawing in a worker's part of the space. */
#include "inference/model/space.h"

#include "tensor/kernels/scalar.h"

#include <math.h>

kiln_status kiln_space_open(kiln_space *space, kiln_density *density, kiln_worker *worker) {
    const kiln_computation *plan = kiln_job_plan_of(&density->job, worker);
    for (int i = 0; i < plan->input_count; i++)
        if (!kiln_program_holds(plan->program, plan->inputs[i].variable))
            return kiln_fail(
                "nothing in the model depends on site '%s', so its posterior is improper; "
                "give it a proper prior",
                plan->inputs[i].name);
    const kiln_local_evaluator *own = density->gradient.locals[worker->index];
    bool alike = own->out.size == own->in.size + 1;
    for (int64_t i = 0; alike && i < own->in.size; i++)
        alike = own->out.places[i + 1] == own->in.places[i] + 1;
    if (!alike)
        return kiln_fail(
            "latents and their gradients are stored differently, which is a fault in Kiln");
    bool sharded = density->job.plate != KILN_NO_PLATE && worker->count > 1;
    *space = (kiln_space){.size = own->in.size,
                          .shared = own->in.shared,
                          .counted = sharded && worker->rank > 0 ? own->in.shared : 0,
                          .dimension = density->dimension,
                          .places = own->in.places,
                          .port = own->port,
                          .worker = sharded ? worker : NULL};
    return KILN_OK;
}

void kiln_space_evaluate(kiln_space *space, double *point) {
    space->evaluations++;
    if (space->failed || kiln_port_call(space->port, 0, point, point + space->size) != KILN_OK) {
        space->failed = true;
        point[space->size] = NAN;
    }
}

void kiln_space_broadcast(kiln_space *space, double *a, int64_t a_count, double *b,
                          int64_t b_count) {
    if (!space->worker || space->failed) return;
    space->failed = kiln_worker_broadcast_pair(space->worker, a, a_count * (int64_t)sizeof *a, b,
                                               b_count * (int64_t)sizeof *b, 0) != KILN_OK;
}

static uint64_t hash_shared(const kiln_space *space, const double *point) {
    size_t bytes = (size_t)space->shared * sizeof *point;
    return kiln_hash_bytes(kiln_hash_bytes(0, point, bytes), kiln_gradient(space, point), bytes);
}

static void broadcast_point(kiln_space *space, double *point) {
    kiln_space_broadcast(space, point, space->shared, point + space->size, space->shared + 1);
}

void kiln_space_align(kiln_space *space, double *point) {
    if (!space->worker || space->unlike) return broadcast_point(space, point);
    uint64_t own = hash_shared(space, point);
    broadcast_point(space, point);
    double strays = own != hash_shared(space, point);
    kiln_space_sum(space, &strays, 1);
    space->unlike = strays > 0;
    if (!space->unlike) return;
    /* Its density was added up at several positions. */
    kiln_space_evaluate(space, point);
    broadcast_point(space, point);
}

double kiln_space_sum_aligning(kiln_space *space, double part, double *vector, double *scratch) {
    int64_t count = space->unlike ? space->shared : 0;
    scratch[count] = part;
    for (int64_t i = 0; i < count; i++) scratch[i] = kiln_space_once(space, vector[i]);
    kiln_space_sum(space, scratch, count + 1);
    for (int64_t i = 0; i < count; i++) vector[i] = scratch[i];
    return scratch[count];
}

void kiln_space_sum(kiln_space *space, double *parts, int64_t count) {
    if (!space->worker) return;
    space->failed = space->failed || kiln_worker_sum(space->worker, parts, count) != KILN_OK;
    for (int64_t i = 0; space->failed && i < count; i++) parts[i] = NAN;
}

double kiln_space_dot(const kiln_space *space, const double *a, const double *b) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = space->counted; i < space->size; i++) sum += a[i] * b[i];
    return sum;
}

static void next_vector(kiln_rng *rng) {
    rng->vectors++;
    rng->scalars = 0;
}

void kiln_rng_normals(kiln_rng *rng, const kiln_space *space, double *vector) {
    next_vector(rng);
    for (int64_t i = 0; i < space->size; i++)
        vector[i] = k_normal_f64(space->places[i], rng->chain, rng->vectors, (i64)rng->key);
}

void kiln_rng_uniforms(kiln_rng *rng, const kiln_space *space, double *vector) {
    next_vector(rng);
    for (int64_t i = 0; i < space->size; i++)
        vector[i] = k_uniform_f64(space->places[i], rng->chain, rng->vectors, (i64)rng->key);
}

double kiln_rng_uniform(kiln_rng *rng) {
    return k_uniform_f64(rng->scalars++, rng->chain, rng->vectors, (i64)~rng->key);
}
