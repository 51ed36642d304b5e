/* Keeping the workers' copies of a job's global variables together. */
#include "inference/runtime/replicas.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Steps between comparisons. The radon model's copies part fourfold in as many, and a GPU that
 * shares its sums is waited for this often anyway. */
enum { STRETCH = 64, BOLD_STRETCH = 8 };

typedef struct replica {
    int update; /* its place among the plan's updates */
    int64_t element_count;
} replica;

struct kiln_replicas {
    int64_t element_count;
    double tolerance; /* of a difference between two workers' losses */
    int64_t period;   /* in steps, of the copies that are made whatever the losses say */
    int64_t stretch;
    int count;
    replica items[];
};

kiln_replicas *kiln_replicas_create(const kiln_computation *plan, int precision) {
    kiln_replicas *all = calloc(1, sizeof *all + (size_t)plan->update_count * sizeof(replica));
    if (!all) return kiln_fail_memory(), NULL;
    KILN_IN_GRAPH(plan->graph);
    for (int i = 0; i < plan->update_count; i++) {
        kiln_tensor variable = plan->updates[i].variable;
        if (kiln_program_is_split(plan->program, variable)) continue;
        all->items[all->count] = (replica){i, kiln_shape_count(kiln_shape_of(variable))};
        all->element_count += all->items[all->count++].element_count;
    }
    /* Each element adds its own rounding to the loss, at random. */
    all->tolerance =
        32 * (precision == 64 ? DBL_EPSILON : FLT_EPSILON) * sqrt(1e3 + (double)all->element_count);
    /* A copy from a GPU takes about half a step for each variable, and one for 5,000 elements. */
    all->stretch = plan->has_bold_steps ? BOLD_STRETCH : STRETCH;
    all->period = all->stretch * (16 + all->count / 2 + all->element_count / 8192);
    return all;
}

static kiln_status transfer(const kiln_replicas *all, const kiln_computation *plan, double *values,
                            bool reads) {
    for (const replica *each = all->items; each < all->items + all->count; each++) {
        kiln_tensor variable = plan->updates[each->update].variable;
        if ((reads ? kiln_program_read(plan->program, variable, values)
                   : kiln_program_write(plan->program, variable, values)) != KILN_OK)
            return KILN_FAILED;
        values += each->element_count;
    }
    return KILN_OK;
}

static kiln_status copy_from_first(const kiln_replicas *all, kiln_worker *worker,
                                   const kiln_computation *plan) {
    KILN_SCOPED double *values = kiln_doubles(all->element_count);
    int64_t bytes = all->element_count * (int64_t)sizeof *values;
    bool first = worker->rank == 0;
    bool done = values && (!first || transfer(all, plan, values, true) == KILN_OK) &&
                kiln_worker_broadcast(worker, values, bytes, 0) == KILN_OK &&
                (first || transfer(all, plan, values, false) == KILN_OK);
    return done ? KILN_OK : KILN_FAILED;
}

/* After a stretch's last step. A model without priors has no part of the loss that could differ. */
static kiln_status realign(const kiln_replicas *all, kiln_worker *worker,
                           const kiln_computation *plan, double own_loss, double first_loss) {
    double strays =
        fabs(own_loss - first_loss) > all->tolerance + 4 * DBL_EPSILON * fabs(first_loss);
    if (kiln_worker_sum(worker, &strays, 1) != KILN_OK) return KILN_FAILED;
    bool due = kiln_program_step(plan->program) % all->period == 0;
    return strays > 0 || due ? copy_from_first(all, worker, plan) : KILN_OK;
}

/* Takes at most STRETCH steps. `losses` has room for one more number than that. */
static kiln_status run_stretch(const kiln_replicas *all, kiln_worker *worker,
                               const kiln_computation *plan, int64_t steps, double *losses,
                               int64_t *taken) {
    memset(losses, 0, (size_t)steps * sizeof *losses);
    if (kiln_program_run(plan->program, steps, losses, taken) != KILN_OK) return KILN_FAILED;
    double own_loss = losses[steps - 1];
    if (worker->rank != 0) memset(losses, 0, (size_t)steps * sizeof *losses);
    losses[steps] = (double)*taken;
    if (kiln_worker_sum(worker, losses, steps + 1) != KILN_OK) return KILN_FAILED;
    int64_t step = kiln_program_step(plan->program);
    if (losses[steps] != (double)(*taken * worker->count))
        return kiln_fail("near step %" PRId64 " the loss or an update was finite on some workers "
                         "only, so it is about to overflow; use --precision 64, or a lower rate",
                         step);
    if (*taken < steps || step % all->stretch != 0 || all->count == 0) return KILN_OK;
    return realign(all, worker, plan, own_loss, losses[steps - 1]);
}

kiln_status kiln_replicas_run(const kiln_replicas *replicas, kiln_worker *worker,
                              const kiln_computation *plan, int64_t steps, double *losses,
                              int64_t *taken) {
    *taken = 0;
    for (int64_t asked = 0, done = 0; done == asked && *taken < steps; *taken += done) {
        double stretch[STRETCH + 1];
        asked = replicas->stretch - kiln_program_step(plan->program) % replicas->stretch;
        if (asked > steps - *taken) asked = steps - *taken;
        if (run_stretch(replicas, worker, plan, asked, stretch, &done) != KILN_OK)
            return KILN_FAILED;
        if (losses) memcpy(losses + *taken, stretch, (size_t)done * sizeof *losses);
    }
    return KILN_OK;
}
