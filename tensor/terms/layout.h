/* Where the elements of a term lie in memory. */
#ifndef KILN_TENSOR_TERMS_LAYOUT_H
#define KILN_TENSOR_TERMS_LAYOUT_H

#include "tensor/terms/term.h"

typedef struct kiln_layout {
    kiln_type type;
    kiln_axes axes;
    int64_t strides[KILN_MAX_AXES]; /* in elements, for each of `axes` */
    int64_t count;                  /* of elements, padding included */
    kiln_dtype dtype; /* of a compact array's elements, which loads convert to `type`; else 0 */
} kiln_layout;

static inline int kiln_element_bytes(const kiln_layout *layout) {
    return layout->dtype ? (int)kiln_dtype_bytes(layout->dtype) : kiln_type_bytes(layout->type);
}

int64_t kiln_layout_stride(const kiln_layout *layout, int axis); /* 0 for one that it lacks */
/* Without padding, and with the last of the axes varying fastest. */
kiln_layout kiln_layout_dense(const kiln_terms *terms, kiln_axes axes, kiln_type type);

#endif
