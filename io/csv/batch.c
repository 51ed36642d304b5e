/* Storing a batch's cells in their columns, on one thread or several. */
#include "io/csv/batch.h"

#include "base/cores.h"
#include "io/text/fast_number_simd.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

/* One thread reads and splits, which is about a fifth of the work, so more would gain little. */
enum { MOST_THREADS = 8 };
enum { MEMO_BITS = 4, MEMO_BYTES = 7 };

/* ---- One column ---- */

static const uint32_t *start_of(const kiln_csv_batch *batch, int64_t row, int64_t column) {
    return batch->starts + row * (batch->file->column_count + 1) + column;
}

/* A short cell that is no plain number, such as NA or TRUE, and what the column made of it. */
typedef struct memo {
    uint64_t key; /* its bytes and its length; never 0 */
    double value;
    uint8_t note[MEMO_BYTES], note_length;
} memo;

/* Where the cell's memo is or would be; NULL if the cell is too long. */
static inline memo *memo_for(memo *memos, const char *chars, size_t length, uint64_t *key) {
    if (length >= sizeof *key) return NULL;
    memcpy(key, chars, sizeof *key);
    *key = (*key & ((UINT64_C(1) << 8 * length) - 1)) << 8 | (length + 1);
    return &memos[*key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - MEMO_BITS)];
}

/* Takes cells for as long as they are plain numbers or have a memo, which is
 * where the time goes. The column has room for them all. Returns the row of the first other. */
static int64_t store_usual_cells(const kiln_csv_batch *batch, int64_t row, int64_t position,
                                 memo *memos) {
    kiln_column *column = &batch->file->columns[position];
    const char *chars = batch->chars, mark = column->mark;
    const bool clear = kiln_column_mark_is_clear(column);
    const uint32_t *start = start_of(batch, row, position);
    const int64_t stride = batch->file->column_count + 1;
    double *value = column->values + column->count, *end = value + (batch->rows - row);
    uint8_t *note = column->notes + column->noted;
    for (; value < end && start[1] > KILN_PLAIN_LOOKBACK + 1; start += stride) {
        const char *first = chars + start[0], *after = chars + start[1] - 1;
        kiln_plain plain;
        const char *inner = first, *inner_end = after;
        if (*first == '"' && after[-1] == '"') inner++, inner_end--;
        if (kiln_plain_read(inner, inner_end, mark, &plain) &&
            (clear || !kiln_plain_clears_mark(&plain))) {
            *value++ = plain.value;
            note = kiln_plain_note(&plain, note);
            continue;
        }
        uint64_t key = 0;
        const memo *known = memo_for(memos, first, (size_t)(after - first), &key);
        if (!known || known->key != key) break;
        *value++ = known->value;
        memcpy(note, known->note, MEMO_BYTES);
        note += known->note_length;
    }
    column->count = value - column->values;
    column->noted = (size_t)(note - column->notes);
    return batch->rows - (end - value);
}

/* Whether a cell may begin or end with it, and still be just its text. The two bytes are those of a
 * no-break space. */
static bool needs_no_scan(char c) { return (uint8_t)c > '\'' && c != '\xc2' && c != '\xa0'; }

/* It fills the cell in place: a copy of one that was just written stalls the processor. */
static inline void find_cell(const kiln_csv_batch *batch, int64_t row, int64_t column,
                             kiln_cell *cell) {
    const uint32_t *start = start_of(batch, row, column);
    const char *first = batch->chars + start[0], *last = batch->chars + start[1] - 2;
    if (*first == '"' && last > first + 1 && memchr(first + 1, '"', (size_t)(last - first)) == last)
        first++, last--;
    if (last < first || (needs_no_scan(*first) && needs_no_scan(*last))) {
        *cell = (kiln_cell){.chars = first, .length = (size_t)(last + 1 - first)};
        return;
    }
    kiln_scanner scanner = {batch->chars + start[0], batch->delimiter, .lenient = true};
    kiln_scan_cell(&scanner, cell);
}

/* Only rare cells need to know, and setting it for all slows a column of labels by a third. */
static kiln_cell with_quoted(const kiln_csv_batch *batch, kiln_cell cell) {
    cell.quoted |= cell.chars > batch->chars && cell.chars[-1] == '"';
    return cell;
}

kiln_cell kiln_csv_batch_cell(const kiln_csv_batch *batch, int64_t row, int64_t column) {
    kiln_cell cell;
    find_cell(batch, row, column, &cell);
    return with_quoted(batch, cell);
}

/* A plain number among spaces needs no copy. */
static kiln_status add(kiln_column *column, kiln_cell cell) {
    kiln_plain plain;
    const char *end = column->is_text ? NULL : kiln_plain_scan(cell.chars, column->mark, &plain);
    if (end && end == cell.chars + cell.length &&
        (kiln_column_mark_is_clear(column) || !kiln_plain_clears_mark(&plain)))
        return kiln_column_add_plain(column, &plain);
    return kiln_column_add(column, cell);
}

static kiln_status store_cell(const kiln_csv_batch *batch, int64_t row, int64_t position) {
    kiln_data_file *file = batch->file;
    kiln_data_array *array = batch->arrays[position];
    kiln_cell cell = kiln_csv_batch_cell(batch, row, position);
    if (cell.broken && !array->fault &&
        kiln_array_set_fault(array,
                             "%s line %" PRId64
                             ", column '%s': text follows the closing quote" KILN_QUOTE_ADVICE,
                             file->path, kiln_file_line(file, file->rows - batch->rows + row),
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

/* Whatever else adding a cell does, it does only the first time. */
static kiln_status store_and_remember(const kiln_csv_batch *batch, int64_t row, int64_t position,
                                      memo *memos) {
    const kiln_column *column = &batch->file->columns[position];
    size_t noted = column->noted;
    if (store_cell(batch, row, position) != KILN_OK) return KILN_FAILED;
    const uint32_t *start = start_of(batch, row, position);
    uint64_t key = 0;
    memo *known = memo_for(memos, batch->chars + start[0], start[1] - start[0] - 1, &key);
    if (!known || column->is_text || column->noted - noted > MEMO_BYTES) return KILN_OK;
    *known = (memo){key, column->values[column->count - 1],
                    .note_length = (uint8_t)(column->noted - noted)};
    memcpy(known->note, column->notes + noted, known->note_length);
    return KILN_OK;
}

/* Until the column has a word for a missing value, only its new entries can be one. */
static void heed_words(const kiln_csv_batch *batch, kiln_column *column, const kiln_cell *cells,
                       int count, int32_t known) {
    if (column->first_bare_word || (column->words.count == known && !column->has_missing_word))
        return;
    for (int i = 0; i < count; i++)
        if (cells[i].length < sizeof "NULL" &&
            (column->has_missing_word || column->entries[column->count + i] >= known))
            kiln_column_heed_word(column, with_quoted(batch, cells[i]), column->count + i);
}

static kiln_status store_text(const kiln_csv_batch *batch, int64_t row, int64_t position) {
    kiln_column *column = &batch->file->columns[position];
    if (kiln_column_review_words(column) != KILN_OK ||
        kiln_column_reserve(column, batch->rows - row, 0) != KILN_OK)
        return KILN_FAILED;
    while (row < batch->rows) {
        kiln_cell cells[KILN_DICTIONARY_BATCH];
        int count = 0;
        for (; count < KILN_DICTIONARY_BATCH && row < batch->rows; count++, row++) {
            find_cell(batch, row, position, &cells[count]);
            if (cells[count].escaped || cells[count].broken) break;
        }
        int32_t known = column->words.count;
        if (kiln_dictionary_add(&column->words, cells, count, column->entries + column->count) !=
            KILN_OK)
            return KILN_FAILED;
        heed_words(batch, column, cells, count, known);
        column->count += count;
        if (count < KILN_DICTIONARY_BATCH && row < batch->rows &&
            store_cell(batch, row++, position) != KILN_OK)
            return KILN_FAILED;
    }
    return KILN_OK;
}

static kiln_status store_column(const kiln_csv_batch *batch, int64_t position) {
    kiln_column *column = &batch->file->columns[position];
    memo memos[1 << MEMO_BITS] = {0};
    for (int64_t row = 0; row < batch->rows; row++) {
        if (column->is_text) return store_text(batch, row, position);
        int64_t left = batch->rows - row;
        if (kiln_column_reserve(column, left, (size_t)left * MEMO_BYTES) != KILN_OK)
            return KILN_FAILED;
        row = store_usual_cells(batch, row, position, memos);
        if (row < batch->rows && store_and_remember(batch, row, position, memos) != KILN_OK)
            return KILN_FAILED;
    }
    return KILN_OK;
}

/* ---- All columns ---- */

typedef struct storing {
    const kiln_csv_batch *batch;
    _Atomic int64_t next_column;
    atomic_bool failed;
    kiln_saved_error error; /* the first */
} storing;

static void store_share(void *context, int index) {
    (void)index;
    storing *s = context;
    int64_t count = s->batch->file->column_count, stretch = count / (8 * MOST_THREADS) + 1;
    for (int64_t first; (first = atomic_fetch_add(&s->next_column, stretch)) < count;) {
        for (int64_t i = first; i < first + stretch && i < count; i++) {
            if (store_column(s->batch, i) == KILN_OK) continue;
            if (!atomic_exchange(&s->failed, true)) kiln_error_save(&s->error);
            return;
        }
    }
}

kiln_status kiln_csv_batch_store(kiln_csv_batch *batch) {
    storing s = {.batch = batch};
    if (batch->threads)
        kiln_thread_pool_run(batch->threads, store_share, &s);
    else
        store_share(&s, 0);
    batch->rows = 0;
    return kiln_error_restore(&s.error);
}

void kiln_csv_batch_use_threads(kiln_csv_batch *batch) {
    int count = kiln_usable_cores();
    if (count > MOST_THREADS) count = MOST_THREADS;
    if (count > batch->file->column_count) count = (int)batch->file->column_count;
    if (count > 1 && !(batch->threads = kiln_thread_pool_create(count))) kiln_error_clear();
}

void kiln_csv_batch_free(kiln_csv_batch *batch) {
    kiln_thread_pool_destroy(batch->threads);
    free(batch->starts);
}
