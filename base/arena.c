/* Memory that is freed all at once. */
#include "base/arena.h"

#include "base/error.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { BLOCK_BYTES = 1 << 16, FIRST_ITEMS = 4 };

struct kiln_arena_block {
    struct kiln_arena_block *next;
    max_align_t bytes[];
};

void kiln_prefer_huge_pages(void *start, size_t bytes) {
    const size_t huge = (size_t)2 << 20, skipped = -(uintptr_t)start % huge;
    if (bytes >= 2 * huge)
        madvise((char *)start + skipped, (bytes - skipped) / huge * huge, MADV_HUGEPAGE);
}

void kiln_arena_escape(kiln_arena *arena) { longjmp(*arena->escape, 1); }

void *kiln_arena_alloc(kiln_arena *arena, size_t bytes) {
    bytes = (bytes / sizeof(max_align_t) + 1) * sizeof(max_align_t);
    if (bytes > arena->capacity - arena->used) {
        size_t capacity = bytes > BLOCK_BYTES ? bytes : BLOCK_BYTES;
        struct kiln_arena_block *block = kiln_calloc(1, sizeof *block + capacity);
        if (!block) {
            if (arena->escape) kiln_arena_escape(arena);
            return NULL;
        }
        kiln_prefer_huge_pages(block, capacity);
        block->next = arena->blocks;
        arena->blocks = block;
        arena->used = 0;
        arena->capacity = capacity;
    }
    void *start = (char *)arena->blocks->bytes + arena->used;
    arena->used += bytes;
    return start;
}

void *kiln_arena_grow(kiln_arena *arena, void *items, size_t count, size_t item_bytes) {
    bool full = !items || (count >= FIRST_ITEMS && (count & (count - 1)) == 0);
    if (!full) return items;
    void *grown = kiln_arena_alloc(arena, (count ? 2 * count : FIRST_ITEMS) * item_bytes);
    if (grown && items) memcpy(grown, items, count * item_bytes);
    return grown;
}

char *kiln_arena_format(kiln_arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t bytes = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *string = kiln_arena_alloc(arena, bytes);
    if (!string) return NULL;
    va_start(arguments, format);
    vsnprintf(string, bytes, format, arguments);
    va_end(arguments);
    return string;
}

void kiln_arena_rewind(kiln_arena *arena, kiln_arena earlier) {
    size_t end = arena->blocks == earlier.blocks ? arena->used : earlier.capacity;
    while (arena->blocks != earlier.blocks) {
        struct kiln_arena_block *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
    if (arena->blocks) memset((char *)arena->blocks->bytes + earlier.used, 0, end - earlier.used);
    *arena = earlier;
}

void kiln_arena_free(kiln_arena *arena) { kiln_arena_rewind(arena, (kiln_arena){0}); }

void *kiln_calloc(size_t count, size_t item_bytes) {
    void *items = calloc(count ? count : 1, item_bytes);
    if (!items) kiln_fail_memory();
    return items;
}

double *kiln_doubles(int64_t count) {
    double *doubles = calloc(count > 0 ? count : 1, sizeof *doubles);
    if (!doubles)
        kiln_fail_as(KILN_ERROR_MEMORY, "out of host memory for %" PRId64 " numbers", count);
    else if (count > 0)
        kiln_prefer_huge_pages(doubles, (size_t)count * sizeof *doubles);
    return doubles;
}
