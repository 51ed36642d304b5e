/* NCCL, loaded on demand, and its non-blocking communicators. */
#include "parallel/transport/nccl.h"

#include "base/error.h"

#include <pthread.h>
#include <stdlib.h>

#define WITHOUT_NCCL "set KILN_COLLECTIVE=memory to add through the host, more slowly"

/* NCCL's limits hold for the whole process. The lock also covers changes to the environment. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn_ended = PTHREAD_COND_INITIALIZER;
static uint64_t tickets, serving;

/* In order of arrival, and with no deadline of its own: every wait in the running turn has one. */
void kiln_nccl_take_turn(void) {
    pthread_mutex_lock(&lock);
    for (uint64_t ticket = tickets++; ticket != serving;) pthread_cond_wait(&turn_ended, &lock);
    pthread_mutex_unlock(&lock);
}

void kiln_nccl_end_turn(void) {
    pthread_mutex_lock(&lock);
    serving++;
    pthread_cond_broadcast(&turn_ended);
    pthread_mutex_unlock(&lock);
}

void kiln_nccl_destroy(kiln_nccl *nccl) { free(nccl); }

#ifdef KILN_WITH_NCCL

#include "tensor/toolchain/cuda_toolkit.h"
#include "tensor/toolchain/library.h"

#include <nccl.h>
#include <string.h>

/* clang-format off */
#define NCCL_FUNCTIONS(X) \
    X(GetVersion) X(GetUniqueId) X(GetErrorString) X(GetLastError) X(CommInitRankConfig) \
    X(CommGetAsyncError) X(CommAbort) X(GroupStart) X(GroupEnd) X(AllReduce)
/* clang-format on */

struct kiln_nccl {
#define X(name) __typeof__(nccl##name) *(name);
    NCCL_FUNCTIONS(X)
#undef X
};

_Static_assert(sizeof(kiln_nccl_id) == sizeof(ncclUniqueId), "the id travels as bytes");

enum { FIRST_WITH_SHARED_GPUS = NCCL_VERSION(2, 30, 3) };

static kiln_status check(const kiln_nccl *nccl, ncclResult_t result, const char *what) {
    if (result == ncclSuccess || result == ncclInProgress) return KILN_OK;
    const char *detail = nccl->GetLastError(NULL);
    bool lost = result == ncclRemoteError || result == ncclSystemError;
    return kiln_fail_as(lost ? KILN_ERROR_WORKER : KILN_ERROR_OTHER, "NCCL failed while %s: %s%s%s",
                        what, nccl->GetErrorString(result), detail && *detail ? ": " : "",
                        detail ? detail : "");
}

static const char *named_library(void) {
    const char *named = getenv("KILN_NCCL_LIBRARY");
    return named && *named ? named : NULL;
}

static bool open_library(kiln_nccl *nccl, kiln_library *library) {
#define X(name) {"nccl" #name, offsetof(kiln_nccl, name)},
    static const kiln_symbol symbols[] = {NCCL_FUNCTIONS(X)};
#undef X
    const size_t count = sizeof symbols / sizeof *symbols;
    const char *named = named_library(), *usual = "libnccl.so.2";
    char path[PATH_MAX];
    return kiln_library_load(library, named ? named : usual, symbols, count, nccl) ||
           (!named && kiln_toolkit_library(usual, path) &&
            kiln_library_load(library, path, symbols, count, nccl));
}

bool kiln_nccl_is_absent(void) {
    pthread_mutex_lock(&lock);
    bool absent = !named_library() && !open_library(&(kiln_nccl){0}, &(kiln_library){0});
    pthread_mutex_unlock(&lock);
    return absent;
}

static kiln_status load(kiln_nccl *nccl) {
    kiln_library library = {0};
    if (open_library(nccl, &library)) return KILN_OK;
    return kiln_fail("the workers need NCCL, which did not load (%s); install it, "
                     "name it in KILN_NCCL_LIBRARY, or " WITHOUT_NCCL,
                     library.problem);
}

static kiln_status allow_shared_gpus(const kiln_nccl *nccl) {
    int version = 0;
    if (check(nccl, nccl->GetVersion(&version), "reporting its version") != KILN_OK)
        return KILN_FAILED;
    if (version < FIRST_WITH_SHARED_GPUS)
        return kiln_fail("KILN_COLLECTIVE=nccl with workers that share a GPU needs NCCL 2.30.3 or "
                         "later, and this is %d.%d.%d; unset it, or use one worker for each GPU",
                         version / 10000, version / 100 % 100, version % 100);
    return setenv("NCCL_MULTI_RANK_GPU_ENABLE", "1", 0) == 0 ? KILN_OK : kiln_fail_memory();
}

static kiln_status configure(const kiln_nccl *nccl, bool one_process, bool shared_gpus) {
    const char *blocking = getenv("NCCL_COMM_BLOCKING");
    if (blocking && strcmp(blocking, "1") == 0)
        return kiln_fail(
            "NCCL_COMM_BLOCKING=1 would let one failed worker hang the rest; unset it");
    if (shared_gpus && allow_shared_gpus(nccl) != KILN_OK) return KILN_FAILED;
    /* Sums inside the NVLink switch have varied from call to call. */
    int failed = setenv("NCCL_NVLS_ENABLE", "0", 0);
    /* NCCL listens, unsecured, on a public interface even when all ranks are in one process. */
    if (one_process && !getenv("NCCL_SOCKET_IFNAME") && !getenv("NCCL_COMM_ID"))
        failed |= setenv("NCCL_SOCKET_IFNAME", "=lo", 0) | setenv("NCCL_NET", "Socket", 0) |
                  setenv("NCCL_IB_DISABLE", "1", 0) | setenv("NCCL_RAS_ENABLE", "0", 0);
    return failed ? kiln_fail_memory() : KILN_OK;
}

kiln_nccl *kiln_nccl_create(bool one_process, bool shared_gpus) {
    kiln_nccl *nccl = calloc(1, sizeof *nccl);
    pthread_mutex_lock(&lock);
    kiln_status status = nccl ? load(nccl) : kiln_fail_memory();
    if (nccl && status == KILN_OK) status = configure(nccl, one_process, shared_gpus);
    pthread_mutex_unlock(&lock);
    if (status == KILN_OK) return nccl;
    free(nccl);
    return NULL;
}

kiln_status kiln_nccl_make_id(const kiln_nccl *nccl, kiln_nccl_id *id) {
    ncclUniqueId unique = {{0}};
    ncclResult_t result = nccl->GetUniqueId(&unique);
    memcpy(id, &unique, sizeof unique);
    return check(nccl, result, "opening its meeting point");
}

kiln_status kiln_communicator_start(const kiln_nccl *nccl, const kiln_nccl_id *id, int rank,
                                    int count, kiln_communicator **communicator) {
    ncclUniqueId unique;
    memcpy(&unique, id, sizeof unique);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0; /* only such a communicator can be aborted safely */
    return check(nccl, nccl->CommInitRankConfig(communicator, count, unique, rank, &config),
                 "connecting the GPUs");
}

static kiln_status queue_sum(const kiln_nccl *nccl, kiln_communicator *communicator, void *values,
                             int64_t count, ncclDataType_t type, void *stream) {
    if (count == 0) return KILN_OK;
    return check(
        nccl, nccl->AllReduce(values, values, (size_t)count, type, ncclSum, communicator, stream),
        "queueing a sum");
}

kiln_status kiln_communicator_sum(const kiln_nccl *nccl, kiln_communicator *communicator,
                                  const kiln_exchange *exchange) {
    if (check(nccl, nccl->GroupStart(), "queueing a sum") != KILN_OK) return KILN_FAILED;
    kiln_status status = queue_sum(nccl, communicator, exchange->wide, exchange->wide_count,
                                   ncclFloat64, exchange->stream);
    if (status == KILN_OK)
        status = queue_sum(nccl, communicator, exchange->narrow, exchange->narrow_count,
                           ncclFloat32, exchange->stream);
    /* The group belongs to the thread, so it is closed whatever happened. */
    return check(nccl, nccl->GroupEnd(), "launching a sum") == KILN_OK ? status : KILN_FAILED;
}

kiln_status kiln_communicator_ready(const kiln_nccl *nccl, kiln_communicator *communicator,
                                    bool *ready) {
    ncclResult_t state = ncclSuccess, result = nccl->CommGetAsyncError(communicator, &state);
    if (result != ncclSuccess) state = result;
    *ready = state == ncclSuccess;
    return check(nccl, state, "the GPUs were communicating");
}

void kiln_communicator_abort(const kiln_nccl *nccl, kiln_communicator *communicator) {
    nccl->CommAbort(communicator);
}

#else

static kiln_status absent(void) {
    return kiln_fail("the workers need NCCL, but Kiln was built without it; install "
                     "it and build again, or " WITHOUT_NCCL);
}

bool kiln_nccl_is_absent(void) { return true; }

#pragma GCC diagnostic ignored "-Wunused-parameter"

kiln_nccl *kiln_nccl_create(bool one_process, bool shared_gpus) {
    absent();
    return NULL;
}

kiln_status kiln_nccl_make_id(const kiln_nccl *nccl, kiln_nccl_id *id) { return absent(); }

kiln_status kiln_communicator_start(const kiln_nccl *nccl, const kiln_nccl_id *id, int rank,
                                    int count, kiln_communicator **communicator) {
    return absent();
}

kiln_status kiln_communicator_sum(const kiln_nccl *nccl, kiln_communicator *communicator,
                                  const kiln_exchange *exchange) {
    return absent();
}

kiln_status kiln_communicator_ready(const kiln_nccl *nccl, kiln_communicator *communicator,
                                    bool *ready) {
    return absent();
}

void kiln_communicator_abort(const kiln_nccl *nccl, kiln_communicator *communicator) {}

#endif
