/* Locals that are freed when their block ends, by whichever way it does. */
#ifndef KILN_BASE_SCOPED_H
#define KILN_BASE_SCOPED_H

#include <stdlib.h>

/* Before the declaration of a struct, whose address that function gets. */
#define KILN_SCOPED_BY(function) __attribute__((cleanup(function)))

static inline void kiln_free_at(void *pointer) {
    void *memory;
    __builtin_memcpy(&memory, pointer, sizeof memory); /* the pointer may be of any type */
    free(memory);
}
/* Before that of a pointer to memory from kiln_calloc or kiln_doubles, or NULL. */
#define KILN_SCOPED KILN_SCOPED_BY(kiln_free_at)

#endif
