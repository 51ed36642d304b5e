/* The time of each launch, for KILN_DUMP. A launch is timed by itself, so its data may be in a
 * cache that it would miss within a step, and a GPU overlaps launches that are timed apart here. */
#include "tensor/backends/compiled.h"

enum { FEW = 4, MANY = 20 }; /* repeats; their difference leaves out the wait for the device */

typedef struct profile {
    const kiln_plan *plan;
    kiln_launch_timer *repeat;
    void *context;
    int first;
    kiln_text text;
} profile;

static double add_launch(profile *p, int l) {
    const kiln_launch *launch = &p->plan->launches[l];
    if (launch->pass_count && launch->passes[0]->kind == KILN_PASS_EXCHANGE) return 0;
    int64_t turns;
    kiln_scan_launches(p->plan, l, &turns);
    double few = p->repeat(p->context, l, FEW), many = p->repeat(p->context, l, MANY), estimate = 0;
    double time = 1e6 * (double)turns * (many - few) / (MANY - FEW);
    for (int i = 0; i < launch->pass_count; i++)
        if (launch->passes[i]->kernel) estimate += (double)turns * launch->passes[i]->kernel->time;
    kiln_text_add(&p->text, "%4d %10.1f %10.1f  ", l + 1 - p->first, time, estimate);
    if (launch->pass_count) kiln_pass_describe(p->plan, launch->passes[0], &p->text);
    if (launch->pass_count > 1) kiln_text_add(&p->text, "; and %d more", launch->pass_count - 1);
    kiln_text_add(&p->text, launch->pass_count ? "\n" : "commit\n");
    return time;
}

static void measure(void *context) {
    profile *p = context;
    double total = 0;
    kiln_text_add(&p->text, "%15s %10s\n", "microseconds", "estimate");
    for (int l = p->first; l < p->plan->launch_count && !kiln_failed(); l++)
        total += add_launch(p, l);
    kiln_text_add(&p->text, "%15.1f in all\n", total);
}

void kiln_dump_launches(const kiln_compiled *compiled, const kiln_feed *feed,
                        const kiln_program *program, kiln_launch_timer *repeat, void *context) {
    if (!program->step || program->spec.shard.rank || kiln_failed() ||
        !kiln_dump_wanted("launches"))
        return;
    profile p = {&compiled->plan, repeat, context, compiled->first_of_step, {0}};
    if (kiln_step_guard(compiled->plan.compiler.graph, measure, &p) == KILN_OK) {
        if (feed && feed->fills) kiln_feed_describe(feed, &p.text);
        kiln_dump(program, "launches", &p.text);
    }
    kiln_text_free(&p.text);
}
