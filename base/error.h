/* Each thread's first error. */
#ifndef KILN_BASE_ERROR_H
#define KILN_BASE_ERROR_H

#include <kiln/base.h>

enum { KILN_ERROR_BYTES = 4096 };

/* Records the message unless this thread already holds one, and returns KILN_FAILED. A message
 * starts in lower case, has no final full stop, and names the cause and the fix. */
kiln_status kiln_fail_as(kiln_error_kind kind, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
#define kiln_fail(...) kiln_fail_as(KILN_ERROR_OTHER, __VA_ARGS__)
kiln_status kiln_fail_memory(void);
bool kiln_failed(void);
static inline kiln_status kiln_status_now(void) { return kiln_failed() ? KILN_FAILED : KILN_OK; }

/* Public calls that compile, run, read or write start with this. Graph building never calls it. */
void kiln_error_clear(void);

/* An error as a value, to keep for later or to hand to another thread or process. */
typedef struct kiln_saved_error {
    kiln_error_kind kind;
    char message[KILN_ERROR_BYTES];
} kiln_saved_error;

void kiln_error_save(kiln_saved_error *saved);
/* kiln_fail with that error; KILN_OK if there was none. */
kiln_status kiln_error_restore(const kiln_saved_error *saved);

/* Add context around the error that is held, if there is one. */
void kiln_error_prepend(const char *format, ...) __attribute__((format(printf, 1, 2)));
void kiln_error_append(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
