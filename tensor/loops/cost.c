/* The cost model: a kernel's time, from its counts and the machine's rates. Fusion, storing against
 * computing again, and the spread over the machine are all chosen by it. */
#include "tensor/loops/kernel.h"

#include <math.h>

/* Resources work side by side, but never overlap perfectly. */
static double overlapped(const double *times, int count) {
    double squares = 0;
    for (int i = 0; i < count; i++) squares += times[i] * times[i];
    return sqrt(squares);
}

static double partial_bytes(const kiln_kernel *k) {
    double bytes = 0;
    for (int i = 0; i < k->sum_count; i++)
        bytes += (double)kiln_partial_count(k->sums[i]) * kiln_type_bytes(k->sums[i]->type);
    return bytes;
}

static double cpu_time(const kiln_compiler *compiler, const kiln_kernel *k) {
    const kiln_machine *m = &compiler->machine;
    double turns = ceil(kiln_row_count(compiler->terms, k) / k->blocks);
    double flushes = ceil(turns * k->spread.rows_at_once / (double)k->block_rows);
    if (k->segments) turns += flushes = (double)k->segments->chunks;
    double instructions = k->setup.instructions + turns * k->row_work.instructions +
                          flushes * kiln_flush_instructions(k);
    double times[] = {instructions / m->instruction_rate,
                      k->memory_bytes / k->blocks / m->memory_rate,
                      (k->setup.bytes + turns * k->row_work.bytes) / m->cache_rate};
    return m->launch_time + (k->blocks > 1 ? m->fork_time : 0) + overlapped(times, 3) +
           partial_bytes(k) / m->memory_rate;
}

/* Finishing a few sums shares a launch with what follows; many take a launch of their own. */
static double finish_time(const kiln_machine *m, const kiln_kernel *k) {
    double bytes = partial_bytes(k);
    if (bytes == 0) return 0;
    return (bytes > 8.0 * KILN_ONE_BLOCK_PARTIALS ? m->launch_time : m->one_block_launch_time) +
           2 * bytes / (m->cache_rate * m->cores);
}

static double gpu_time(const kiln_compiler *compiler, const kiln_kernel *k) {
    /* Instructions are fetched from memory the first time that they run. */
    const double fetch_time = 3e-4, lines_for_an_instruction = 3.5;
    enum { MANY_STALLS = 12 };
    const kiln_machine *m = &compiler->machine;
    double block_teams = (double)k->threads / k->spread.lanes,
           blocks = (double)k->blocks * k->spread.tiles;
    double teams = kiln_team_count(compiler->terms, k), rows = kiln_row_count(compiler->terms, k);
    double turns = ceil(teams / (k->blocks * block_teams)) * ceil(rows / fmax(1, teams));
    double busy_teams = fmin(teams, block_teams), cores = fmin(blocks, m->cores);
    double threads =
        ceil(blocks / m->cores) * ceil(busy_teams * k->spread.lanes / KILN_WARP) * KILN_WARP;
    const kiln_tally *once = &k->setup, *row = &k->row_work;
    double instructions =
        once->instructions + turns * row->instructions + kiln_flush_instructions(k);
    double waves = ceil(blocks / (m->cores * kiln_resident_blocks(k)));
    double stall = k->spread.one_block ? m->cache_time : m->memory_time;
    /* Few threads that each wait many times have nothing to do meanwhile. */
    if (!k->spread.one_block && !kiln_is_scan(k) && 2 * threads < KILN_BUSY_THREADS &&
        turns * row->stalls >= MANY_STALLS)
        stall *= 2;
    double times[] = {instructions * threads / m->instruction_rate,
                      (once->lines + turns * row->lines) * lines_for_an_instruction * threads /
                          m->instruction_rate,
                      fmax(k->memory_bytes / (m->memory_rate * m->cores),
                           (once->bytes * blocks + rows * k->spread.tiles * row->bytes) /
                               (m->cache_rate * cores)),
                      waves * (instructions * m->instruction_time +
                               (once->stalls + turns * row->stalls) * stall +
                               (once->barriers + turns * row->barriers) * m->barrier_time)};
    /* A block that has its multiprocessor to itself leaves it idle whenever it waits. */
    bool is_alone = k->walk && row->barriers > 0 && k->threads > KILN_BLOCK &&
                    kiln_resident_blocks(k) == 1 && !kiln_is_scan(k);
    double code = once->code + row->code;
    double time = overlapped(times, 4) * (is_alone ? 1.3 : 1) + code * fetch_time;
    time *= 1 + fmax(0, k->registers - kiln_register_limit(k)) / 20;
    time *= fmax(1, code / KILN_MOST_UNROLLED);
    if (k->local_bytes) time = 4 * time + 4 * m->launch_time;
    return time + finish_time(m, k) +
           (k->spread.one_block ? m->one_block_launch_time : m->launch_time);
}

/* A loop within a row has its length in the source. If that is a plate's, data of another length
 * needs the compiler again, which is worth a little time to avoid. */
static bool has_plate_within(const kiln_terms *terms, const kiln_kernel *k) {
    for (int n = 0; n < k->loop_count; n++) {
        const kiln_axis *axis = &terms->axes[k->loops[n].axis];
        if (!k->loops[n].is_row && axis->label >= 0 && !axis->is_batch) return true;
    }
    return false;
}

void kiln_estimate_time(kiln_compiler *compiler, kiln_kernel *k) {
    bool gpu = compiler->machine.gpu;
    k->time = gpu ? gpu_time(compiler, k) : cpu_time(compiler, k);
    if (has_plate_within(compiler->terms, k)) k->time = gpu ? 1.1 * k->time : 1.2 * k->time + 0.1;
}
