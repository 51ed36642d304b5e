/* Copying between whole row-major arrays on the host and one worker's share, as it is stored. */
#ifndef KILN_TENSOR_TERMS_TRANSFER_H
#define KILN_TENSOR_TERMS_TRANSFER_H

#include "tensor/terms/layout.h"

/* Both follow the order of sorted rows. Padding is left as it is. A large copy takes several
 * threads. */
void kiln_pack(const kiln_terms *terms, kiln_dims dims, kiln_source from, const kiln_layout *layout,
               void *to);
void kiln_unpack(const kiln_terms *terms, kiln_dims dims, const kiln_layout *layout,
                 const void *from, double *to);
/* For each element of the share, its position in the whole array and its offset in the layout. */
int64_t kiln_share_count(const kiln_terms *terms, kiln_dims dims);
void kiln_share_locate(const kiln_terms *terms, kiln_dims dims, const kiln_layout *layout,
                       int64_t *places, int64_t *offsets);
/* The share within the source itself, if it is already laid out so; else NULL. */
const void *kiln_packed_already(const kiln_terms *terms, kiln_dims dims, kiln_source from,
                                const kiln_layout *layout);

#endif
