/* A hash table of byte strings, with open addressing. */
#include "io/text/dictionary.h"

#include "base/arena.h"
#include "base/error.h"
#include "base/table.h"

#include <stdlib.h>
#include <string.h>

/* A key of up to eight bytes is the text itself, so that most probes touch nothing else. */
typedef struct kiln_dictionary_slot {
    uint64_t key;
    uint32_t length;
    int32_t taken; /* the entry's number plus one */
} slot;

enum { FIRST_BITS = 2, LAST_BITS = 31 };

static uint64_t load(const char *chars, size_t bytes) {
    uint64_t word = 0;
    memcpy(&word, chars, bytes);
    return word;
}

/* Loads overlap, so that none has a variable length. */
static uint64_t key_of(kiln_cell cell) {
    const char *chars = cell.chars;
    size_t length = cell.length;
    if (length == 0) return 0;
    if (length < 4)
        return load(chars, 1) | load(chars + length / 2, 1) << 8 |
               load(chars + length - 1, 1) << 16;
    if (length <= 8) return load(chars, 4) | load(chars + length - 4, 4) << 32;
    uint64_t key = 0;
    for (size_t at = 0; at + 8 < length; at += 8) key = kiln_hash_word(key, load(chars + at, 8));
    return kiln_hash_word(key, load(chars + length - 8, 8));
}

/* Two rounds, because the keys of numbers differ in only a few bits, at either end. */
static size_t home_of(uint64_t key, int bits) {
    const uint64_t golden = UINT64_C(0x9e3779b97f4a7c15);
    key = (key ^ key >> 32) * golden;
    return (size_t)(((key ^ key >> 32) * golden) >> (64 - bits));
}

static kiln_status grow_slots(kiln_dictionary *known, int bits) {
    size_t count = (size_t)1 << bits;
    slot *slots = calloc(count, sizeof *slots);
    if (!slots) return kiln_fail_memory(), KILN_FAILED;
    for (size_t i = 0; known->slots && i < count / 2; i++) {
        if (!known->slots[i].taken) continue;
        size_t at = home_of(known->slots[i].key, bits);
        while (slots[at].taken) at = (at + 1) & (count - 1);
        slots[at] = known->slots[i];
    }
    free(known->slots);
    known->slots = slots;
    return KILN_OK;
}

static kiln_status grow(kiln_dictionary *known) {
    if (known->bits == LAST_BITS) return kiln_fail("a column cannot have more than 2^30 levels");
    int bits = known->bits ? known->bits + 1 : FIRST_BITS;
    size_t *starts = realloc(known->starts, (((size_t)1 << bits) / 2 + 1) * sizeof *starts);
    if (!starts) return kiln_fail_memory(), KILN_FAILED;
    known->starts = starts;
    starts[0] = 0;
    if (!known->has_repeats && grow_slots(known, bits) != KILN_OK) return KILN_FAILED;
    known->bits = bits;
    return KILN_OK;
}

static kiln_status reserve_chars(kiln_dictionary *known, size_t capacity) {
    char *chars = realloc(known->chars, capacity);
    if (!chars) return kiln_fail_memory();
    known->chars = chars;
    known->char_capacity = capacity;
    return KILN_OK;
}

static inline kiln_status keep_text(kiln_dictionary *known, kiln_cell cell) {
    size_t start = known->starts[known->count], end = start + cell.length;
    if (end >= known->char_capacity && reserve_chars(known, 2 * end + 16) != KILN_OK)
        return KILN_FAILED;
    memcpy(known->chars + start, cell.chars, cell.length);
    known->starts[++known->count] = end;
    return KILN_OK;
}

/* For texts of more than eight bytes. Most labels need only the two loads, and no call. */
static bool same_bytes(const char *a, const char *b, size_t length) {
    if (length > 16) return memcmp(a, b, length) == 0;
    return load(a, 8) == load(b, 8) && load(a + length - 8, 8) == load(b + length - 8, 8);
}

/* There is a slot to spare. Returns -1 on failure. */
static int32_t number_of(kiln_dictionary *known, kiln_cell cell, uint64_t key) {
    size_t at = home_of(key, known->bits), mask = ((size_t)1 << known->bits) - 1;
    for (; known->slots[at].taken; at = (at + 1) & mask) {
        slot found = known->slots[at];
        if (found.key != key || found.length != (uint32_t)cell.length) continue;
        if (cell.length <= sizeof key) return found.taken - 1;
        kiln_cell other = kiln_dictionary_entry(known, found.taken - 1);
        if (other.length == cell.length && same_bytes(other.chars, cell.chars, cell.length))
            return found.taken - 1;
    }
    if (keep_text(known, cell) != KILN_OK) return -1;
    known->slots[at] = (slot){.key = key, .length = (uint32_t)cell.length, .taken = known->count};
    return known->count - 1;
}

static kiln_status append(kiln_dictionary *known, const kiln_cell *cells, int count,
                          int32_t *numbers) {
    for (int i = 0; i < count; i++) {
        numbers[i] = known->count;
        if (keep_text(known, cells[i]) != KILN_OK) return KILN_FAILED;
    }
    return KILN_OK;
}

kiln_status kiln_dictionary_add(kiln_dictionary *known, const kiln_cell *cells, int count,
                                int32_t *numbers) {
    while (!known->bits || known->count + count > INT64_C(1) << (known->bits - 1))
        if (grow(known) != KILN_OK) return KILN_FAILED;
    if (known->has_repeats) return append(known, cells, count, numbers);
    uint64_t keys[KILN_DICTIONARY_BATCH];
    for (int i = 0; i < count; i++) {
        keys[i] = key_of(cells[i]);
        __builtin_prefetch(&known->slots[home_of(keys[i], known->bits)]);
    }
    for (int i = 0; i < count; i++)
        if ((numbers[i] = number_of(known, cells[i], keys[i])) < 0) return KILN_FAILED;
    return KILN_OK;
}

kiln_cell kiln_dictionary_entry(const kiln_dictionary *known, int32_t number) {
    return (kiln_cell){.chars = known->chars + known->starts[number],
                       .length = known->starts[number + 1] - known->starts[number]};
}

kiln_status kiln_dictionary_stop_searching(kiln_dictionary *known, int64_t expected) {
    free(known->slots);
    known->slots = NULL;
    known->has_repeats = true;
    size_t bytes = known->starts[known->count] / (size_t)known->count * (size_t)expected;
    if (bytes <= known->char_capacity) return KILN_OK;
    if (reserve_chars(known, bytes) != KILN_OK) return KILN_FAILED;
    kiln_prefer_huge_pages(known->chars, bytes);
    return KILN_OK;
}

void kiln_dictionary_free(kiln_dictionary *known) {
    free(known->slots);
    free(known->chars);
    free(known->starts);
    *known = (kiln_dictionary){0};
}
