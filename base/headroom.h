/* How much of the calling thread's stack is left, so that a recursion can stop in time. */
#ifndef KILN_BASE_HEADROOM_H
#define KILN_BASE_HEADROOM_H

#include <stddef.h>

/* In bytes. SIZE_MAX where the stack's bounds are unknown, as in a coroutine. */
size_t kiln_stack_headroom(void);

#endif
