/* The sizes that cuda_prefix.h and its launches share. */
#ifndef KILN_KERNELS_PREFIX_SIZES_H
#define KILN_KERNELS_PREFIX_SIZES_H

enum { K_PREFIX_THREADS = 256, K_PREFIX_RUN = 8 };

#endif
