/* Sharded tables. A table is a large plate that one column of the sharded rows indexes. Its levels
 * are assigned to the workers, and each takes the rows of its own, so that nothing of it travels.
 */
#ifndef KILN_TENSOR_TABLES_SHARDS_H
#define KILN_TENSOR_TABLES_SHARDS_H

#include "tensor/terms/step.h"

typedef struct kiln_sharded_table {
    int axis; /* KILN_NO_AXIS for none */
    kiln_term *key;
} kiln_sharded_table;

/* Of the tables whose gradient the plate's rows add up, the largest that can be split with them. */
kiln_sharded_table kiln_table_to_shard(kiln_step_graph *step, int plate);
/* As kiln_step_shard, but by that table if there is one and its levels can be divided evenly. */
void kiln_shard_with_table(kiln_step_graph *step, kiln_shard shard);

#endif
