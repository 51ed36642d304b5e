/* Scanning rays from a point. */
#include "inference/model/init/line_scan.h"

#include <math.h>
#include <string.h>

/* A stride multiplies a positive latent by 4.5, and all of them by 4e15. */
enum { SHIFTS = 24, SHRINKINGS = 12, SHORT_SPAN = 32, MOST_LINES = 64 };
static const double stride = 1.5;
/* In nats. A typical point lies half a nat below the top of its own mode along any line. */
static const double clear_gain = 5, clear_bend = 0.5, hopeless_loss = 100;

typedef enum ray { DOWN, UP, TO_ZERO } ray;

typedef struct move {
    int64_t first, count; /* the coordinates that change */
    ray along;
    int strides; /* 0 for no move */
    double density;
} move;

typedef struct sweeping {
    const kiln_line_scan *sweep;
    double *point, *trial;
    bool climbs; /* it takes each clear gain at once */
    double density;
    int lines;
    bool moved;
    move bump;
} sweeping;

static void apply(const sweeping *s, move m, double *to) {
    const kiln_line_scan *sweep = s->sweep;
    double distance = stride * m.strides;
    for (int64_t i = 0; i < sweep->size; i++) {
        int64_t place = sweep->places ? sweep->places[i] : i;
        double x = to[i] = s->point[i];
        if (place >= m.first && place < m.first + m.count && sweep->movable[place])
            to[i] = m.along == TO_ZERO ? x * exp(-distance)
                    : m.along == UP    ? x + distance
                                       : x - distance;
    }
}

/* A bump is where the density bends down after it has bent up. */
static void scan_ray(sweeping *s, move now, move *best) {
    move last = {.density = s->density};
    double last_rise = NAN;
    bool bent_up = false;
    for (now.strides = 1; now.strides <= (now.along == TO_ZERO ? SHRINKINGS : SHIFTS);
         now.strides++) {
        apply(s, now, s->trial);
        now.density = s->sweep->log_density(s->sweep->context, s->trial);
        if (!isfinite(now.density)) return;
        double rise = now.density - last.density, bend = rise - last_rise;
        if (now.density > best->density) *best = now;
        if (bent_up && bend < -clear_bend && last.density > s->bump.density) s->bump = last;
        bent_up = bend > clear_bend || (bent_up && bend >= -clear_bend);
        if (now.density < s->density - hopeless_loss) return;
        last = now;
        last_rise = rise;
    }
}

/* Several elements only shift together: shrinking them all would find the neck of their funnel. */
static void scan(sweeping *s, int64_t first, int64_t count) {
    if (!isfinite(s->density) || !memchr(s->sweep->movable + first, true, (size_t)count) ||
        s->lines++ >= MOST_LINES)
        return;
    move best = {.density = s->density + clear_gain};
    for (ray along = DOWN; along <= (count == 1 ? TO_ZERO : UP); along++)
        scan_ray(s, (move){first, count, .along = along}, &best);
    if (!s->climbs || !best.strides) return;
    apply(s, best, s->point);
    s->density = best.density;
    s->moved = true;
}

static void scan_all(sweeping *s) {
    const kiln_latent_layout *layout = s->sweep->layout;
    s->density = s->sweep->log_density(s->sweep->context, s->point);
    s->bump.density = -INFINITY;
    for (int i = 0; i < layout->count; i++) {
        const kiln_span *span = &layout->spans[(s->sweep->first_span + i) % layout->count];
        scan(s, span->first, span->count);
    }
    for (const kiln_span *span = layout->spans; span < layout->spans + layout->count; span++)
        for (int64_t i = 0; span->count > 1 && span->count <= SHORT_SPAN && i < span->count; i++)
            scan(s, span->first + i, 1);
}

bool kiln_line_scan_from(const kiln_line_scan *sweep, double *point, double *trial) {
    sweeping s = {sweep, point, trial, .climbs = true};
    scan_all(&s);
    return s.moved;
}

bool kiln_line_scan_to_bump(const kiln_line_scan *sweep, double *point, double *trial) {
    sweeping s = {sweep, point, trial, .climbs = false};
    scan_all(&s);
    apply(&s, s.bump, point);
    return s.bump.strides > 0;
}
