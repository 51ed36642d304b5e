/* A call of a kiln_predictive: its rows go through a program a block at a time, on whichever
 * workers are idle. */
#include "inference/predict/prepared/predictive.h"

#include "base/float_environment.h"
#include "base/thread_pool.h"
#include "inference/predict/simulate.h"
#include "tensor/graph/node.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

typedef struct call {
    kiln_predictive *predictive;
    const kiln_block_program *block;
    kiln_read_rows rows;
    kiln_draws *draws;
    double key; /* of the seed */
    int threads;
    atomic_llong next_row;
    atomic_bool has_nans, failed;
    kiln_saved_error *error; /* of the first thread that failed */
} call;

/* Where an unseen level of the call last was. */
typedef struct sighting {
    int32_t block_end, spare;
} sighting;

typedef struct spares_in_use {
    int32_t count;
    double *codes; /* of the unseen levels that they stand for */
} spares_in_use;

/* One thread's block. */
typedef struct turn {
    const call *call;
    kiln_program *program;
    double *scratch;
    int64_t first, count;
    sighting *sightings;
    spares_in_use *spares; /* by set */
} turn;

/* ---- Rows in ---- */

static int32_t code_in_block(const turn *t, int set, int32_t code) {
    int64_t known = t->call->predictive->sets[set].known.count;
    if (code < known) return code;
    sighting *last = &t->sightings[t->call->rows.unseen[set].first + code - known];
    if (last->block_end != t->first + t->count) {
        *last = (sighting){(int32_t)(t->first + t->count), t->spares[set].count++};
        t->spares[set].codes[last->spare] = code;
    }
    return (int32_t)known + last->spare;
}

/* A short block is filled up with its last row, which is as valid as the others. */
static void write_input(const turn *t, const kiln_block_input *input) {
    for (int k = 0; k < input->count; k++) {
        const kiln_row_column *column = &t->call->predictive->columns[input->columns[k]];
        const kiln_read_column *read = &t->call->rows.columns[input->columns[k]];
        int64_t width = kiln_shape_count(column->shape), filled = t->count * width;
        int64_t size = t->call->block->rows * width;
        double *to = t->scratch + k * size;
        kiln_source_read(read->source, t->first * width, filled, to);
        for (int64_t i = 0; read->codes && i < filled; i++)
            to[i] = code_in_block(t, column->among, read->codes[(int32_t)to[i]]);
        for (int64_t i = filled; i < size; i++) to[i] = filled ? to[i - width] : 0;
    }
    kiln_program_write(t->program, input->variable, t->scratch);
}

static void write_scalar(const turn *t, kiln_tensor variable, double value) {
    kiln_program_write(t->program, variable, &value);
}

static void write_rows(const turn *t) {
    const call *c = t->call;
    const kiln_block_program *block = c->block;
    for (int i = 0; i < c->predictive->set_count; i++) t->spares[i].count = 0;
    for (const kiln_block_input *each = block->inputs; each; each = each->next)
        write_input(t, each);
    for (int i = 0; i < c->predictive->set_count; i++) {
        if (!block->spares[i].count) continue;
        kiln_program_write(t->program, block->spares[i].codes, t->spares[i].codes);
        write_scalar(t, block->spares[i].total,
                     (double)(c->predictive->sets[i].known.count + c->rows.unseen[i].count));
    }
    write_scalar(t, block->first_row, (double)t->first);
    write_scalar(t, block->row_count, (double)c->rows.count);
    write_scalar(t, block->seed, c->key);
}

/* ---- Draws out ---- */

/* Returns whether there was a NaN. */
static bool copy_draws(double *to, const double *from, int64_t count) {
    double nans = 0;
#pragma omp simd reduction(+ : nans)
    for (int64_t i = 0; i < count; i++) {
        to[i] = from[i];
        nans += isnan(from[i]) ? 1 : 0;
    }
    return nans > 0;
}

/* A site's elements are `outer` runs of rows, each of `inner` numbers. */
static bool store_site(const turn *t, int site) {
    const call *c = t->call;
    kiln_drawn *drawn = &c->draws->sites[site];
    int axis = c->predictive->row_axes[site];
    if (axis < 0 && t->first > 0) return false;
    if (kiln_program_read(t->program, c->block->outputs[site], t->scratch) != KILN_OK) return false;
    if (axis < 0)
        return copy_draws(drawn->draws, t->scratch,
                          drawn->site.draw_count * drawn->site.element_count);
    int64_t outer = 1, inner = 1;
    for (int i = 0; i < drawn->site.rank; i++)
        *(i < axis ? &outer : &inner) *= i == axis ? 1 : drawn->site.sizes[i];
    bool has_nans = false;
    int64_t count = t->count * inner, stride = outer * c->block->rows * inner;
    for (int64_t run = 0; run < outer; run++) {
        const double *from = t->scratch + run * c->block->rows * inner;
        int64_t element = (run * c->rows.count + t->first) * inner;
        for (int64_t draw = 0; draw < drawn->site.draw_count; draw++)
            has_nans |= copy_draws(drawn->draws + draw * drawn->site.element_count + element,
                                   from + draw * stride, count);
        if (drawn->moments)
            kiln_moments_add(drawn, element, count, from, c->predictive->draw_count, stride);
    }
    return has_nans;
}

/* ---- Blocks ---- */

/* Threads are served in turn, so that a call of many blocks cannot starve one of few. */
static int take_worker(kiln_predictive *p) {
    pthread_mutex_lock(&p->lock);
    uint64_t ticket = p->tickets++;
    while (ticket != p->served || p->idle_count == 0) pthread_cond_wait(&p->freed, &p->lock);
    int worker = p->idle[--p->idle_count];
    if (++p->served != p->tickets && p->idle_count > 0) pthread_cond_broadcast(&p->freed);
    pthread_mutex_unlock(&p->lock);
    return worker;
}

static void give_worker(kiln_predictive *p, int worker) {
    pthread_mutex_lock(&p->lock);
    p->idle[p->idle_count++] = worker;
    pthread_cond_broadcast(&p->freed);
    pthread_mutex_unlock(&p->lock);
}

static void run_block(call *c, turn *t) {
    kiln_predictive *p = c->predictive;
    int worker = take_worker(p), sites = c->draws->site_count;
    t->program = c->block->programs[worker];
    t->scratch = p->scratch[worker];
    write_rows(t);
    if (!kiln_failed()) kiln_program_run(t->program, 1, NULL, NULL);
    for (int i = 0; i < c->block->check_count && t->count && !kiln_failed(); i++)
        if (kiln_program_read(t->program, c->block->outputs[sites + i], t->scratch) == KILN_OK)
            kiln_index_check_judge(c->block->rules[i], t->scratch, p->draw_count);
    for (int i = 0; i < sites && !kiln_failed(); i++)
        if (store_site(t, i)) c->has_nans = true;
    give_worker(p, worker);
}

static void run_blocks(void *context, int thread) {
    (void)thread;
    call *c = context;
    int sets = c->predictive->set_count;
    int64_t end = c->rows.count ? c->rows.count : 1; /* some sites may need no rows */
    kiln_arena arena = {0};
    turn t = {.call = c,
              .sightings = KILN_NEW(&arena, sighting, c->rows.unseen_count),
              .spares = KILN_NEW(&arena, spares_in_use, sets)};
    for (int i = 0; t.spares && i < sets; i++)
        t.spares[i].codes = KILN_NEW(&arena, double, c->block->spares[i].count);
    while (t.spares && t.sightings && !kiln_failed() && !c->failed &&
           (t.first = atomic_fetch_add(&c->next_row, c->block->rows)) < end) {
        t.count = (int64_t)fmin((double)c->block->rows, (double)(c->rows.count - t.first));
        run_block(c, &t);
    }
    kiln_arena_free(&arena);
    if (kiln_failed() && !atomic_exchange(&c->failed, true)) kiln_error_save(c->error);
}

/* Blocks that run side by side write to the same huge pages, and every thread that found one of
 * those missing would clear a page of its own. So each first touches its share of the result. */
static void touch_pages(void *context, int thread) {
    enum { PAGE = 4096 / sizeof(double) };
    const call *c = context;
    for (const kiln_drawn *each = c->draws->sites; each < c->draws->sites + c->draws->site_count;
         each++) {
        int64_t pages = each->site.draw_count * each->site.element_count / PAGE;
        for (int64_t page = pages * thread / c->threads; page < pages * (thread + 1) / c->threads;
             page++)
            each->draws[page * PAGE] = 0;
    }
}

static const kiln_block_program *block_for(const kiln_predictive *p, const kiln_read_rows *rows) {
    const kiln_block_program *many = &p->blocks[KILN_MANY_ROWS],
                             *known = &p->blocks[KILN_MANY_KNOWN_ROWS];
    if (!many->graph || 4 * rows->count < many->rows) return &p->blocks[KILN_FEW_ROWS];
    return known->graph && rows->unseen_count == 0 ? known : many;
}

static void run_all(call *c) {
    enum { BLOCKS_TO_START_THREAD = 4 };
    kiln_saved_error error;
    c->error = &error;
    c->block = block_for(c->predictive, &c->rows);
    const kiln_block_program *many = &c->predictive->blocks[KILN_MANY_ROWS];
    int64_t threads =
        c->rows.count / (many->graph ? many : c->block)->rows / BLOCKS_TO_START_THREAD;
    c->threads = threads < c->predictive->workers ? (int)threads : c->predictive->workers;
    kiln_thread_pool *pool = c->threads > 1 ? kiln_thread_pool_create(c->threads) : NULL;
    if (pool) {
        kiln_thread_pool_run(pool, touch_pages, c);
        kiln_thread_pool_run(pool, run_blocks, c);
    } else {
        run_blocks(c, 0);
    }
    kiln_thread_pool_destroy(pool);
    if (c->failed) kiln_error_restore(&error);
    c->error = NULL;
}

/* ---- The result ---- */

static void make_room(const call *c) {
    const kiln_predictive *p = c->predictive;
    double numbers = 0;
    for (int i = 0; i < p->empty->site_count; i++)
        if (p->row_axes[i] >= 0)
            numbers += (double)p->empty->sites[i].site.element_count * (double)c->rows.count;
    int64_t kept =
        (int64_t)fmin((double)p->draw_count, fmax(2, (double)p->budget / fmax(numbers, 1)));
    for (int i = 0; i < p->empty->site_count && !kiln_failed(); i++) {
        const kiln_drawn *empty = &p->empty->sites[i];
        kiln_shape shape = kiln_drawn_shape(&empty->site);
        bool has_rows = p->row_axes[i] >= 0;
        if (has_rows) shape.sizes[p->row_axes[i]] = c->rows.count;
        kiln_drawn *drawn =
            kiln_draws_add(c->draws, empty->site.name, shape, has_rows ? kept : p->draw_count);
        if (!drawn) return;
        kiln_drawn_describe_as(drawn, empty);
        if (drawn->site.draw_count < p->draw_count)
            kiln_keep_fewer(c->draws, drawn, p->draw_count, true);
    }
}

kiln_draws *kiln_predictive_draws_with(kiln_predictive *predictive, const kiln_data *rows,
                                       const kiln_predictive_draws_options *options) {
    KILN_DEFAULT_FENV;
    kiln_predictive_draws_options given;
    if (kiln_begin_call() != KILN_OK ||
        !KILN_READ_KEYWORDS("kiln_predictive_draws", given, options))
        return NULL;
    if (!predictive)
        return kiln_fail("kiln_predictive_draws needs a kiln_predictive, not NULL"), NULL;
    call c = {.predictive = predictive, .draws = kiln_draws_create()};
    if (!c.draws) return NULL;
    c.draws->source = predictive->empty->source;
    c.draws->basis = kiln_training_share(predictive->empty->basis);
    c.draws->seed = given.seed ? given.seed : predictive->empty->seed;
    c.key = (double)kiln_seed_key(kiln_seed_for(c.draws->seed, KILN_PREDICTION_PURPOSE));
    if (kiln_read_rows_from(&c.rows, predictive, rows, &c.draws->warnings) == KILN_OK)
        make_room(&c);
    if (!kiln_failed()) run_all(&c);
    for (int i = 0; i < c.draws->site_count && !kiln_failed(); i++)
        kiln_moments_finish(&c.draws->sites[i], predictive->draw_count);
    if (c.has_nans) kiln_draws_warn_of_nans(c.draws);
    kiln_arena_free(&c.rows.arena);
    return kiln_draws_unless_failed(c.draws);
}
