/* Scopes: prefixes for the names of sites, and of the plates and statistics that go with them. */
#include "io/data/data.h"
#include "ppl/handlers/handler.h"

static void prefix_site(kiln_site *site, void *context) {
    site->name = kiln_graph_format("%s/%s", *(const char *const *)context, site->name);
}

int kiln_scope_enter(const char *prefix) {
    kiln_run *run = kiln_run_naming("KILN_SCOPE", prefix);
    if (!run) return 0;
    prefix = kiln_graph_string(prefix);
    return kiln_hook_push(run, prefix_site, &prefix, sizeof prefix);
}

const char *kiln_frame_rename(const kiln_frame *frame, const char *name) {
    if (frame->handler.before != prefix_site) return name;
    return kiln_graph_format("%s/%s", *(const char *const *)frame->handler.context, name);
}

const char *kiln_scoped_name(const kiln_frame *within, const char *name) {
    for (; within; within = within->outer) name = kiln_frame_rename(within, name);
    return name;
}

const char *kiln_scoped_plate_name(const kiln_run *run, const kiln_frame *within,
                                   const char *name) {
    return kiln_data_has(run->tracer->spec.data, name) ? name : kiln_scoped_name(within, name);
}
