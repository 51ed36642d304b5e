/* A hash table of pointers, in an arena. It stores no keys: items under one hash are chained, and
 * the caller compares them. */
#ifndef KILN_BASE_TABLE_H
#define KILN_BASE_TABLE_H

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct kiln_table {
    struct kiln_table_slot *slots;
    size_t count, capacity;
} kiln_table;

typedef bool kiln_table_match(const void *item, const void *wanted);

void *kiln_table_find(const kiln_table *table, uint64_t hash, kiln_table_match *match,
                      const void *wanted);
bool kiln_table_add(kiln_table *table, kiln_arena *arena, uint64_t hash, void *item);

uint64_t kiln_hash_word(uint64_t hash, uint64_t word);
uint64_t kiln_hash_bytes(uint64_t hash, const void *bytes, size_t count);
uint64_t kiln_hash_string(uint64_t hash, const char *string);

#endif
