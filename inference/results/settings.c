/* Spelling options, and reading them back. */
#include "inference/results/settings.h"

#include "base/number.h"
#include "tensor/graph.h"

#include <math.h>
#include <string.h>

typedef enum kind { TEXT, REAL, STEPS, INT } kind;

#define SETTING(field, of)                                                                         \
    { #field, offsetof(kiln_svi_options, field), of }

static const struct {
    const char *name;
    size_t offset;
    kind kind;
} settings[] = {
    SETTING(particles, INT),       SETTING(rank, INT),          SETTING(rate, REAL),
    SETTING(rates, TEXT),          SETTING(momentum, REAL),     SETTING(square_decay, REAL),
    SETTING(weight_decay, REAL),   SETTING(clip, REAL),         SETTING(schedule, TEXT),
    SETTING(warmup_steps, STEPS),  SETTING(decay_steps, STEPS), SETTING(final_rate, REAL),
    SETTING(sparse_updates, STEPS)};

const char *kiln_setting_name(int index) {
    return (size_t)index < sizeof settings / sizeof *settings ? settings[index].name : NULL;
}

static double number_at(const void *field, kind of) {
    if (of == REAL) return *(const double *)field;
    return of == STEPS ? (double)*(const int64_t *)field : *(const int *)field;
}

void kiln_setting_spell(int index, const kiln_svi_options *options, kiln_text *text) {
    const void *field = (const char *)options + settings[index].offset;
    kind of = settings[index].kind;
    if (of == TEXT && *(const char *const *)field)
        kiln_text_add(text, "%s", *(const char *const *)field);
    if (of != TEXT && number_at(field, of) != 0)
        kiln_text_add(text, "%s", kiln_number_exact(number_at(field, of)).chars);
}

bool kiln_setting_adopt(int index, kiln_svi_options *options, const char *text) {
    void *field = (char *)options + settings[index].offset;
    kind of = settings[index].kind;
    if (of == TEXT) {
        if (!*(const char **)field) *(const char **)field = text;
        return true;
    }
    double number = 0;
    if (!kiln_number_read(text, strlen(text), '.', &number) ||
        (of != REAL && !(fabs(number) < (of == INT ? 0x1p31 : 0x1p63))))
        return false;
    if (number_at(field, of) != 0) return true;
    if (of == REAL) *(double *)field = number;
    if (of == STEPS) *(int64_t *)field = (int64_t)number;
    if (of == INT) *(int *)field = (int)number;
    return true;
}

uint64_t kiln_settings_hash(const kiln_svi_options *options) {
    KILN_SCOPED_TEXT text = {0};
    for (int i = 0; kiln_setting_name(i); i++) {
        kiln_setting_spell(i, options, &text);
        kiln_text_add(&text, "\n");
    }
    return kiln_hash_string(0, kiln_text_string(&text));
}
