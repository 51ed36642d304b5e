/* A GPU's streams. Launches that do not wait for each other go on different ones, which become the
 * branches of the step's graph. */
#include "tensor/schedule/plan.h"

static bool waits_for(const kiln_launch *launch, int earlier) {
    for (int i = 0; i < launch->after_count; i++)
        if (launch->after[i] == earlier) return true;
    return false;
}

bool kiln_launch_joins(const kiln_launch *launch) {
    return launch->commits || launch->scan || launch->passes[0]->kind == KILN_PASS_EXCHANGE ||
           launch->passes[launch->pass_count - 1]->puts;
}

static void follow(kiln_plan *plan, kiln_launch *launch, int earlier) {
    const kiln_launch *other = &plan->launches[earlier];
    bool joins = other->once || kiln_launch_joins(other);
    for (int s = 0; s < KILN_STREAMS; s++) {
        int ended = joins || s == other->stream ? earlier + 1 : other->ended[s];
        if (ended > launch->ended[s]) launch->ended[s] = ended;
    }
}

/* What each launch follows, directly or through others. */
static void find_ended(kiln_plan *plan) {
    int tails[KILN_STREAMS] = {0}; /* one past the launch that the stream's next will follow */
    for (int l = 0; l < plan->launch_count; l++) {
        kiln_launch *launch = &plan->launches[l];
        bool joins = launch->once || kiln_launch_joins(launch);
        for (int i = 0; i < launch->after_count; i++) follow(plan, launch, launch->after[i]);
        for (int s = 0; s < KILN_STREAMS; s++) {
            if (!joins && s != launch->stream) continue;
            if (tails[s]) follow(plan, launch, tails[s] - 1);
            tails[s] = l + 1;
        }
    }
}

/* A launch continues the stream of the latest that it waits for if it can, else takes the longest
 * idle. cuSOLVER's factors share one workspace, and so one stream. */
void kiln_choose_streams(kiln_plan *plan) {
    int tails[KILN_STREAMS];
    for (int l = 0, fresh = true; l < plan->launch_count; l++) {
        kiln_launch *launch = &plan->launches[l];
        for (int s = 0; fresh && s < KILN_STREAMS; s++) tails[s] = -1;
        fresh = launch->once || kiln_launch_joins(launch);
        if (fresh) continue;
        int best = -1, idlest = 0;
        for (int s = 0; s < KILN_STREAMS; s++) {
            if (tails[s] < tails[idlest]) idlest = s;
            if (waits_for(launch, tails[s]) && (best < 0 || tails[s] > tails[best])) best = s;
        }
        launch->stream = launch->passes[0]->kind == KILN_PASS_FACTOR && !launch->generated ? 0
                         : best >= 0                                                       ? best
                                                                                           : idlest;
        tails[launch->stream] = l;
    }
    find_ended(plan);
}
