/* Vectors of shares along the last axis, which are often rows taken from a table. */
#ifndef KILN_TENSOR_SIMPLEX_H
#define KILN_TENSOR_SIMPLEX_H

#include "tensor/graph.h"

/* Notes that each of t's vectors adds up to 1, with no element below 0. Returns t. */
kiln_tensor kiln_mark_simplex(kiln_tensor t);
bool kiln_is_marked_simplex(kiln_tensor t);

/* each(t), for a function of single vectors that keeps their axis or returns a scalar. If t is
 * taken from a table, it runs on the table, so a row costs nothing for the vector's length. */
kiln_tensor kiln_for_each_vector(kiln_tensor t, kiln_tensor (*each)(kiln_tensor));

#endif
