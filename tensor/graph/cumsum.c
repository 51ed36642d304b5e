/* Running sums. */
#include "tensor/graph/node.h"
#include "tensor/scan.h"

#include <kiln/linear_algebra.h>

/* A short axis is summed under a mask, which fuses with the work around it. A long one is summed in
 * float64, which keeps its rounding small. */
enum { LONGEST_MASKED = 32, LONGEST_ROUNDED = 2048 };

static kiln_tensor masked(kiln_tensor t, int axis) {
    kiln_tensor at = kiln_arange(kiln_size(t, axis));
    kiln_tensor earlier =
        kiln_append_axes(kiln_le(at, kiln_unsqueeze(at, 1)), kiln_rank(t) - axis - 1);
    return kiln_sum(kiln_where(earlier, kiln_unsqueeze(t, axis), 0), axis + 1);
}

static kiln_tensor serial(kiln_tensor t) {
    kiln_scan *scan = kiln_scan_begin(kiln_size(t, 0));
    kiln_tensor item = kiln_take(t, kiln_scan_step(scan), 0);
    kiln_tensor zero = kiln_expand(kiln_cast(kiln_scalar(0), kiln_kind_of(t)), kiln_shape_of(item));
    kiln_tensor sum = kiln_scan_carry(scan, zero), next = kiln_add(sum, item);
    kiln_scan_next(scan, sum, next);
    kiln_scan_end(scan);
    return kiln_scan_history(scan, next);
}

static kiln_tensor running_sums(const kiln_node *in, int axis) {
    kiln_tensor t = kiln_handle(in);
    if (in->shape.sizes[axis] <= LONGEST_MASKED && in->shape.rank < KILN_MAX_RANK)
        return masked(t, axis);
    bool whole = in->kind <= KILN_INT; /* float64 holds those exactly */
    if (whole || in->shape.sizes[axis] > LONGEST_ROUNDED) t = kiln_cast(t, KILN_WIDE);
    kiln_tensor sums = kiln_cast(serial(kiln_transpose(t, 0, axis)), whole ? KILN_INT : in->kind);
    return kiln_transpose(sums, 0, axis);
}

kiln_tensor kiln_cumsum(kiln_tensor t, int axis) {
    const kiln_node *in = kiln_node_of(t);
    if (!in) return KILN_INVALID;
    axis = kiln_axis_within("kiln_cumsum", axis, in->shape.rank, in->shape);
    kiln_node *sums = axis < 0 ? NULL : (kiln_node *)kiln_node_of(running_sums(in, axis));
    if (!sums) return KILN_INVALID;
    sums->summands = in;
    sums->summed_axis = axis;
    return kiln_handle(sums);
}
