/* Finding the schedules in a graph, and the step at which they end. */
#include "tensor/annealing.h"

#include "tensor/graph/node.h"

/* The steps tried grow by these factors. The second finds the last cycle of a cyclical schedule. */
static const double coarse = 1.2, fine = 1.02, fine_range = 4;

/* ---- Finding them ---- */

/* What a node depends on; one takes the latest of its operands'. */
typedef enum dependence { ON_DATA, ON_STEP, ON_MORE } dependence;

typedef struct mark {
    dependence dependence;
    bool reached;
} mark;

/* The operands before this one address a draw or a minibatch. */
static int first_counted(const kiln_node *node) {
    if (node->op == KILN_OP_LOCAL_ROW) return node->arity;
    return kiln_op_is_draw(node->op) ? KILN_DRAW_ADDRESS : 0;
}

static dependence dependence_of(const kiln_node *node, const mark *marks) {
    if (node->is_data) return ON_DATA;
    if (node->op == KILN_OP_STEP) return ON_STEP;
    bool more = !node->arity || node->open.count || node->op == KILN_OP_CHOICE ||
                node->op == KILN_OP_GRAD || first_counted(node) > 0;
    for (int i = 0; i < node->arity; i++) more |= marks[node->in[i]->id].dependence == ON_MORE;
    return more ? ON_MORE : ON_STEP;
}

/* A schedule that is spread over rows, or weighs them, ends when its one number does. */
static bool is_spread(const kiln_node *node, const mark *marks) {
    int stepped = 0;
    for (int i = 0; i < node->arity; i++) stepped += marks[node->in[i]->id].dependence == ON_STEP;
    return stepped == 1 && kiln_shape_count(node->shape) > 1 &&
           (node->op == KILN_OP_MUL || node->op == KILN_OP_ADD || node->op == KILN_OP_VIEW ||
            node->op == KILN_OP_LABEL || node->op == KILN_OP_CAST);
}

/* Lists the largest parts of `root` that depend on the step and on data alone. */
static int find_schedules(const kiln_node *root, mark *marks, kiln_tensor *found) {
    const kiln_node *const *nodes = kiln_graph_current()->nodes;
    for (uint32_t id = 0; id <= root->id; id++)
        marks[id].dependence = dependence_of(nodes[id], marks);
    marks[root->id].reached = true;
    int count = 0;
    for (uint32_t id = root->id + 1; id-- > 0;) {
        const kiln_node *node = nodes[id];
        if (!marks[id].reached || marks[id].dependence == ON_DATA) continue;
        if (marks[id].dependence == ON_STEP && !is_spread(node, marks))
            found[count++] = kiln_handle(node);
        else
            for (int i = first_counted(node); i < node->arity; i++)
                marks[node->in[i]->id].reached = true;
    }
    return count;
}

/* ---- Their end ---- */

static kiln_tensor at_step(kiln_tensor schedule, int64_t number) {
    kiln_tensor step = kiln_step(), fixed = kiln_integer(number);
    return kiln_rewrite(schedule, 1, &step, &fixed);
}

/* Counts the elements that are away from their last value. The tolerance is relative to the lesser
 * of that value and the whole change, unless the value is as good as zero. */
static kiln_tensor count_unfinished(kiln_tensor schedule, int64_t horizon) {
    schedule = kiln_cast(schedule, KILN_WIDE);
    kiln_tensor last = at_step(schedule, horizon), size = kiln_abs(last);
    kiln_tensor change = kiln_abs(kiln_sub(at_step(schedule, 0), last));
    kiln_tensor unit =
        kiln_where(kiln_gt(size, kiln_mul(1e-6, change)), kiln_minimum(size, change), change);
    kiln_tensor away =
        kiln_gt(kiln_abs(kiln_sub(schedule, last)), kiln_mul(KILN_ANNEALING_TOLERANCE, unit));
    return kiln_total(kiln_cast(away, KILN_REAL));
}

/* Goes down from `step`, and returns the one before the first that is unfinished. */
static int64_t descend(kiln_tensor unfinished, int64_t step, double factor) {
    for (; step > 0; step = (int64_t)((double)step / factor)) {
        double count = 0, *into = &count;
        kiln_point earlier = {.step = (int64_t)((double)step / factor)};
        if (kiln_evaluate(1, &unfinished, &into, earlier) != KILN_OK || count > 0) break;
    }
    return step;
}

int64_t kiln_annealing_end(kiln_tensor t, int64_t horizon) {
    const kiln_node *root = kiln_node_of(t);
    if (!root) return 0;
    KILN_SCOPED mark *marks = kiln_calloc(root->id + 1, sizeof *marks);
    KILN_SCOPED kiln_tensor *schedules = kiln_calloc(root->id + 1, sizeof *schedules);
    int count = marks && schedules ? find_schedules(root, marks, schedules) : 0;
    int64_t end = 0;
    for (int i = 0; i < count && !kiln_failed(); i++) {
        kiln_tensor unfinished = count_unfinished(schedules[i], horizon);
        double bound = fine_range * (double)descend(unfinished, horizon, coarse);
        int64_t own = bound < (double)horizon ? descend(unfinished, (int64_t)bound, fine) : 0;
        if (own > end) end = own;
    }
    return end;
}
