/* Finding the values that are computed across the rows of some tensors, such as a column's mean. */
#ifndef KILN_TENSOR_GRAPH_STATISTICS_H
#define KILN_TENSOR_GRAPH_STATISTICS_H

#include "tensor/graph.h"

typedef struct kiln_statistic {
    int source;   /* whose rows it reduces */
    bool of_data; /* alone */
    int user;     /* the first that is computed from it, or -1 if kiln_item read it instead */
} kiln_statistic;

/* The rows of each of `sources` lie along its first axis. Finds a reduction along them that is
 * behind one of `users` or behind a kiln_item, and that is of data alone if `of_data` is set. */
bool kiln_find_statistic(const kiln_tensor *sources, int source_count, const kiln_tensor *users,
                         int user_count, kiln_statistic *found);

#endif
