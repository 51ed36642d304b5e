/* The room left on the stack, from the bounds that the thread library reports. */
#include "base/headroom.h"

#include <pthread.h>
#include <stdint.h>

size_t kiln_stack_headroom(void) {
    /* For the main thread, asking reads a file in /proc. */
    static _Thread_local void *lowest;
    static _Thread_local size_t size;
    pthread_attr_t attributes;
    if (!size && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &lowest, &size);
        pthread_attr_destroy(&attributes);
    }
    uintptr_t left = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)lowest;
    return left < size ? left : SIZE_MAX;
}
