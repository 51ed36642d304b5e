/* Reading one setting, such as tf32 or rows=100, of a case whose settings follow colons. */
#ifndef KILN_BENCH_SETTINGS_H
#define KILN_BENCH_SETTINGS_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* Whether `text`, up to its first = or :, is `name`. */
static inline bool bench_setting_is(const char *text, const char *name) {
    return strcspn(text, "=:") == strlen(name) && strncmp(text, name, strlen(name)) == 0;
}

/* The number after its =, if that is positive and an int can hold it; otherwise 0. */
static inline double bench_setting_number(const char *setting) {
    const char *value = setting + strcspn(setting, "=:");
    if (*value != '=') return 0;
    char *end = NULL;
    double number = strtod(value + 1, &end);
    return (!*end || *end == ':') && number > 0 && number <= 2e9 ? number : 0;
}

#endif
