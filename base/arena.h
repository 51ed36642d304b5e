/* Memory that is freed all at once. */
#ifndef KILN_BASE_ARENA_H
#define KILN_BASE_ARENA_H

#include "base/scoped.h"

#include <setjmp.h>
#include <stddef.h>
#include <stdint.h>

/* Starts as {0}. While `escape` is set, running out of memory jumps there in place of returning
 * NULL: the compiler's passes own nothing but arena memory, and so need no checks of their own. */
typedef struct kiln_arena {
    struct kiln_arena_block *blocks;
    size_t used, capacity;
    jmp_buf *escape;
} kiln_arena;

void *kiln_arena_alloc(kiln_arena *arena, size_t bytes); /* zeroed */
/* Returns `items`, or a larger copy, with room for one more than the `count` it holds. The array
 * must have been NULL at count 0 and have grown only through this call. */
void *kiln_arena_grow(kiln_arena *arena, void *items, size_t count, size_t item_bytes);
char *kiln_arena_format(kiln_arena *arena, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Leaves the running pass, after the caller has recorded an error. */
_Noreturn void kiln_arena_escape(kiln_arena *arena);
/* Frees all that was allocated since the arena was as in `earlier`, a copy of it. */
void kiln_arena_rewind(kiln_arena *arena, kiln_arena earlier);
void kiln_arena_free(kiln_arena *arena);

/* Zeroed, and for the caller to free; NULL, with the error, if there is no room. */
void *kiln_calloc(size_t count, size_t item_bytes);
double *kiln_doubles(int64_t count);

/* For large, untouched memory: faulting in small pages takes longer than filling them. */
void kiln_prefer_huge_pages(void *start, size_t bytes);

#define KILN_NEW(arena, type, count)                                                               \
    ((type *)kiln_arena_alloc(arena, sizeof(type) * (size_t)(count)))
/* For an arena with an escape. `item` must not itself push to the same list. */
#define KILN_PUSH(arena, items, count, item)                                                       \
    ((items) = kiln_arena_grow(arena, items, (size_t)(count), sizeof(__typeof__(*(items)))),       \
     (items)[count] = (item), (count)++)

#endif
