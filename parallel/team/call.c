/* Beginning a public call, and agreeing on its outcome between processes. */
#include "parallel/team/call.h"

#include "parallel/team/team.h"

kiln_status kiln_begin_call(void) {
    if (kiln_inside_worker() || kiln_graph_current())
        return kiln_fail("inference cannot start inside a model or a worker of another fit");
    kiln_error_clear();
    return KILN_OK;
}

typedef struct verdict {
    kiln_saved_error error;
    uint64_t hash;
    const char *what;
} verdict;

static kiln_status compare_task(kiln_worker *worker, void *context) {
    const verdict *own = context;
    return kiln_worker_agree(worker, kiln_error_restore(&own->error), own->hash, own->what);
}

kiln_status kiln_processes_agree(kiln_status status, uint64_t hash, const char *what) {
    if (kiln_process_count() == 1) return status;
    verdict own = {.hash = hash, .what = what};
    if (status != KILN_OK) kiln_error_save(&own.error);
    kiln_error_clear();
    kiln_placement one_each = {.backend = KILN_CPU, .workers = 1};
    kiln_team *team = kiln_team_create(&one_each);
    status = team ? kiln_team_run(team, compare_task, &own) : KILN_FAILED;
    kiln_team_destroy(team);
    return status;
}

kiln_status kiln_share_status(kiln_status status) {
    return kiln_processes_agree(status, 0, "calls");
}
