/* Hashes, and an open-addressed table keyed by them. */
#include "base/table.h"

#include <string.h>

struct kiln_table_slot {
    uint64_t hash;
    void *item;
};

/* The SplitMix64 finaliser. Draws are addressed by these hashes, so they must never change. */
uint64_t kiln_hash_word(uint64_t hash, uint64_t word) {
    uint64_t x = (hash << 23 | hash >> 41) + word + 0x9e3779b97f4a7c15U;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
    x = (x ^ x >> 27) * 0x94d049bb133111ebU;
    return x ^ x >> 31;
}

uint64_t kiln_hash_bytes(uint64_t hash, const void *bytes, size_t count) {
    for (size_t at = 0; at < count; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at,
               count - at < sizeof word ? count - at : sizeof word);
        hash = kiln_hash_word(hash, word);
    }
    return kiln_hash_word(hash, count);
}

uint64_t kiln_hash_string(uint64_t hash, const char *string) {
    return kiln_hash_bytes(hash, string, strlen(string));
}

void *kiln_table_find(const kiln_table *table, uint64_t hash, kiln_table_match *match,
                      const void *wanted) {
    if (!table->capacity) return NULL;
    for (size_t at = hash;; at++) {
        const struct kiln_table_slot *slot = &table->slots[at & (table->capacity - 1)];
        if (!slot->item) return NULL;
        if (slot->hash == hash && match(slot->item, wanted)) return slot->item;
    }
}

static void place(kiln_table *table, struct kiln_table_slot slot) {
    size_t at = slot.hash;
    while (table->slots[at & (table->capacity - 1)].item) at++;
    table->slots[at & (table->capacity - 1)] = slot;
    table->count++;
}

bool kiln_table_add(kiln_table *table, kiln_arena *arena, uint64_t hash, void *item) {
    if (2 * table->count >= table->capacity) {
        kiln_table grown = {.capacity = table->capacity ? 4 * table->capacity : 256};
        grown.slots = KILN_NEW(arena, struct kiln_table_slot, grown.capacity);
        if (!grown.slots) return false;
        for (size_t i = 0; i < table->capacity; i++)
            if (table->slots[i].item) place(&grown, table->slots[i]);
        *table = grown;
    }
    place(table, (struct kiln_table_slot){hash, item});
    return true;
}
