/* Each thread's first error. */
#include "base/error.h"

#include "base/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[KILN_ERROR_BYTES];
static _Thread_local kiln_error_kind held_kind;

const char *kiln_error(void) { return message; }
kiln_error_kind kiln_last_error_kind(void) { return kiln_failed() ? held_kind : KILN_ERROR_NONE; }
const char *kiln_version(void) { return KILN_VERSION; }
bool kiln_failed(void) { return message[0] != '\0'; }
void kiln_error_clear(void) { message[0] = '\0'; }
kiln_status kiln_fail_memory(void) { return kiln_fail_as(KILN_ERROR_MEMORY, "out of host memory"); }

kiln_status kiln_fail_as(kiln_error_kind kind, const char *format, ...) {
    if (kiln_failed()) return KILN_FAILED;
    bool no_memory = errno == ENOMEM;
    KILN_PASS_FORMAT(vsnprintf, message, sizeof message);
    /* A message that quotes strerror passes on the failure of a call such as fopen or mmap. */
    held_kind = no_memory && strstr(message, strerror(ENOMEM)) ? KILN_ERROR_MEMORY : kind;
    return KILN_FAILED;
}

void kiln_error_save(kiln_saved_error *saved) {
    saved->kind = kiln_last_error_kind();
    memcpy(saved->message, message, strlen(message) + 1);
}

kiln_status kiln_error_restore(const kiln_saved_error *saved) {
    return saved->message[0] ? kiln_fail_as(saved->kind, "%s", saved->message) : KILN_OK;
}

void kiln_error_prepend(const char *format, ...) {
    if (!kiln_failed()) return;
    char held[KILN_ERROR_BYTES];
    memcpy(held, message, sizeof held);
    KILN_PASS_FORMAT(vsnprintf, message, sizeof message);
    strncat(message, held, sizeof message - 1 - strlen(message));
}

void kiln_error_append(const char *format, ...) {
    if (!kiln_failed()) return;
    size_t used = strlen(message);
    KILN_PASS_FORMAT(vsnprintf, message + used, sizeof message - used);
}
