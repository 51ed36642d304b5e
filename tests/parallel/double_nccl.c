/* A stand-in for libnccl that really sums, between threads or processes, and reports uses that
 * would make the real one hang, crash or return wrong data. It has non-blocking communicators
 * only, and is stricter in one way: a communicator stays with the thread that made it. */
#include "tests/parallel/double_nccl.h"

#ifdef KILN_WITH_NCCL

#include <cuda.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <nccl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_RANKS = 8, MAX_COMMS = 64, MAX_SUMS = 2, MAX_QUEUED = 128, MAX_BYTES = 1 << 22 };

typedef struct shape {
    size_t counts[MAX_SUMS];
    ncclDataType_t types[MAX_SUMS];
    size_t sums;
} shape;

typedef struct group {
    shape shape;
    const void *from[MAX_SUMS];
    void *to[MAX_SUMS], *stream;
} group;

/* One rank's part of the shared file that a unique id names. Letters alternate. */
typedef struct mailbox {
    atomic_int ranks; /* 0 until it has joined */
    int device;
    char host[64];
    atomic_long posted;
    atomic_bool gone;
    struct letter {
        shape shape;
        _Alignas(double) char data[MAX_SUMS][MAX_BYTES];
    } letters[2];
} mailbox;

struct ncclComm {
    mailbox *boxes;
    int rank, ranks, device;
    pthread_t owner;
    bool connected, aborted;
    int polls_left; /* before the latest call stops being in progress */
    ncclResult_t error;
    group queue[MAX_QUEUED];
    long launched, finished;
};

static struct ncclComm comms[MAX_COMMS];
static atomic_int started, alive, groups, sums, unfinished;
static _Atomic(const char *) first_violation;
static int pretended_version = NCCL_VERSION(2, 30, 3);
static int (*host_device)(void);

static _Thread_local int group_depth;
static _Thread_local group open_group;
static _Thread_local ncclComm_t group_comm, own_comm;

static ncclResult_t violate(const char *rule) {
    const char *none = NULL;
    atomic_compare_exchange_strong(&first_violation, &none, rule);
    return ncclInvalidUsage;
}

/* ---- Memory ---- */

static void *driver_symbol(const char *name) {
    return dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name);
}

#define QUOTE(name) #name
#define DRIVER(name) ((__typeof__(name) *)driver_symbol(QUOTE(name)))

static int current_device(void) {
    if (host_device) return host_device();
    CUdevice device;
    return DRIVER(cuCtxGetDevice)(&device) == CUDA_SUCCESS ? device : -1;
}

static void copy(void *to, const void *from, size_t bytes, void *stream) {
    if (host_device) {
        memcpy(to, from, bytes);
        return;
    }
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    DRIVER(cuStreamIsCapturing)(stream, &capture);
    if (capture != CU_STREAM_CAPTURE_STATUS_NONE)
        violate("a sum was captured");
    else if (DRIVER(cuMemcpyAsync)((uintptr_t)to, (uintptr_t)from, bytes, stream) != CUDA_SUCCESS ||
             DRIVER(cuStreamSynchronize)(stream) != CUDA_SUCCESS)
        violate("a buffer or stream is not valid");
}

static size_t bytes_of(const shape *shape, size_t sum) {
    return shape->counts[sum] * (shape->types[sum] == ncclFloat64 ? 8 : 4);
}

/* ---- Progress ---- */

static void try_to_connect(ncclComm_t comm) {
    for (int i = 0; i < comm->ranks; i++) {
        int ranks = atomic_load(&comm->boxes[i].ranks);
        if (ranks == 0) return;
        if (ranks != comm->ranks) comm->error = violate("ranks disagree on their number");
    }
    const char *allowed = getenv("NCCL_MULTI_RANK_GPU_ENABLE");
    bool may_share =
        pretended_version >= NCCL_VERSION(2, 30, 3) && allowed && strcmp(allowed, "1") == 0;
    for (int i = 0; i < comm->ranks && !may_share; i++)
        for (int j = 0; j < i; j++)
            if (comm->boxes[i].device == comm->boxes[j].device &&
                strcmp(comm->boxes[i].host, comm->boxes[j].host) == 0)
                comm->error = violate("two ranks share a GPU");
    comm->connected = true;
}

static void add_up(ncclComm_t comm, const group *work, size_t sum, long parity) {
    void *total = calloc(bytes_of(&work->shape, sum) + 1, 1);
    if (!total) abort();
    for (int rank = 0; rank < comm->ranks; rank++) {
        const void *term = comm->boxes[rank].letters[parity].data[sum];
        for (size_t i = 0; i < work->shape.counts[sum]; i++)
            if (work->shape.types[sum] == ncclFloat64)
                ((double *)total)[i] += ((const double *)term)[i];
            else
                ((float *)total)[i] += ((const float *)term)[i];
    }
    copy(work->to[sum], total, bytes_of(&work->shape, sum), work->stream);
    free(total);
}

/* Finishes the oldest group if every rank has reached it. */
static bool advance(ncclComm_t comm) {
    if (comm->finished == comm->launched || comm->error != ncclSuccess) return false;
    const group *work = &comm->queue[comm->finished % MAX_QUEUED];
    mailbox *mine = &comm->boxes[comm->rank];
    long parity = comm->finished % 2;
    if (atomic_load(&mine->posted) == comm->finished) {
        mine->letters[parity].shape = work->shape;
        for (size_t i = 0; i < work->shape.sums; i++)
            copy(mine->letters[parity].data[i], work->from[i], bytes_of(&work->shape, i),
                 work->stream);
        atomic_fetch_add(&mine->posted, 1);
    }
    for (int rank = 0; rank < comm->ranks; rank++) {
        /* Between hosts an abort closes sockets, which the others notice; within one, they hang. */
        bool cut_off =
            atomic_load(&comm->boxes[rank].gone) && strcmp(comm->boxes[rank].host, mine->host) != 0;
        if (atomic_load(&comm->boxes[rank].posted) <= comm->finished) {
            if (cut_off) comm->error = ncclRemoteError;
            return false;
        }
        if (memcmp(&comm->boxes[rank].letters[parity].shape, &work->shape, sizeof(shape)) != 0) {
            comm->error = violate("ranks differ in the order, counts or types of their sums");
            return false;
        }
    }
    for (size_t i = 0; i < work->shape.sums; i++) add_up(comm, work, i, parity);
    comm->finished++;
    unfinished--;
    return true;
}

static ncclResult_t check_use(ncclComm_t comm) {
    if (!comm) return violate("no communicator");
    if (!pthread_equal(comm->owner, pthread_self()))
        return violate("a communicator was used by a second thread");
    if (comm->aborted) return violate("a communicator was used after its abort");
    if (comm->device != current_device()) return violate("the wrong GPU is current");
    return ncclSuccess;
}

/* A real stream cannot be made to wait from here, so on a GPU a launch lasts until its sum ends. */
static bool in_progress(ncclComm_t comm) {
    return !comm->connected || comm->polls_left > 0 ||
           (!host_device && comm->finished < comm->launched);
}

/* ---- NCCL's interface, with the parameter names of its header ---- */

ncclResult_t ncclGetVersion(int *version) {
    *version = pretended_version;
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result) {
    return result == ncclRemoteError ? "network error" : "invalid usage";
}

const char *ncclGetLastError(ncclComm_t comm) {
    (void)comm;
    const char *rule = atomic_load(&first_violation);
    return rule ? rule : "";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
    int file = memfd_create("double_nccl", MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, MAX_RANKS * sizeof(mailbox)) != 0) return ncclSystemError;
    snprintf(id->internal, sizeof id->internal, "/proc/%d/fd/%d", (int)getpid(), file);
    return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t *config) {
    if (!config || config->size != sizeof *config || config->blocking != 0)
        return violate("a communicator is not configured as non-blocking");
    if (rank < 0 || rank >= nranks || nranks > MAX_RANKS) return violate("a rank is out of range");
    if (current_device() < 0) return violate("no GPU is current");
    int file = open(commId.internal, O_RDWR | O_CLOEXEC);
    if (file < 0) return violate("the unique id is not one that was made");
    mailbox *boxes =
        mmap(NULL, MAX_RANKS * sizeof(mailbox), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    int index = started++;
    if (boxes == MAP_FAILED || index >= MAX_COMMS) return ncclSystemError;
    if (atomic_load(&boxes[rank].ranks)) return violate("a rank joined twice");
    ncclComm_t made = *comm = own_comm = &comms[index];
    *made = (struct ncclComm){.boxes = boxes,
                              .rank = rank,
                              .ranks = nranks,
                              .polls_left = 2,
                              .device = current_device(),
                              .owner = pthread_self()};
    const char *host = getenv("NCCL_HOSTID");
    snprintf(boxes[rank].host, sizeof boxes[rank].host, "%s", host ? host : "");
    boxes[rank].device = made->device;
    atomic_store(&boxes[rank].ranks, nranks);
    alive++;
    return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError) {
    if (check_use(comm) != ncclSuccess) return ncclInvalidUsage;
    if (!comm->connected) try_to_connect(comm);
    if (comm->polls_left > 0) comm->polls_left--;
    while (comm->polls_left == 0 && advance(comm)) continue;
    *asyncError = comm->error == ncclSuccess && in_progress(comm) ? ncclInProgress : comm->error;
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
    if (check_use(comm) != ncclSuccess) return ncclInvalidUsage;
    if (group_depth > 0) return violate("a communicator was aborted inside a group");
    comm->aborted = true;
    atomic_store(&comm->boxes[comm->rank].gone, true);
    unfinished -= (int)(comm->launched - comm->finished);
    comm->finished = comm->launched;
    munmap(comm->boxes, MAX_RANKS * sizeof(mailbox));
    alive--;
    return ncclSuccess;
}

ncclResult_t ncclGroupStart(void) {
    group_depth++;
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void) {
    if (group_depth == 0) return violate("a group was ended by a thread that had not started it");
    if (--group_depth > 0 || !group_comm) return ncclSuccess;
    ncclComm_t comm = group_comm;
    group work = open_group;
    group_comm = NULL;
    open_group = (group){0};
    if (comm->launched - comm->finished == MAX_QUEUED)
        return violate("so many sums are queued that a launch would block");
    comm->queue[comm->launched++ % MAX_QUEUED] = work;
    comm->polls_left = 2;
    groups++;
    unfinished++;
    return ncclInProgress;
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream) {
    if (check_use(comm) != ncclSuccess) return ncclInvalidUsage;
    if (comm->error != ncclSuccess) return comm->error;
    if (in_progress(comm)) return violate("a call came before polling had seen the last one end");
    size_t sum = open_group.shape.sums;
    if (op != ncclSum || (datatype != ncclFloat64 && datatype != ncclFloat32) || sum == MAX_SUMS ||
        count > MAX_BYTES / 8)
        return violate("the double does not have this collective");
    ncclGroupStart();
    group_comm = comm;
    open_group.from[sum] = sendbuff;
    open_group.to[sum] = recvbuff;
    open_group.stream = stream;
    open_group.shape.counts[sum] = count;
    open_group.shape.types[sum] = datatype;
    open_group.shape.sums++;
    sums++;
    return ncclGroupEnd();
}

/* ---- Controls ---- */

static void reset(int version, int (*device)(void)) {
    pretended_version = version;
    host_device = device;
    started = alive = groups = sums = unfinished = 0;
    first_violation = NULL;
    own_comm = NULL;
}

static const char *violation(void) { return ncclGetLastError(NULL); }

static double_counts counts(void) {
    return (double_counts){started, alive, groups, sums, unfinished};
}

static bool stream_is_busy(void *stream) {
    ncclComm_t comm = own_comm;
    if (!comm || comm->aborted || comm->finished == comm->launched) return false;
    if (comm->polls_left > 0) violate("a stream was used before polling had seen the launch end");
    while (advance(comm)) continue;
    return comm->finished < comm->launched &&
           comm->queue[comm->finished % MAX_QUEUED].stream == stream;
}

static void cut_network(void) { own_comm->error = ncclRemoteError; }

const double_controls double_nccl = {reset, violation, counts, stream_is_busy, cut_network};

#endif
