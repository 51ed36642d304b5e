/* Named axes, and sets of them. */
#include "tensor/terms/term.h"

#include <inttypes.h>

int kiln_axes_find(kiln_axes set, int axis) {
    for (int i = 0; i < set.count; i++)
        if (set.ids[i] == axis) return i;
    return -1;
}

kiln_axes kiln_axes_of(int axis) {
    return axis == KILN_NO_AXIS ? (kiln_axes){0} : (kiln_axes){1, {axis}};
}

kiln_axes kiln_axes_union(kiln_terms *terms, kiln_axes a, kiln_axes b) {
    for (int i = 0; i < b.count; i++) {
        if (kiln_axes_has(a, b.ids[i])) continue;
        if (a.count == KILN_MAX_AXES) {
            kiln_fail("an operation loops over more than %d axes", KILN_MAX_AXES);
            kiln_arena_escape(&terms->arena);
        }
        int at = a.count++;
        for (; at > 0 && a.ids[at - 1] > b.ids[i]; at--) a.ids[at] = a.ids[at - 1];
        a.ids[at] = b.ids[i];
    }
    return a;
}

kiln_axes kiln_axes_minus(kiln_axes a, kiln_axes b) {
    if (!a.count || !b.count) return a; /* the usual case, in the search for a kernel's loops */
    kiln_axes rest = {0};
    for (int i = 0; i < a.count; i++)
        if (!kiln_axes_has(b, a.ids[i])) rest.ids[rest.count++] = a.ids[i];
    return rest;
}

kiln_axes kiln_axes_common(kiln_axes a, kiln_axes b) {
    if (!a.count || !b.count) return (kiln_axes){0};
    return kiln_axes_minus(a, kiln_axes_minus(a, b));
}

bool kiln_axes_within(kiln_axes part, kiln_axes whole) {
    return kiln_axes_minus(part, whole).count == 0;
}

bool kiln_axes_equal(kiln_axes a, kiln_axes b) {
    return a.count == b.count && kiln_axes_within(a, b);
}

kiln_axes kiln_axes_of_dims(kiln_terms *terms, kiln_dims dims) {
    kiln_axes set = {0};
    for (int i = 0; i < dims.rank; i++)
        set = kiln_axes_union(terms, set, kiln_axes_of(dims.axes[i]));
    return set;
}

double kiln_axes_volume(const kiln_terms *terms, kiln_axes set) {
    double volume = 1;
    for (int i = 0; i < set.count; i++) volume *= (double)terms->axes[set.ids[i]].nominal;
    return volume;
}

kiln_axes kiln_axes_without(kiln_axes set, int axis) {
    return kiln_axes_minus(set, kiln_axes_of(axis));
}

static bool is_longer(const kiln_axis *a, const kiln_axis *b) {
    return a->nominal != b->nominal ? a->nominal > b->nominal : a->label >= 0 && b->label < 0;
}

int kiln_axes_longest(const kiln_terms *terms, kiln_axes set) {
    int longest = set.count ? set.ids[0] : KILN_NO_AXIS;
    for (int i = 1; i < set.count; i++)
        if (is_longer(&terms->axes[set.ids[i]], &terms->axes[longest])) longest = set.ids[i];
    return longest;
}

int kiln_axis_add(kiln_terms *terms, kiln_axis axis) {
    return KILN_PUSH(&terms->arena, terms->axes, terms->axis_count, axis);
}

static int find_or_add(kiln_terms *terms, int label, int64_t size, int ordinal) {
    for (int id = 0; id < terms->axis_count; id++) {
        const kiln_axis *axis = &terms->axes[id];
        if (axis->label == label && axis->size == size && axis->ordinal == ordinal) return id;
    }
    bool is_batch = label >= 0 && size != terms->graph->plates[label].size;
    return kiln_axis_add(terms, (kiln_axis){.size = size,
                                            .local = size,
                                            .nominal = size,
                                            .label = label,
                                            .ordinal = ordinal,
                                            .is_batch = is_batch});
}

int kiln_axis_choose(kiln_terms *terms, int label, int64_t size, kiln_axes taken) {
    if (size == 1) return KILN_NO_AXIS;
    int axis = find_or_add(terms, label, size, 0);
    for (int ordinal = 0; kiln_axes_has(taken, axis); ordinal++)
        axis = find_or_add(terms, KILN_NO_PLATE, size, ordinal);
    return axis;
}

const char *kiln_axis_name(kiln_terms *terms, int id) {
    const kiln_axis *axis = &terms->axes[id];
    if (axis->label >= 0)
        return kiln_arena_format(&terms->arena, "%s%s", terms->graph->plates[axis->label].name,
                                 axis->is_batch ? " (batch)" : "");
    if (axis->label <= KILN_CHOICE_LABEL)
        return kiln_arena_format(&terms->arena, "values of %s",
                                 terms->graph->nodes[KILN_CHOICE_LABEL - axis->label]->name);
    if (axis->label != KILN_NO_PLATE) return "particles";
    return kiln_arena_format(&terms->arena, "%" PRId64 "%.*s", axis->size,
                             axis->ordinal > 0 ? axis->ordinal : 0, "''''''''''''");
}

const char *kiln_axes_format(kiln_terms *terms, kiln_axes set) {
    const char *text = "";
    for (int i = 0; i < set.count; i++)
        text = kiln_arena_format(&terms->arena, "%s%s%s", text, i ? ", " : "",
                                 kiln_axis_name(terms, set.ids[i]));
    return text;
}
