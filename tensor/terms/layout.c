/* Where the elements of a term lie in memory. */
#include "tensor/terms/layout.h"

int64_t kiln_layout_stride(const kiln_layout *layout, int axis) {
    int at = kiln_axes_find(layout->axes, axis);
    return at < 0 ? 0 : layout->strides[at];
}

kiln_layout kiln_layout_dense(const kiln_terms *terms, kiln_axes axes, kiln_type type) {
    kiln_layout layout = {.type = type, .axes = axes, .count = 1};
    for (int i = axes.count; i-- > 0;) {
        layout.strides[i] = layout.count;
        layout.count *= terms->axes[axes.ids[i]].local;
    }
    return layout;
}
