/* Version, status codes, element types and errors: what every other header needs. */
#ifndef KILN_BASE_H
#define KILN_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KILN_VERSION "0.1.0"

#ifdef __cplusplus
#define KILN_API extern "C" __attribute__((visibility("default")))
#else
#define KILN_API extern __attribute__((visibility("default")))
#endif

/* The most axes that a tensor or a data array can have. */
#define KILN_MAX_RANK 8

/* Zero in a keyword argument means its default; this value asks for zero itself. */
#define KILN_ZERO (-1)

typedef enum kiln_status {
    KILN_OK = 0,
    KILN_FAILED = 1,       /* kiln_error() has the cause */
    KILN_CANCELLED = 2,    /* a progress callback asked to stop */
    KILN_NOT_CONVERGED = 3 /* there is a result, but the stopping rule was not met */
} kiln_status;

/* The element type of an array in the caller's memory. */
typedef enum kiln_dtype {
    KILN_F64 = 1,
    KILN_F32,
    KILN_I64,
    KILN_I32,
    /* These stay as narrow on the device. */
    KILN_U8, /* a C bool too */
    KILN_I8,
    KILN_U16,
    KILN_I16,
    KILN_F16,
    KILN_BF16
} kiln_dtype;

/* The first error of this thread's latest failed call, or "". Valid until its next Kiln call. */
KILN_API const char *kiln_error(void);

typedef enum kiln_error_kind {
    KILN_ERROR_NONE = 0,
    KILN_ERROR_OTHER = 1,  /* a bad model, data, option or file, and whatever is not listed below */
    KILN_ERROR_MEMORY = 2, /* the host or a GPU has too little */
    KILN_ERROR_WORKER = 3  /* a thread or process could not start, exited or stopped answering */
} kiln_error_kind;

/* The kind of that error. One worker's error keeps its kind in all threads and processes. */
KILN_API kiln_error_kind kiln_last_error_kind(void);

/* Under mpirun every process calls this, and it returns once all have: with KILN_FAILED and one
 * error if any of them failed. A process on its own gets its status back. */
KILN_API kiln_status kiln_share_status(kiln_status status);

/* Checks the spelling alone: auto, cpu, reference, cuda, or cuda:0,2. NULL and "" mean auto. */
KILN_API kiln_status kiln_device_check(const char *device);

/* The version of the library that is running; KILN_VERSION is that of the headers. */
KILN_API const char *kiln_version(void);

#define KILN_JOIN_(a, b) a##b
#define KILN_JOIN(a, b) KILN_JOIN_(a, b)

#endif
