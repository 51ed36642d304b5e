/* An array read as labels: its sorted levels, and each element's code. Elements are told apart by
 * their text, never by a double, so that long numeric ids stay distinct. */
#include "io/array.h"

#include "io/number.h"

#include <stdlib.h>
#include <string.h>

/* One distinct spelling. */
typedef struct spelling {
    kiln_cell cell;
    int64_t position; /* of its first use */
    int32_t number;   /* in the order of first use */
    char *label;
    double value;
} spelling;

/* A key of up to eight bytes is the text itself, so that most probes touch nothing else. */
typedef struct slot {
    uint64_t key;
    uint32_t length;
    int32_t taken; /* the spelling's number plus one */
} slot;

typedef struct dictionary {
    slot *slots;
    int bits; /* there are 2^bits slots, and room for half as many spellings */
    spelling *spellings;
    int32_t count;
} dictionary;

enum { FIRST_BITS = 10, LAST_BITS = 31, BLOCK = 32 };

static uint64_t key_of(kiln_cell cell) {
    uint64_t key = 0;
    if (cell.length > sizeof key) return kiln_hash_bytes(0, cell.chars, cell.length);
    for (size_t i = 0; i < cell.length; i++) key = key << 8 | (unsigned char)cell.chars[i];
    return key;
}

/* Two rounds, because the keys of numbers differ in only a few bits, at either end. */
static size_t home_of(uint64_t key, int bits) {
    const uint64_t golden = UINT64_C(0x9e3779b97f4a7c15);
    key = (key ^ key >> 32) * golden;
    return (size_t)(((key ^ key >> 32) * golden) >> (64 - bits));
}

static kiln_status grow(dictionary *known) {
    if (known->bits == LAST_BITS) return kiln_fail("a column cannot have more than 2^30 levels");
    int bits = known->bits ? known->bits + 1 : FIRST_BITS;
    size_t count = (size_t)1 << bits;
    spelling *spellings = realloc(known->spellings, count / 2 * sizeof *spellings);
    if (spellings) known->spellings = spellings;
    slot *slots = spellings ? calloc(count, sizeof *slots) : NULL;
    if (!slots) {
        kiln_fail_memory();
        return KILN_FAILED;
    }
    for (size_t i = 0; known->slots && i < count / 2; i++) {
        if (!known->slots[i].taken) continue;
        size_t at = home_of(known->slots[i].key, bits);
        while (slots[at].taken) at = (at + 1) & (count - 1);
        slots[at] = known->slots[i];
    }
    free(known->slots);
    known->slots = slots;
    known->bits = bits;
    return KILN_OK;
}

/* The dictionary has room for one more. */
static int32_t intern(dictionary *known, kiln_cell cell, uint64_t key, int64_t position) {
    uint32_t length = (uint32_t)cell.length * 2 + cell.escaped;
    size_t at = home_of(key, known->bits), mask = ((size_t)1 << known->bits) - 1;
    for (; known->slots[at].taken; at = (at + 1) & mask) {
        slot found = known->slots[at];
        if (found.key != key || found.length != length) continue;
        if (cell.length <= sizeof key) return found.taken - 1;
        kiln_cell other = known->spellings[found.taken - 1].cell;
        if (other.length == cell.length && memcmp(other.chars, cell.chars, cell.length) == 0) {
            return found.taken - 1;
        }
    }
    int32_t number = known->count++;
    known->slots[at] = (slot){.key = key, .length = length, .taken = number + 1};
    known->spellings[number] = (spelling){.cell = cell, .position = position, .number = number};
    return number;
}

/* A block's slots are fetched together, since many levels overflow the nearer caches. */
static kiln_status collect(const kiln_data_array *array, dictionary *known, int32_t *codes) {
    kiln_cursor cursor = kiln_cursor_start(array);
    for (int64_t first = 0, count = kiln_shape_count(array->shape); first < count; first += BLOCK) {
        if (known->count + BLOCK > 1 << (known->bits - 1) && grow(known) != KILN_OK) {
            return KILN_FAILED;
        }
        int length = count - first < BLOCK ? (int)(count - first) : BLOCK;
        kiln_cell cells[BLOCK];
        uint64_t keys[BLOCK];
        for (int i = 0; i < length; i++) {
            cells[i] = kiln_cursor_next(&cursor);
            keys[i] = key_of(cells[i]);
            __builtin_prefetch(&known->slots[home_of(keys[i], known->bits)]);
        }
        for (int i = 0; i < length; i++) {
            codes[first + i] = intern(known, cells[i], keys[i], first + i);
        }
    }
    return KILN_OK;
}

static kiln_status spell_labels(const kiln_data_array *array, dictionary *known, bool *numeric) {
    for (spelling *s = known->spellings; s != known->spellings + known->count; s++) {
        s->label = kiln_array_has_text(array)
                       ? kiln_cell_copy(s->cell)
                       : strdup(kiln_array_excerpt(array, s->position).chars);
        if (!s->label) return kiln_fail_memory();
        kiln_cell cell = {.chars = s->label, .length = strlen(s->label)};
        if (kiln_cell_is_missing(cell)) {
            return kiln_fail("%s: the label is missing (empty or NA); fill it in or remove the row",
                             kiln_data_locate(array, s->position).chars);
        }
        *numeric = *numeric && kiln_number_read(cell.chars, cell.length, array->mark, &s->value);
    }
    return KILN_OK;
}

static int compare_values(const spelling *a, const spelling *b) {
    if (a->value != b->value) return a->value < b->value ? -1 : 1;
    return kiln_number_compare(a->label, b->label);
}

static int by_value(const void *a, const void *b) {
    int order = compare_values(a, b);
    return order ? order : ((const spelling *)a)->number - ((const spelling *)b)->number;
}

static int by_bytes(const void *a, const void *b) {
    return strcmp(((const spelling *)a)->label, ((const spelling *)b)->label);
}

static size_t padding(const char *label) {
    size_t zeros = 0;
    while (label[zeros] == '0' && label[zeros + 1] >= '0' && label[zeros + 1] <= '9') zeros++;
    return zeros;
}

/* Gives equal values (1 and 1.0) one level, with the earlier spelling, and fills `level_of`. */
static kiln_status merge(const kiln_data_array *array, dictionary *known, bool numeric,
                         int32_t *level_of, kiln_coding *coding) {
    char **labels = (char **)calloc((size_t)known->count + 1, sizeof *labels);
    if (!labels) return kiln_fail_memory();
    coding->labels = (const char *const *)labels;
    const spelling *level = NULL;
    for (const spelling *s = known->spellings; s != known->spellings + known->count; s++) {
        if (!level || (numeric ? compare_values(level, s) : by_bytes(level, s)) != 0) {
            level = s;
            labels[coding->levels] = strdup(s->label);
            if (!labels[coding->levels++]) return kiln_fail_memory();
        } else if (padding(level->label) != padding(s->label)) {
            return kiln_fail("%s: '%s' may or may not be the same level as '%s'; spell them alike, "
                             "or put a letter before each id",
                             kiln_data_locate(array, s->position).chars,
                             kiln_string_excerpt(s->label).chars,
                             kiln_string_excerpt(level->label).chars);
        }
        level_of[s->number] = (int32_t)coding->levels - 1;
    }
    return KILN_OK;
}

static kiln_status renumber(const kiln_data_array *array, dictionary *known, int32_t *codes,
                            kiln_coding *coding) {
    bool numeric = true;
    if (spell_labels(array, known, &numeric) != KILN_OK) return KILN_FAILED;
    qsort(known->spellings, (size_t)known->count, sizeof(spelling), numeric ? by_value : by_bytes);
    int32_t *level_of = calloc((size_t)known->count + 1, sizeof *level_of);
    if (!level_of) return kiln_fail_memory();
    kiln_status status = merge(array, known, numeric, level_of, coding);
    for (int64_t i = 0, count = kiln_shape_count(array->shape); i < count; i++) {
        codes[i] = level_of[codes[i]];
    }
    free(level_of);
    return status;
}

static kiln_status encode(const kiln_data_array *array, kiln_coding *coding) {
    int32_t *codes = calloc((size_t)kiln_shape_count(array->shape) + 1, sizeof *codes);
    if (!codes) return kiln_fail_memory();
    coding->codes = (kiln_source){.values = codes, .dtype = KILN_I32};
    dictionary known = {0};
    kiln_status status = grow(&known);
    if (status == KILN_OK) status = collect(array, &known, codes);
    if (status == KILN_OK) status = renumber(array, &known, codes, coding);
    for (int32_t i = 0; i < known.count; i++) free(known.spellings[i].label);
    free(known.spellings);
    free(known.slots);
    if (status != KILN_OK) kiln_coding_free(coding);
    return status;
}

void kiln_coding_free(kiln_coding *coding) {
    for (int64_t i = 0; i < coding->levels; i++) free((void *)coding->labels[i]);
    free((void *)coding->labels);
    free((void *)coding->codes.values);
    *coding = (kiln_coding){0};
}

kiln_status kiln_data_codes(const kiln_data_array *array, kiln_coding *coding) {
    if (array->fault) return kiln_fail("%s", array->fault);
    kiln_derived *derived = array->derived;
    pthread_mutex_lock(&derived->lock);
    if (!derived->coded) derived->coded = encode(array, &derived->coding) == KILN_OK;
    bool coded = derived->coded;
    *coding = derived->coding;
    pthread_mutex_unlock(&derived->lock);
    return coded ? KILN_OK : KILN_FAILED;
}
