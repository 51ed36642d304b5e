/* Tasks that check the collectives, for teams of any shape. */
#include "tests/support/workers.h"

#include "tensor/toolchain/cuda_driver.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void nap_milliseconds(int milliseconds) {
    nanosleep(&(struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000L}, NULL);
}

kiln_team *cpu_team(int workers) {
    return kiln_team_create(&(kiln_placement){.backend = KILN_CPU, .workers = workers});
}

kiln_team *gpu_team(const kiln_gpu_api *gpu, int workers, int gpus) {
    kiln_placement placement = {.backend = KILN_CUDA, .workers = workers, .gpu_count = gpus};
    for (int i = 0; i < gpus; i++) placement.gpus[i] = i;
    return kiln_team_create_on(&placement, gpu);
}

/* ---- An exchange with known results ---- */

enum { MOST_VALUES = 70001 };

typedef struct arrays {
    double wide[MOST_VALUES + 1];
    float narrow[MOST_VALUES + 1];
} arrays;

/* Empty, within a cache line, just small, just large, and across chunks in either array. */
static const int64_t sizes[][2] = {{0, 0},   {1, 0},   {0, 1},           {3, 5},
                                   {511, 2}, {511, 3}, {5, MOST_VALUES}, {MOST_VALUES, 1001}};

/* A whole number, so that sums are exact in any order. */
static double term(int rank, int64_t i) { return (double)((i * 7 + rank * 13) % 101 - 60); }

static double expected(const kiln_exchange *exchange, int workers, int64_t i) {
    double result = term(0, i);
    for (int rank = 1; rank < workers; rank++)
        result = exchange->maximum ? fmax(result, term(rank, i)) : result + term(rank, i);
    return result;
}

/* One element past each array is filled too, and must not change. In a maximum, the first and
 * the last worker each hold a NaN. */
static void fill(const kiln_worker *worker, const kiln_exchange *exchange, arrays *values) {
    for (int64_t i = 0; i <= exchange->wide_count; i++) values->wide[i] = term(worker->rank, i);
    for (int64_t i = 0; i <= exchange->narrow_count; i++)
        values->narrow[i] = (float)term(worker->rank, i);
    if (!exchange->maximum) return;
    if (exchange->wide_count > 0 && worker->rank == 0) values->wide[0] = NAN;
    if (exchange->narrow_count > 0 && worker->rank == worker->count - 1) values->narrow[0] = NAN;
}

static kiln_status verify(const kiln_worker *worker, const kiln_exchange *exchange,
                          const arrays *values) {
    int64_t wide = exchange->wide_count, narrow = exchange->narrow_count;
    for (int64_t i = exchange->maximum; i < wide; i++)
        REQUIRE(values->wide[i] == expected(exchange, worker->count, i));
    for (int64_t i = exchange->maximum; i < narrow; i++)
        REQUIRE(values->narrow[i] == expected(exchange, worker->count, i));
    if (exchange->maximum && wide > 0) REQUIRE(isnan(values->wide[0]));
    if (exchange->maximum && narrow > 0) REQUIRE(isnan(values->narrow[0]));
    REQUIRE(values->wide[wide] == term(worker->rank, wide));
    REQUIRE(values->narrow[narrow] == term(worker->rank, narrow));
    return KILN_OK;
}

static kiln_exchange exchange_of(size_t which, arrays *values) {
    return (kiln_exchange){values->wide, sizes[which / 2][0], values->narrow, sizes[which / 2][1],
                           .maximum = which % 2};
}

enum { EXCHANGES = 2 * sizeof sizes / sizeof *sizes };

/* ---- On the host ---- */

static kiln_status check_broadcasts(kiln_worker *worker, unsigned char *bytes) {
    static const int lengths[] = {0, 3, 300007};
    for (int i = 0; i < 3; i++) {
        int root = (worker->count - 1 + i) % worker->count;
        for (int j = 0; j < lengths[i]; j++) bytes[j] = (unsigned char)(j * 31 + worker->rank);
        REQUIRE(kiln_worker_broadcast(worker, bytes, lengths[i], root) == KILN_OK);
        for (int j = 0; j < lengths[i]; j++) REQUIRE(bytes[j] == (unsigned char)(j * 31 + root));
    }
    return KILN_OK;
}

/* With terms that round, different orders would give the workers different bits. */
static kiln_status check_same_bits(kiln_worker *worker, double *values, int count) {
    uint64_t hashes[2] = {0, 0};
    for (int repeat = 0; repeat < 2; repeat++) {
        for (int i = 0; i < count; i++) values[i] = 1.0 / (3 + i + 7 * worker->rank);
        REQUIRE(kiln_worker_sum(worker, values, count) == KILN_OK);
        for (int i = 0; i < count; i++) {
            uint64_t bits;
            memcpy(&bits, &values[i], sizeof bits);
            hashes[repeat] = hashes[repeat] * 1000003 + bits;
        }
    }
    REQUIRE(hashes[0] == hashes[1]);
    return kiln_worker_agree(worker, KILN_OK, hashes[0], "bits");
}

static kiln_status check_host_arrays(kiln_worker *worker, arrays *values) {
    for (size_t which = 0; which < EXCHANGES; which++) {
        kiln_exchange exchange = exchange_of(which, values);
        fill(worker, &exchange, values);
        REQUIRE(worker->reducer->all_reduce(worker->reducer, &exchange) == KILN_OK);
        REQUIRE(verify(worker, &exchange, values) == KILN_OK);
    }
    REQUIRE(check_broadcasts(worker, (unsigned char *)values) == KILN_OK);
    REQUIRE(check_same_bits(worker, values->wide, 100) == KILN_OK);
    REQUIRE(check_same_bits(worker, values->wide, 5000) == KILN_OK);
    return kiln_worker_barrier(worker);
}

kiln_status check_host_collectives(kiln_worker *worker, void *unused) {
    (void)unused;
    arrays *values = malloc(sizeof *values);
    kiln_status status = values ? check_host_arrays(worker, values) : kiln_fail_memory();
    free(values);
    return status;
}

kiln_status fail_on_one_worker(kiln_worker *worker, void *culprit) {
    REQUIRE(kiln_worker_barrier(worker) == KILN_OK);
    if (worker->rank == *(int *)culprit)
        return kiln_fail("row 7 of worker %d is bad", worker->rank);
    double *values = calloc(MOST_VALUES, sizeof *values);
    kiln_status status = values ? kiln_worker_sum(worker, values, MOST_VALUES) : kiln_fail_memory();
    free(values);
    return status;
}

/* ---- On a device ---- */

typedef struct bench {
    const kiln_gpu_api *gpu;
    arrays *host, *device;
    void *stream;
} bench;

static kiln_status open_bench(bench *on, const kiln_gpu_api *gpu) {
    on->gpu = gpu ? gpu : kiln_gpu_driver();
    REQUIRE(on->gpu && on->gpu->pin(sizeof(arrays), (void **)&on->host) == KILN_OK);
    memset(on->host, 0, sizeof(arrays));
    if (gpu) {
        on->stream = on->device = calloc(1, sizeof(arrays));
        REQUIRE(on->device);
        return KILN_OK;
    }
#ifdef KILN_WITH_CUDA
    CUdeviceptr memory = 0;
    CUstream stream = NULL;
    REQUIRE(kiln_cuda()->MemAlloc(&memory, sizeof(arrays)) == CUDA_SUCCESS);
    memcpy(&on->device, &memory, sizeof memory);
    REQUIRE(kiln_cuda()->StreamCreate(&stream, CU_STREAM_NON_BLOCKING) == CUDA_SUCCESS);
    on->stream = stream;
#endif
    return KILN_OK;
}

static void close_bench(bench *on) {
    if (on->host) on->gpu->unpin(on->host);
    if (on->gpu == &host_gpus) {
        free(on->device);
        return;
    }
#ifdef KILN_WITH_CUDA
    if (on->stream) kiln_cuda()->StreamDestroy(on->stream);
    if (on->device) kiln_cuda()->MemFree((uintptr_t)on->device);
#endif
}

/* Uploads, makes the same exchange several times without waiting, and downloads. */
static kiln_status round_trip(kiln_worker *worker, const bench *on, kiln_exchange exchange,
                              int times) {
    kiln_reducer *reducer = worker->reducer;
    exchange.on_device = true;
    exchange.stream = on->stream;
    REQUIRE(on->gpu->upload(on->device, on->host, sizeof(arrays), on->stream) == KILN_OK);
    for (int i = 0; i < times; i++) REQUIRE(reducer->all_reduce(reducer, &exchange) == KILN_OK);
    REQUIRE(reducer->wait(reducer, on->stream) == KILN_OK);
    REQUIRE(on->gpu->download(on->host, on->device, sizeof(arrays), on->stream) == KILN_OK);
    return reducer->wait(reducer, on->stream);
}

static kiln_status exchange_on_device(kiln_worker *worker, const bench *on) {
    for (size_t which = 0; which < EXCHANGES; which++) {
        kiln_exchange exchange = exchange_of(which, on->device);
        fill(worker, &exchange, on->host);
        REQUIRE(round_trip(worker, on, exchange, 1) == KILN_OK);
        REQUIRE(verify(worker, &exchange, on->host) == KILN_OK);
    }
    enum { QUEUED = 150 };
    double power = on->host->wide[0] = 1;
    REQUIRE(round_trip(worker, on, (kiln_exchange){.wide = on->device->wide, .wide_count = 1},
                       QUEUED) == KILN_OK);
    for (int i = 0; i < QUEUED; i++) power *= worker->count;
    REQUIRE(fabs(on->host->wide[0] / power - 1) < 1e-12);
    return KILN_OK;
}

static kiln_status fail_on_device(kiln_worker *worker, const bench *on) {
    kiln_exchange exchange = {.wide = on->device->wide, .wide_count = 1};
    REQUIRE(round_trip(worker, on, exchange, 1) == KILN_OK);
    REQUIRE(kiln_worker_barrier(worker) == KILN_OK);
    if (worker->rank < worker->count - 1) return round_trip(worker, on, exchange, 1000);
    nap_milliseconds(30);
    return kiln_fail("the last worker gave up");
}

static kiln_status on_bench(kiln_worker *worker, const kiln_gpu_api *gpu,
                            kiln_status (*body)(kiln_worker *, const bench *)) {
    bench on = {0};
    kiln_status status = open_bench(&on, gpu);
    if (status == KILN_OK) status = body(worker, &on);
    status = kiln_worker_quiesce(worker, status);
    close_bench(&on);
    return status;
}

kiln_status check_device_exchanges(kiln_worker *worker, void *gpu) {
    return on_bench(worker, gpu, exchange_on_device);
}

kiln_status fail_during_device_sums(kiln_worker *worker, void *gpu) {
    return on_bench(worker, gpu, fail_on_device);
}
