/* Walks a domain in row-major order, keeping the offset of each of several dense arrays. The axes
 * of the scans that are running stay at their steps. */
#ifndef KILN_TENSOR_INTERPRETER_WALKER_H
#define KILN_TENSOR_INTERPRETER_WALKER_H

#include "tensor/interpreter/interpret.h"

enum { KILN_MAX_TRACKS = KILN_MAX_AXES + 2 };

typedef struct kiln_walker {
    const kiln_interpreter *in;
    int tracks;
    int64_t left, sizes[KILN_MAX_AXES], at[KILN_MAX_AXES];
    int64_t strides[KILN_MAX_TRACKS][KILN_MAX_AXES], offsets[KILN_MAX_TRACKS];
    kiln_axes domain;
} kiln_walker;

static inline void kiln_walk(kiln_walker *w, const kiln_interpreter *in, kiln_axes domain) {
    for (const kiln_running_scan *pin = in->pins; pin; pin = pin->outer)
        domain = kiln_axes_without(domain, pin->axis);
    w->in = in;
    for (int k = 0; k < KILN_MAX_TRACKS; k++) w->offsets[k] = 0;
    w->domain = domain;
    w->tracks = 0;
    w->left = 1;
    for (int i = 0; i < domain.count; i++) {
        w->at[i] = 0;
        w->sizes[i] = in->terms->axes[domain.ids[i]].local;
        w->left *= w->sizes[i];
    }
}

static inline void kiln_track(kiln_walker *w, kiln_axes axes) {
    int64_t *strides = w->strides[w->tracks], offset = 0, stride = 1;
    for (int i = 0; i < w->domain.count; i++) strides[i] = 0;
    for (int k = axes.count; k-- > 0;) {
        int axis = axes.ids[k];
        for (int i = 0; i < w->domain.count; i++)
            if (w->domain.ids[i] == axis) strides[i] = stride;
        for (const kiln_running_scan *pin = w->in->pins; pin; pin = pin->outer)
            if (pin->axis == axis) offset += pin->step * stride;
        stride *= w->in->terms->axes[axis].local;
    }
    w->offsets[w->tracks++] = offset;
}

/* Takes from the walk its last axes, as many as every track crosses at an even pace, and leaves
 * them to the caller's own loop. Gives that loop's length, and each track's pace. */
static inline int64_t kiln_take_run(kiln_walker *w, int64_t *paces) {
    int count = w->domain.count;
    for (int k = 0; k < w->tracks; k++) paces[k] = count > 0 ? w->strides[k][count - 1] : 0;
    int64_t length = 1;
    for (int i = count; i-- > 0 && w->left > 0;) {
        for (int k = 0; k < w->tracks; k++)
            if (w->strides[k][i] != length * paces[k]) return length;
        length *= w->sizes[i];
        w->left /= w->sizes[i];
        w->domain.count--;
    }
    return length;
}

static inline void kiln_advance(kiln_walker *w) {
    w->left--;
    for (int i = w->domain.count; i-- > 0;) {
        int64_t by = ++w->at[i] < w->sizes[i] ? 1 : 1 - w->sizes[i];
        for (int k = 0; k < w->tracks; k++) w->offsets[k] += by * w->strides[k][i];
        if (by == 1) return;
        w->at[i] = 0;
    }
}

#endif
