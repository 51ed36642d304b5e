/* Which transport a team chose. */
#ifndef KILN_TESTS_PARALLEL_COLLECTIVE_H
#define KILN_TESTS_PARALLEL_COLLECTIVE_H

#include "parallel/team/member.h"

static inline const char *kiln_team_collective(const kiln_team *team) {
    if (team->size == 1) return "none";
    if (team->nccl) return "nccl";
    return team->process_group ? "mpi" : "memory";
}

#endif
