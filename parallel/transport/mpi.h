/* Messages between processes: the little of Open MPI that Kiln uses, loaded on demand. Any thread
 * may call these, and after the start none of them blocks. */
#ifndef KILN_PARALLEL_TRANSPORT_MPI_H
#define KILN_PARALLEL_TRANSPORT_MPI_H

#include <kiln/base.h>

#define KILN_OR_INDEPENDENT "or set KILN_INDEPENDENT=1 to make each process a run of its own"

/* Loads MPI, and initialises it unless the program has. Fails on a thread that may not use it. */
kiln_status kiln_mpi_start(double timeout);

enum { KILN_CHANNEL_TAGS = 3, KILN_ANY_PROCESS = -1 };

/* The first of KILN_CHANNEL_TAGS tags; the n-th call gives the same ones in every process. */
int kiln_mpi_open_channel(void);

/* NULL when nothing is under way. The buffer is in use until then. */
typedef struct kiln_transfer_state *kiln_transfer;

kiln_status kiln_message_send(const void *data, size_t bytes, int to, int tag,
                              kiln_transfer *transfer);
kiln_status kiln_message_receive(void *data, size_t capacity, int from, int tag,
                                 kiln_transfer *transfer);

/* Makes progress, and sets *transfer to NULL if it is complete. */
kiln_status kiln_message_test(kiln_transfer *transfer);

/* The sender of a message that is waiting with this tag, or KILN_ANY_PROCESS. */
int kiln_message_sender(int tag);

/* If that process is exiting, the start of the last error it held ("" for none); else NULL. */
const char *kiln_mpi_exit_notice(int process);

/* A process is lost: at exit, do not wait long for the others. */
void kiln_mpi_abandon(void);

#endif
