/* Finding a loss's lookups. */
#include "tensor/tables/sparse.h"

typedef struct search {
    kiln_step_graph step;
    kiln_program_spec spec;
    kiln_lookup_criteria wanted;
    kiln_lookup **last; /* the end of the list so far */
} search;

static void *kept(search *s, size_t bytes) {
    void *memory = kiln_graph_alloc(bytes);
    if (!memory) kiln_arena_escape(&s->step.terms.arena);
    return memory;
}

/* They add at most a quarter to a step's visits. A turn takes one from each of as many ranges, and
 * where the last range has run out, it names its first row twice. */
static void share_out_unnamed(search *s, kiln_lookup *lookup, const kiln_table_use *use,
                              double *chances) {
    int64_t size = s->step.terms.axes[use->axis].size, count = 0;
    int64_t *rows = KILN_NEW(&s->step.terms.arena, int64_t, size);
    for (int64_t row = 0; row < size; row++)
        if (chances[row] == 0) rows[count++] = row;
    if (!count) return;
    int64_t turns = lookup->turns = (count - 1) / (use->key_count / 4 + 1) + 1;
    int64_t at_once = lookup->unnamed_at_once = (count - 1) / turns + 1;
    int64_t *lists = kept(s, (size_t)(turns * at_once) * sizeof *lists);
    for (int64_t i = 0; i < turns * at_once; i++) {
        int64_t row = rows[i < count ? i : i % turns];
        lists[i % turns * at_once + i / turns] = row;
        chances[row] = 1 / (double)turns;
    }
    lookup->unnamed = lists;
}

static void list_variables(search *s, kiln_lookup *lookup, int axis) {
    lookup->variables = kept(s, (size_t)s->step.slot_count * sizeof *lookup->variables);
    for (int i = 0; i < s->step.slot_count; i++) {
        const kiln_term *variable = s->step.slots[i].variable;
        for (int dim = 0; dim < variable->dims.rank; dim++) {
            if (variable->dims.axes[dim] != axis) continue;
            if (!lookup->name) lookup->name = variable->node->name;
            lookup->variables[lookup->variable_count++] =
                (kiln_lookup_variable){kiln_handle(variable->node), dim};
        }
    }
}

static void keep_chances(kiln_lookup *lookup, const char *name, const double *chances,
                         int64_t size) {
    lookup->chances =
        kiln_array(name, (kiln_source){chances, KILN_F64, NULL}, (kiln_shape){1, {size}});
    for (int64_t row = 0, visited = 0; row < size; row++)
        if (chances[row] > 0)
            lookup->interval += (1 / chances[row] - lookup->interval) / (double)++visited;
}

static void consider(search *s, int axis) {
    kiln_terms *terms = &s->step.terms;
    int64_t size = terms->axes[axis].size;
    int label = terms->axes[axis].label;
    if (size < s->wanted.least_rows || terms->axes[axis].is_batch ||
        (label >= 0 && terms->graph->plates[label].batch != size))
        return;
    kiln_table_use use = kiln_table_use_of(&s->step, axis);
    if (use.key_count < 2 || (double)size < s->wanted.least_ratio * (double)use.key_count) return;
    bool needed = use.is_summed || s->wanted.needs_chances;
    double *chances = needed ? kiln_chances_of_keys(terms, &use) : NULL;
    if (needed && !chances) return;

    kiln_lookup *lookup = kept(s, sizeof *lookup);
    if (label >= 0) lookup->name = terms->graph->plates[label].name;
    list_variables(s, lookup, axis);
    if (use.is_summed) share_out_unnamed(s, lookup, &use, chances);
    int64_t visits = lookup->visits = use.key_count + lookup->unnamed_at_once;
    if (visits >= size) return;
    const char *name = kiln_graph_format("visits to %s", lookup->name);
    lookup->plate = kiln_graph_plate(name, size, visits);
    if (chances) keep_chances(lookup, name, chances, size);
    if (kiln_failed()) kiln_arena_escape(&terms->arena);
    kiln_visit_lookups(&s->step, lookup, false);
    *s->last = lookup;
    s->last = &lookup->next;
}

/* The longest first. Each is made sparse, as a program will make it, before the next is judged. */
static void find(void *context) {
    search *s = context;
    const kiln_terms *terms = &s->step.terms;
    kiln_step_lower(&s->step, &s->spec, KILN_TYPE_F64);
    bool *is_judged = KILN_NEW(&s->step.terms.arena, bool, terms->axis_count);
    for (;;) {
        int longest = KILN_NO_AXIS;
        for (const kiln_slot *slot = s->step.slots; slot < s->step.slots + s->step.slot_count;
             slot++)
            for (int i = 0; i < slot->variable->axes.count; i++) {
                int axis = slot->variable->axes.ids[i];
                if (!is_judged[axis] &&
                    (longest < 0 || terms->axes[axis].size > terms->axes[longest].size))
                    longest = axis;
            }
        if (longest == KILN_NO_AXIS) return;
        is_judged[longest] = true;
        consider(s, longest);
    }
}

kiln_lookup *kiln_find_lookups(kiln_tensor loss, kiln_lookup_criteria criteria) {
    if (!kiln_node_of(loss)) return NULL;
    kiln_lookup *found = NULL;
    search s = {
        .spec = {.graph = kiln_graph_current(), .loss = loss}, .wanted = criteria, .last = &found};
    kiln_status status = kiln_step_guard(&s.step, find, &s);
    kiln_arena_free(&s.step.terms.arena);
    return status == KILN_OK ? found : NULL;
}

kiln_tensor kiln_visit_chances(const kiln_lookup *lookups, kiln_tensor variable) {
    for (; lookups; lookups = lookups->next)
        for (int i = 0; lookups->chances.generation && i < lookups->variable_count; i++) {
            if (lookups->variables[i].variable.id != variable.id) continue;
            kiln_tensor chances = lookups->chances;
            for (int later = lookups->variables[i].axis + 1; later < kiln_rank(variable); later++)
                chances = kiln_unsqueeze(chances, -1);
            return chances;
        }
    return KILN_INVALID;
}
