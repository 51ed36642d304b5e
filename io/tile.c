/* Storing a tile's cells in their columns, on one thread or several. */
#include "io/tile.h"

#include "io/plain_vector.h"
#include "parallel/machine.h"
#include "parallel/threads.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* One thread reads and splits, which is about a fifth of the work, so more would gain little. */
enum { MOST_THREADS = 8 };

/* ---- One column ---- */

static const uint32_t *start_of(const kiln_tile *tile, int64_t row, int64_t column) {
    return tile->starts + row * (tile->file->column_count + 1) + column;
}

/* Takes cells for as long as they are plain numbers without exponents, which is where the time
 * goes. The column has room for them all. Returns the row of the first that is not. */
static int64_t store_plain_cells(const kiln_tile *tile, int64_t row, int64_t position) {
    kiln_column *column = &tile->file->columns[position];
    const char *chars = tile->chars, mark = column->mark;
    const uint32_t *start = start_of(tile, row, position);
    const int64_t stride = tile->file->column_count + 1;
    double *value = column->values + column->count, *end = value + (tile->rows - row);
    uint8_t *note = column->notes + column->noted;
    for (; value < end; start += stride) {
        kiln_plain plain;
        const char *first = chars + start[0], *after = chars + start[1] - 1;
        if (start[1] <= KILN_PLAIN_LOOKBACK || !kiln_plain_read(first, after, mark, &plain)) break;
        *value++ = plain.value;
        note = kiln_plain_note(&plain, note);
    }
    column->count = value - column->values;
    column->noted = (size_t)(note - column->notes);
    return tile->rows - (end - value);
}

static kiln_cell scan(const char *start, char delimiter) {
    kiln_scanner scanner = {.at = start, .delimiter = delimiter, .lenient = true};
    kiln_cell cell;
    kiln_scan_cell(&scanner, &cell);
    return cell;
}

static bool needs_no_scan(char c) { return c > '"' && c < 0x7f; }

static inline kiln_cell cell_at(const kiln_tile *tile, int64_t row, int64_t column) {
    const uint32_t *start = start_of(tile, row, column);
    kiln_cell cell = {.chars = tile->chars + start[0], .length = start[1] - start[0] - 1};
    bool bare = cell.length == 0 ||
                (needs_no_scan(cell.chars[0]) && needs_no_scan(cell.chars[cell.length - 1]));
    return bare ? cell : scan(cell.chars, tile->delimiter);
}

/* The other plain numbers, and those in quotes or among spaces, need no copy. */
static kiln_status add(kiln_column *column, kiln_cell cell) {
    kiln_plain plain;
    const char *end = column->is_text ? NULL : kiln_plain_scan(cell.chars, column->mark, &plain);
    if (end && end == cell.chars + cell.length) return kiln_column_add_plain(column, &plain);
    return kiln_column_add(column, cell);
}

static kiln_status store_cell(const kiln_tile *tile, int64_t row, int64_t position) {
    kiln_data_file *file = tile->file;
    kiln_data_array *array = tile->arrays[position];
    kiln_cell cell = cell_at(tile, row, position);
    if (cell.broken && !array->fault &&
        kiln_array_set_fault(array,
                             "%s line %" PRId64
                             ", column '%s': text follows the closing quote" KILN_QUOTE_ADVICE,
                             file->path, kiln_file_line(file, file->rows - tile->rows + row),
                             kiln_string_excerpt(array->name).chars) != KILN_OK)
        return KILN_FAILED;
    if (!cell.escaped) return add(&file->columns[position], cell);
    char *copy = kiln_cell_copy(cell);
    if (!copy) return kiln_fail_memory();
    kiln_status status = kiln_column_add(&file->columns[position],
                                         (kiln_cell){.chars = copy, .length = strlen(copy)});
    free(copy);
    return status;
}

static kiln_status store_text(const kiln_tile *tile, int64_t row, int64_t position) {
    kiln_column *column = &tile->file->columns[position];
    if (kiln_column_reserve(column, tile->rows - row, 0) != KILN_OK) return KILN_FAILED;
    while (row < tile->rows) {
        kiln_cell cells[KILN_DICTIONARY_BATCH];
        int count = 0;
        for (; count < KILN_DICTIONARY_BATCH && row < tile->rows; count++, row++) {
            cells[count] = cell_at(tile, row, position);
            if (cells[count].escaped || cells[count].broken) break;
        }
        if (kiln_dictionary_add(&column->words, cells, count, column->entries + column->count) !=
            KILN_OK)
            return KILN_FAILED;
        column->count += count;
        if (count < KILN_DICTIONARY_BATCH && row < tile->rows &&
            store_cell(tile, row++, position) != KILN_OK)
            return KILN_FAILED;
    }
    return KILN_OK;
}

static kiln_status store_column(const kiln_tile *tile, int64_t position) {
    kiln_column *column = &tile->file->columns[position];
    for (int64_t row = 0; row < tile->rows; row++) {
        if (column->is_text) return store_text(tile, row, position);
        int64_t left = tile->rows - row;
        if (kiln_column_reserve(column, left, (size_t)left * KILN_NOTE_BYTES) != KILN_OK)
            return KILN_FAILED;
        row = store_plain_cells(tile, row, position);
        if (row < tile->rows && store_cell(tile, row, position) != KILN_OK) return KILN_FAILED;
    }
    return KILN_OK;
}

/* ---- All columns ---- */

typedef struct kiln_tile_crew {
    kiln_alarm alarm;
    kiln_threads *threads;
    _Atomic int64_t next_column;
    atomic_bool failed;
    char error[KILN_ERROR_BYTES];
} crew;

static void store_share(void *context, int index) {
    (void)index;
    const kiln_tile *tile = context;
    crew *c = tile->crew;
    int64_t count = tile->file->column_count, stretch = count / (8 * MOST_THREADS) + 1;
    for (int64_t first; (first = atomic_fetch_add(&c->next_column, stretch)) < count;) {
        for (int64_t i = first; i < first + stretch && i < count; i++) {
            if (store_column(tile, i) == KILN_OK) continue;
            if (!atomic_exchange(&c->failed, true))
                snprintf(c->error, sizeof c->error, "%s", kiln_error());
            return;
        }
    }
}

kiln_status kiln_tile_store(kiln_tile *tile) {
    kiln_status status = KILN_OK;
    if (tile->crew) {
        tile->crew->next_column = 0;
        kiln_threads_run(tile->crew->threads, store_share, tile, false);
        if (tile->crew->failed) status = kiln_fail("%s", tile->crew->error);
    } else {
        for (int64_t i = 0; i < tile->file->column_count && status == KILN_OK; i++)
            status = store_column(tile, i);
    }
    tile->rows = 0;
    return status;
}

static void dismiss(kiln_tile *tile) {
    if (!tile->crew) return;
    kiln_threads_destroy(tile->crew->threads);
    kiln_alarm_free(&tile->crew->alarm);
    free(tile->crew);
    tile->crew = NULL;
}

void kiln_tile_use_threads(kiln_tile *tile) {
    int count = kiln_usable_cores();
    if (count > MOST_THREADS) count = MOST_THREADS;
    if (count > tile->file->column_count) count = (int)tile->file->column_count;
    if (count < 2 || !(tile->crew = calloc(1, sizeof *tile->crew))) return;
    kiln_alarm_init(&tile->crew->alarm, 0);
    if ((tile->crew->threads = kiln_threads_create(count, &tile->crew->alarm))) return;
    dismiss(tile);
    kiln_error_clear();
}

void kiln_tile_free(kiln_tile *tile) {
    dismiss(tile);
    free(tile->starts);
}
