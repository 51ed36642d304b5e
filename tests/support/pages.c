/* Counting the pages of an array that a process touches: each faults once. */
#include "tests/support/pages.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

static struct {
    char *memory;
    size_t bytes, watched_bytes, page;
    int protection;
    atomic_int touched;
    struct sigaction before;
} watch;

static void note_fault(int signal, siginfo_t *fault, void *context) {
    (void)context;
    size_t offset = (uintptr_t)fault->si_addr - (uintptr_t)watch.memory;
    if (offset >= watch.bytes) return (void)sigaction(signal, &watch.before, NULL);
    watch.touched++;
    mprotect(watch.memory + offset / watch.page * watch.page, watch.page, watch.protection);
}

void pages_watch(void *memory, size_t share_bytes, int count, int own, int protection) {
    watch.memory = memory;
    watch.bytes = share_bytes * (size_t)count;
    watch.watched_bytes = watch.bytes - share_bytes;
    watch.page = (size_t)sysconf(_SC_PAGESIZE);
    watch.protection = protection;
    watch.touched = 0;
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = note_fault, .sa_flags = SA_SIGINFO},
              &watch.before);
    mprotect(memory, watch.bytes, PROT_NONE);
    mprotect(watch.memory + share_bytes * (size_t)own, share_bytes, protection);
}

double pages_touched(void) {
    mprotect(watch.memory, watch.bytes, watch.protection);
    sigaction(SIGSEGV, &watch.before, NULL);
    return (double)watch.touched * (double)watch.page / (double)watch.watched_bytes;
}
