/* What the cpu and cuda backends share: a plan, its source and memory, and what its launches get.
 */
#ifndef KILN_TENSOR_BACKENDS_COMPILED_H
#define KILN_TENSOR_BACKENDS_COMPILED_H

#include "tensor/backends/backend.h"
#include "tensor/backends/feed.h"
#include "tensor/schedule/plan.h"

typedef struct kiln_compiled {
    kiln_plan plan;
    kiln_text prelude;
    uintptr_t regions[2]; /* where the kept and the binding memory start, on the device */
    uintptr_t shared;     /* of a clone: the kept memory of its original, which has the constants */
    int64_t **arguments;  /* by launch; the slot before the first is free for a number of steps */
    int *module_of;       /* by launch */
    int first_of_step;    /* the launches before it run once */
} kiln_compiled;

/* When a launch runs: at which step of the program, and at which turn of its stepwise scan. */
typedef struct kiln_moment {
    int64_t step, turn;
} kiln_moment;

/* ---- compiled.c ---- */

kiln_machine kiln_host_machine(const kiln_program_spec *spec);
/* Plans the program's graph, and writes its source; free `prelude` afterwards, whatever the result.
 */
kiln_status kiln_compiled_plan(kiln_compiled *compiled, kiln_program *program,
                               kiln_machine machine);
void kiln_compiled_make_arguments(kiln_compiled *compiled, kiln_arena *arena);
void kiln_compiled_source(const kiln_compiled *compiled, kiln_text *source); /* appends it whole */
/* Compiles the source as modules, side by side. One has `least_bytes` or more, to repay its
 * prelude. */
enum { KILN_MOST_MODULES = 16 };
typedef kiln_status kiln_module_compiler(void *context, int module, const char *source);
kiln_status kiln_compiled_modules(kiln_compiled *compiled, size_t least_bytes,
                                  kiln_module_compiler *compile, void *context);

/* Fills a launch's arguments, once the regions exist and the grids are final. */
void kiln_compiled_bind(kiln_compiled *compiled, int launch, int64_t turn);
/* Of a buffer with two halves, this is the one that is read at that moment. */
uintptr_t kiln_compiled_address(const kiln_compiled *compiled, const kiln_buffer *buffer,
                                kiln_moment at);
/* Where the first of a launch's matrices starts. */
uintptr_t kiln_matrix_address(const kiln_compiled *compiled, const kiln_launch *launch,
                              const kiln_matrices *matrices, kiln_moment at);
/* Whether the buffer starts with data or a table; if so, this writes it to zeroed memory. */
bool kiln_buffer_has_contents(const kiln_buffer *buffer);
void kiln_buffer_fill(const kiln_terms *terms, const kiln_buffer *buffer, void *to);
kiln_exchange kiln_compiled_exchange(const kiln_compiled *compiled, const kiln_pass *pass);
/* One past the last launch of the stepwise scan that starts there, and how many turns that takes.
 */
int kiln_scan_launches(const kiln_plan *plan, int first, int64_t *turns);

/* ---- profile.c ---- */

/* If KILN_DUMP names "launches", prints the time of each, which leaves the variables spoilt.
 * `repeat` runs a launch so many times, and gives the seconds that they took, or a negative number.
 */
typedef double kiln_launch_timer(void *context, int launch, int times);
void kiln_dump_launches(const kiln_compiled *compiled, const kiln_feed *feed,
                        const kiln_program *program, kiln_launch_timer *repeat, void *context);

#endif
