/* Messages between processes: the little of Open MPI that Kiln uses, loaded on demand. */
#include "parallel/transport/mpi.h"

#include "base/forks.h"
#include "base/launcher.h"
#include "base/waiting.h"

#ifdef KILN_WITH_MPI

#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* clang-format off */
#define MPI_FUNCTIONS(X)                                                                           \
    X(Initialized) X(Finalized) X(Init_thread) X(Query_thread) X(Is_thread_main) X(Finalize)       \
    X(Comm_rank) X(Comm_size) X(Comm_idup) X(Comm_set_errhandler) X(Error_string)                  \
    X(Isend) X(Irecv) X(Recv) X(Test) X(Iprobe)
/* clang-format on */

/* An exit notice is short enough for every transport to deliver it without the sender's help. */
enum { EXIT_NOTICE_TAG = 0, EXIT_NOTICE_BYTES = 512, LARGEST_PORTABLE_TAG = 32767 };

typedef struct exit_notice {
    bool heard;
    char error[EXIT_NOTICE_BYTES];
    kiln_transfer ours;
} exit_notice;

/* MPI is one for the whole process. The lock covers every call into it, and these fields. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
#define X(name) __typeof__(MPI_##name) *(name);
    MPI_FUNCTIONS(X)
#undef X
    MPI_Comm world, comm; /* the second is our own, so that a program's messages never meet ours */
    MPI_Datatype byte;
    MPI_Errhandler errors_return;
    bool tried, abandoned;
    kiln_saved_error failure;
    unsigned fork_depth; /* of the process that first used it */
    pid_t owner;         /* the process that initialised MPI, if Kiln did */
    int rank, size;
    unsigned channels;
    double timeout;
    exit_notice *exit_notices;
} mpi;

static kiln_status check(int result, const char *call) {
    if (result == MPI_SUCCESS) return KILN_OK;
    char cause[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    mpi.Error_string(result, cause, &length);
    return kiln_fail_as(KILN_ERROR_WORKER, "%s failed: %s", call, cause);
}

static kiln_status check_and_unlock(int result, const char *call) {
    kiln_status status = check(result, call);
    pthread_mutex_unlock(&lock);
    return status;
}

kiln_status kiln_message_send(const void *data, size_t bytes, int to, int tag,
                              kiln_transfer *transfer) {
    MPI_Request request = NULL;
    pthread_mutex_lock(&lock);
    int result = mpi.Isend(data, (int)bytes, mpi.byte, to, tag, mpi.comm, &request);
    *transfer = result == MPI_SUCCESS ? (kiln_transfer)request : NULL;
    return check_and_unlock(result, "MPI_Isend");
}

kiln_status kiln_message_receive(void *data, size_t capacity, int from, int tag,
                                 kiln_transfer *transfer) {
    MPI_Request request = NULL;
    pthread_mutex_lock(&lock);
    int result = mpi.Irecv(data, (int)capacity, mpi.byte, from, tag, mpi.comm, &request);
    *transfer = result == MPI_SUCCESS ? (kiln_transfer)request : NULL;
    return check_and_unlock(result, "MPI_Irecv");
}

kiln_status kiln_message_test(kiln_transfer *transfer) {
    if (!*transfer) return KILN_OK;
    MPI_Request request = (MPI_Request)*transfer;
    int done = 0;
    pthread_mutex_lock(&lock);
    int result = mpi.Test(&request, &done, MPI_STATUS_IGNORE);
    if (done || result != MPI_SUCCESS) *transfer = NULL;
    return check_and_unlock(result, "MPI_Test");
}

int kiln_message_sender(int tag) {
    MPI_Status status;
    int found = 0;
    pthread_mutex_lock(&lock);
    int result = mpi.Iprobe(MPI_ANY_SOURCE, tag, mpi.comm, &found, &status);
    pthread_mutex_unlock(&lock);
    return result == MPI_SUCCESS && found ? status.MPI_SOURCE : KILN_ANY_PROCESS;
}

int kiln_mpi_open_channel(void) {
    pthread_mutex_lock(&lock);
    unsigned channel = mpi.channels++ % (LARGEST_PORTABLE_TAG / KILN_CHANNEL_TAGS);
    pthread_mutex_unlock(&lock);
    return EXIT_NOTICE_TAG + 1 + (int)channel * KILN_CHANNEL_TAGS;
}

/* ---- Leaving ---- */

const char *kiln_mpi_exit_notice(int process) {
    exit_notice *theirs = &mpi.exit_notices[process];
    int found = 0;
    pthread_mutex_lock(&lock);
    if (!theirs->heard) mpi.Iprobe(process, EXIT_NOTICE_TAG, mpi.comm, &found, MPI_STATUS_IGNORE);
    if (found)
        theirs->heard = mpi.Recv(theirs->error, EXIT_NOTICE_BYTES - 1, mpi.byte, process,
                                 EXIT_NOTICE_TAG, mpi.comm, MPI_STATUS_IGNORE) == MPI_SUCCESS;
    bool heard = theirs->heard;
    pthread_mutex_unlock(&lock);
    return heard ? theirs->error : NULL;
}

void kiln_mpi_abandon(void) {
    pthread_mutex_lock(&lock);
    mpi.abandoned = true;
    pthread_mutex_unlock(&lock);
}

static bool exchange_exit_notices(double timeout) {
    char *error = mpi.exit_notices[mpi.rank].error;
    snprintf(error, EXIT_NOTICE_BYTES, "%s", kiln_error());
    for (int peer = 0; peer < mpi.size; peer++)
        if (peer != mpi.rank)
            kiln_message_send(error, strlen(error), peer, EXIT_NOTICE_TAG,
                              &mpi.exit_notices[peer].ours);
    kiln_backoff backoff = {0};
    for (int peer = 0; peer < mpi.size && backoff.waited < timeout;) {
        kiln_message_test(&mpi.exit_notices[peer].ours);
        if (peer == mpi.rank || (kiln_mpi_exit_notice(peer) && !mpi.exit_notices[peer].ours))
            peer++;
        else
            kiln_backoff_pause(&backoff);
    }
    return backoff.waited < timeout;
}

/* MPI_Finalize waits for every process with no deadline, so it is called only once all are known
 * to be exiting. Exiting without it makes the launcher end the job. */
static void finalize_at_exit(void) {
    /* Time for process 0 to print why, before the launcher ends it. */
    const double last_words_seconds = 1;
    int finalized = 0;
    if (mpi.owner != getpid() || mpi.Finalized(&finalized) != MPI_SUCCESS || finalized) return;
    if (exchange_exit_notices(mpi.abandoned ? last_words_seconds : mpi.timeout)) mpi.Finalize();
}

/* ---- Starting ---- */

static void *find(void *library, const char *name) {
    void *symbol = dlsym(library, name);
    if (!symbol) kiln_fail("the MPI library lacks %s; Kiln needs Open MPI 3 or later", name);
    return symbol;
}

static kiln_status load(void) {
    /* Open MPI's plug-ins look for its symbols globally. */
    void *library = dlopen("libmpi.so.40", RTLD_NOW | RTLD_GLOBAL);
    if (!library)
        return kiln_fail("this job has several processes, but Open MPI cannot be loaded (%s); "
                         "install it, " KILN_OR_INDEPENDENT,
                         dlerror());
    bool complete = true;
#define X(name) complete &= (*(void **)&mpi.name = find(library, "MPI_" #name)) != NULL;
    MPI_FUNCTIONS(X)
#undef X
    /* A program that links MPI holds the live copies of its constants, so search globally. */
    mpi.world = find(RTLD_DEFAULT, "ompi_mpi_comm_world");
    mpi.byte = find(RTLD_DEFAULT, "ompi_mpi_byte");
    mpi.errors_return = find(RTLD_DEFAULT, "ompi_mpi_errors_return");
    return complete && mpi.world && mpi.byte && mpi.errors_return ? KILN_OK : KILN_FAILED;
}

static kiln_status check_usable(void) {
    int finalized = 0, level = 0, is_main = 0;
    mpi.Finalized(&finalized);
    if (finalized) return kiln_fail("the program has finalised MPI, so Kiln cannot use it");
    mpi.Query_thread(&level);
    mpi.Is_thread_main(&is_main);
    if (level >= MPI_THREAD_SERIALIZED || is_main) return KILN_OK;
    return kiln_fail("the program initialised MPI for its main thread alone; call Kiln from that "
                     "thread, or ask for MPI_THREAD_SERIALIZED");
}

static kiln_status duplicate_world(void) {
    MPI_Request request = NULL;
    if (check(mpi.Comm_idup(mpi.world, &mpi.comm, &request), "MPI_Comm_idup") != KILN_OK)
        return KILN_FAILED;
    for (kiln_backoff backoff = {0}; backoff.waited < mpi.timeout;) {
        int done = 0;
        if (check(mpi.Test(&request, &done, MPI_STATUS_IGNORE), "MPI_Comm_idup") != KILN_OK)
            return KILN_FAILED;
        if (done)
            return check(mpi.Comm_set_errhandler(mpi.comm, mpi.errors_return),
                         "MPI_Comm_set_errhandler");
        kiln_backoff_pause(&backoff);
    }
    return kiln_fail_late(mpi.timeout, "another process did not start its workers");
}

static kiln_status initialize(void) {
    if (load() != KILN_OK) return KILN_FAILED;
    int initialized = 0, level = 0;
    mpi.Initialized(&initialized);
    if (!initialized &&
        check(mpi.Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level), "MPI_Init") != KILN_OK)
        return KILN_FAILED;
    if (check_usable() != KILN_OK) return KILN_FAILED;
    mpi.Comm_rank(mpi.world, &mpi.rank);
    mpi.Comm_size(mpi.world, &mpi.size);
    if (mpi.rank != kiln_process_rank() || mpi.size != kiln_process_count())
        return kiln_fail(
            "the launcher says process %d of %d, but Open MPI says %d of %d; start "
            "the job with Open MPI's mpirun, or with srun --mpi=pmix, " KILN_OR_INDEPENDENT,
            kiln_process_rank(), kiln_process_count(), mpi.rank, mpi.size);
    if (duplicate_world() != KILN_OK) return KILN_FAILED;
    mpi.exit_notices = calloc((size_t)mpi.size, sizeof *mpi.exit_notices);
    if (!mpi.exit_notices) return kiln_fail_memory();
    if (initialized) return KILN_OK;
    mpi.owner = getpid();
    return atexit(finalize_at_exit) == 0 ? KILN_OK : kiln_fail_memory();
}

kiln_status kiln_mpi_start(double timeout) {
    pthread_mutex_lock(&lock);
    if (!mpi.tried) mpi.fork_depth = kiln_fork_depth();
    if (mpi.fork_depth != kiln_fork_depth()) {
        pthread_mutex_unlock(&lock);
        return kiln_fail("a forked child cannot use its parent's MPI; fit before the "
                         "fork, " KILN_OR_INDEPENDENT);
    }
    mpi.timeout = timeout;
    if (!mpi.tried && initialize() != KILN_OK) kiln_error_save(&mpi.failure);
    mpi.tried = true;
    kiln_status status = mpi.failure.kind ? kiln_error_restore(&mpi.failure) : check_usable();
    pthread_mutex_unlock(&lock);
    return status;
}

#endif
