/* Counting the work of a fit and of its chains. */
#include "inference/hmc/budget.h"

#include <math.h>

/* Ten small models' leapfrogs ran at 0.6 to 4 times this rate. Large products are quicker. */
static const double a_second = 2.5e10, product_speed = 4;

double kiln_step_operations(const kiln_job *job) {
    kiln_program_spec spec = kiln_job_spec(job, 1);
    kiln_work work = {0};
    kiln_program_work(&spec, KILN_NO_PLATE, &work);
    return work.replicated - work.multiplied + work.multiplied / product_speed;
}

/* A GPU's step has a score of launches, however little they do. */
double kiln_cost_on(const kiln_placement *placement, double operations) {
    const double gpu_latency = 50e-6 * a_second, gpu_speed = 100;
    return placement->backend == KILN_CUDA ? gpu_latency + operations / gpu_speed : operations;
}

double kiln_spare_steps(double operations) { return 0.5 * a_second / operations; }

double kiln_refinement_budget(const kiln_svi *fit) {
    double work =
        (double)fit->steps * kiln_cost_on(&fit->job.placement, kiln_step_operations(&fit->job));
    return fmax(20 * work, 30 * a_second);
}
