/* Tasks that check the collectives, for teams of any shape, and GPUs made of host memory. */
#ifndef KILN_TESTS_SUPPORT_WORKERS_H
#define KILN_TESTS_SUPPORT_WORKERS_H

#include "base/error.h"
#include "parallel/team/team.h"
#include "tests/parallel/double_nccl.h"

/* cmocka's assertions belong to the main thread, so a task fails with the condition's text. */
#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (condition) break;                                                                      \
        kiln_fail("%s:%d: not true: %s", __FILE__, __LINE__, #condition);                          \
        return KILN_FAILED;                                                                        \
    } while (0)

void nap_milliseconds(int milliseconds);

/* A team on the CPU, or NULL. */
kiln_team *cpu_team(int workers);

/* Every host collective, at sizes on both sides of each threshold. */
kiln_status check_host_collectives(kiln_worker *worker, void *unused);

/* Fails on the rank that `culprit` points to, while the others wait in a large sum. */
kiln_status fail_on_one_worker(kiln_worker *worker, void *culprit);

/* ---- GPUs ---- */

/* Loads the double and makes teams use it. NULL in a build without NCCL. */
const double_controls *use_nccl_double(int version, bool on_host);

/* Any number of them. Their streams are busy while the double's sums are, if that is in use. */
extern const kiln_gpu_api host_gpus;

/* Frees, since use_nccl_double, while some worker was in a sum: each might have deadlocked. */
int host_gpu_unsafe_frees(void);

/* Worker i takes GPU i % gpus; `gpu` is &host_gpus, or NULL for the real ones. */
kiln_team *gpu_team(const kiln_gpu_api *gpu, int workers, int gpus);

/* The context of these tasks is the team's `gpu`. */
kiln_status check_device_exchanges(kiln_worker *worker, void *gpu);

/* After one good sum the last worker fails, leaving the others' next sums unanswered. */
kiln_status fail_during_device_sums(kiln_worker *worker, void *gpu);

#endif
