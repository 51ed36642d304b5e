/* Writing CSV cells, and draws in Stan's CSV format. */
#include "base/number.h"
#include "io/text/cells.h"
#include "io/write/writers.h"

#include <inttypes.h>
#include <string.h>

enum { SAMPLED_NUMBERS = 257 };

void kiln_csv_write_cell(FILE *stream, const char *text, const char *suffix) {
    /* Stan's readers take # for a comment, and a spreadsheet may split at other delimiters. */
    bool guarded = kiln_cell_needs_guard(text, strlen(text), *suffix != '\0');
    bool quoted = guarded || strpbrk(text, ",;|\t\"\r\n#") != NULL;
    if (quoted) fputc_unlocked('"', stream);
    if (guarded) fputc_unlocked('\'', stream);
    for (; *text; text++) {
        if (*text == '"') fputc_unlocked('"', stream);
        fputc_unlocked(*text, stream);
    }
    fputs_unlocked(suffix, stream);
    if (quoted) fputc_unlocked('"', stream);
}

static int64_t shared_draws(const kiln_named_array *blocks, int count) {
    int64_t draws = count > 0 ? blocks[0].draws : 0;
    for (int i = 1; i < count; i++) draws = blocks[i].draws < draws ? blocks[i].draws : draws;
    return draws;
}

static void write_name(FILE *stream, const kiln_named_array *block, int64_t column) {
    char suffix[24 * KILN_MAX_RANK] = "";
    for (int axis = 0, length = 0; axis < block->shape.rank; axis++) {
        length += snprintf(suffix + length, sizeof suffix - (size_t)length, ".%" PRId64,
                           column % block->shape.sizes[axis] + 1);
        column /= block->shape.sizes[axis];
    }
    kiln_csv_write_cell(stream, block->name, suffix);
}

static int64_t row_major(const kiln_shape *shape, int64_t column) {
    int64_t position = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        position = position * shape->sizes[axis] + column % shape->sizes[axis];
        column /= shape->sizes[axis];
    }
    return position;
}

void kiln_stan_csv_write_row(FILE *stream, const kiln_named_array *blocks, int count, int64_t row) {
    bool first = true;
    for (const kiln_named_array *block = blocks; block < blocks + count; block++) {
        int64_t width = kiln_shape_count(block->shape);
        for (int64_t column = 0; column < width; column++, first = false) {
            if (!first) fputc_unlocked(',', stream);
            if (row < 0) {
                write_name(stream, block, column);
            } else {
                double value = block->values[row * width + row_major(&block->shape, column)];
                fputs_unlocked(kiln_number_exact(value).chars, stream);
            }
        }
    }
    fputc_unlocked('\n', stream);
}

void kiln_stan_csv_write(FILE *stream, const kiln_named_array *blocks, int count) {
    int64_t draws = shared_draws(blocks, count);
    for (int64_t row = -1; row < draws && !ferror(stream); row++) {
        kiln_stan_csv_write_row(stream, blocks, count, row);
    }
}

double kiln_stan_csv_bytes(const kiln_named_array *blocks, int count) {
    double bytes = 0;
    int64_t draws = shared_draws(blocks, count);
    for (const kiln_named_array *block = blocks; block < blocks + count; block++) {
        int64_t numbers = draws * kiln_shape_count(block->shape);
        for (int64_t i = 0; numbers > 0 && i < SAMPLED_NUMBERS; i++) {
            kiln_number_text text = kiln_number_exact(block->values[i * numbers / SAMPLED_NUMBERS]);
            bytes += (double)(strlen(text.chars) + 1) * (double)numbers / SAMPLED_NUMBERS;
        }
    }
    return bytes;
}
