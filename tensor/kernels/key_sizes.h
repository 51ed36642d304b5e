/* The sizes that cuda_keys.h and its launches share. */
#ifndef KILN_KERNELS_KEY_SIZES_H
#define KILN_KERNELS_KEY_SIZES_H

enum {
    K_SORTED_TILE = 1024,
    K_MERGED_RUNS = 16,
    K_MERGE_LANES = 4,
    K_RUN_CHUNK = 16,
    K_CARRIED_PIECES = 1024
};

#endif
