/* Running sums. */
#include "tensor/graph/node.h"
#include "tensor/scan.h"

#include <kiln/linear_algebra.h>
#include <math.h>

/* A short axis is summed under a mask, which fuses with the work around it. A long one is cut into
 * blocks that run side by side, which also keeps its rounding small. */
enum { LONGEST_MASKED = 32, LONGEST_SERIAL = 2048, LONGEST_BLOCK = 128 };

static kiln_tensor along_first(kiln_tensor t);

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

static kiln_tensor blocked(kiln_tensor t) {
    kiln_shape shape = kiln_shape_of(t);
    int64_t size = shape.sizes[0], length = (int64_t)fmin(ceil(sqrt((double)size)), LONGEST_BLOCK);
    int64_t blocks = (size + length - 1) / length;
    /* The last block is filled up with the last element, whose sums nothing reads. */
    kiln_tensor at =
        kiln_add(kiln_unsqueeze(kiln_arange(length), 1), kiln_mul(kiln_arange(blocks), length));
    kiln_tensor clamped = kiln_cast(kiln_minimum(kiln_cast(at, KILN_WIDE), size - 1), KILN_INT);
    kiln_tensor within = serial(kiln_take(t, clamped, 0));
    kiln_tensor totals = along_first(kiln_take(within, length - 1, 0));
    kiln_tensor first = kiln_expand(kiln_scalar(0), kiln_shape_of(kiln_slice(totals, 0, 1, 0)));
    kiln_tensor before = kiln_concatenate(first, kiln_slice(totals, 0, blocks - 1, 0), 0);
    shape.sizes[0] = blocks * length;
    kiln_tensor whole = kiln_transpose(kiln_add(within, before), 0, 1);
    return kiln_slice(kiln_reshape_of(whole, shape.rank, shape.sizes), 0, size, 0);
}

static kiln_tensor along_first(kiln_tensor t) {
    bool has_room = kiln_rank(t) + 1 < KILN_MAX_RANK;
    return kiln_size(t, 0) > LONGEST_SERIAL && has_room ? blocked(t) : serial(t);
}

static kiln_tensor running_sums(const kiln_node *in, int axis) {
    kiln_tensor t = kiln_handle(in);
    if (in->shape.sizes[axis] <= LONGEST_MASKED && in->shape.rank < KILN_MAX_RANK)
        return masked(t, axis);
    bool whole = in->kind <= KILN_INT; /* float64 holds those exactly */
    kiln_tensor sums = along_first(kiln_transpose(whole ? kiln_cast(t, KILN_WIDE) : t, 0, axis));
    return kiln_transpose(whole ? kiln_cast(sums, KILN_INT) : sums, 0, axis);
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
