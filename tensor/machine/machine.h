/* The machine that a step is compiled for: every rate and limit behind the compiler's choices.
 * They are constants, fitted to an H100 and to an x86-64 core, and nothing is tuned by the clock,
 * so the same program always gets the same sums in the same order. */
#ifndef KILN_TENSOR_MACHINE_MACHINE_H
#define KILN_TENSOR_MACHINE_MACHINE_H

#include <stdbool.h>
#include <stdint.h>

/* Times are in microseconds, and rates are for a microsecond. An instruction is one GPU thread's,
 * or one of a CPU's, on a scalar or a whole vector. */
typedef struct kiln_machine {
    bool gpu;
    bool tf32; /* it has TF32 tensor cores, and products may use them */
    int lanes; /* of a CPU's vectors; 1 on a GPU */
    int cores; /* a GPU's multiprocessors, or the threads that share a CPU worker's passes */

    double instruction_rate;   /* of one core */
    double product_rate;       /* multiply-adds of one core, in a library */
    double split_product_rate; /* likewise in float32 on the tensor cores; 0 where Kiln cannot */
    double memory_rate;        /* bytes, for one core */
    double cache_rate;         /* likewise, from the cache that the cores share */
    double near_cache_bytes;   /* what one core keeps for itself */
    double sector_bytes;       /* the least that it fetches */
    double gather_instructions;

    double launch_time, one_block_launch_time, barrier_time, library_time;
    double fork_time;        /* to share a pass among a CPU's threads */
    double instruction_time; /* of a GPU thread that has its scheduler to itself */
    double memory_time, cache_time;
} kiln_machine;

/* `architecture` is as in sm_90, and `tf32` says whether the program allows that. */
kiln_machine kiln_gpu_machine(int multiprocessors, int architecture, bool tf32);
kiln_machine kiln_cpu_machine(int lanes, int threads);
/* The TF32 numbers that stand for a float32 in Kiln's own products. */
static inline int kiln_tf32_parts(const kiln_machine *machine) { return machine->tf32 ? 1 : 2; }
/* The instructions, for each element, that take as long as moving this many of its bytes. */
double kiln_bytes_as_instructions(const kiln_machine *machine, double bytes);

/* ---- A GPU's shape ---- */

enum {
    KILN_USUAL_MULTIPROCESSORS = 132, /* of the GPU that is planned for where there is none */
    KILN_HOPPER = 90,                 /* its architecture, the only one that has wgmma */
    KILN_WARP = 32,
    KILN_BLOCK = 256, /* threads, unless one row takes a whole block */
    KILN_LARGEST_BLOCK = 1024,
    KILN_RESIDENT_THREADS = 2048, /* of a multiprocessor, as are the next three */
    KILN_RESIDENT_BLOCKS = 32,
    KILN_REGISTER_FILE = 65536,
    KILN_SHARED_MEMORY = 200 << 10,
    KILN_HOPPER_SHARED = 228 << 10, /* all of it */
    KILN_TILE_ROWS = 64,            /* that its tensor cores take at once */
    KILN_BUSY_THREADS = 512,        /* of a multiprocessor, from which more add no speed */
    KILN_THREAD_REGISTERS = 255,    /* at most */
    KILN_SPARE_REGISTERS = 40,      /* for addresses and temporaries */
    KILN_BLOCK_SHARED = 44 << 10,   /* bytes that a kernel declares; a block may have 48 KB */
    KILN_ONE_BLOCK_SHARED = 16384,  /* of those, for the values between a launch's passes */
    KILN_PACK_BYTES = 16,           /* the widest load */
    KILN_LINE_BYTES = 128,          /* what the first-level cache serves in a cycle */
    KILN_MOST_ARGUMENTS = 480       /* of 8 bytes, in a launch's 4 KB */
};

/* ---- Where one method gives way to another ---- */

enum {
    /* Storage. */
    KILN_WIDE_AXIS = 16,           /* from this length, an axis within a row is contiguous */
    KILN_SMALL_TENSOR = 4096,      /* elements that cost nothing to store */
    KILN_NARROWED_ARRAY = 1 << 20, /* elements, from which whole numbers are stored narrow */
    KILN_WORTH_STORING = 8,       /* instructions, from which a small value is not computed again */
    KILN_REUSED = 64 << 10,       /* bytes, from which a temporary's memory is used again, */
    KILN_GPU_REUSED = 1 << 20,    /* and from which a GPU's launches may wait for that */
    KILN_CPU_STACK_ARRAY = 16384, /* bytes */
    KILN_PREFETCHED_BYTES = 8 << 20, /* from which a buffer is unlikely to be in a cache */
    KILN_PREFETCHED_TABLE = 1 << 20, /* or a table's rows in a CPU core's own */
    KILN_MOST_SCRATCH = 1 << 30,     /* bytes, for all of a kernel's blocks */

    /* Libraries. Up to this many weights, a row's products and their gradient fit in a warp. */
    KILN_FUSED_WEIGHTS = 512,
    KILN_CPU_FUSED_WEIGHTS = 1024, /* or, if one side is not wide, are quicker in a CPU's pass */
    KILN_SHORTEST_SIDE = 8,
    KILN_TALL_ROWS = 1 << 15,   /* from which a product's results leave a GPU's cache */
    KILN_CPU_LIBRARY_ROWS = 32, /* of a triangular matrix */
    KILN_GPU_LIBRARY_ROWS = 64,
    KILN_FACTOR_TILE = 32,       /* a GPU factors a larger matrix by tiles, */
    KILN_MOST_TILED_ROWS = 2048, /* and from here cuSOLVER does */
    KILN_GPU_BATCHED_ROWS = 4,   /* a library takes one matrix at a time: this many rows for each */
    KILN_TF32_TILE = 32,         /* these three: Kiln's own product, where latency is all */
    KILN_TF32_DEEPEST = 2048,
    KILN_TF32_WAVES = 4,
    KILN_TF32_LONGEST = 40, /* microseconds, from which cuBLAS has the faster TF32 kernel */
    KILN_CUBLAS_WORKSPACE = 4 << 20, /* bytes, for each stream; */
    KILN_SLICES_BYTES = 8 << 20, /* and at most these for the results of a deep product's slices */
    KILN_MOST_SLICES = 128,
    KILN_MOST_GRAPH_NODES = 20000, /* for the steps of a scan */
    KILN_GRAPH_LAUNCHES = 640,     /* up to which one graph holds several steps of the program */

    /* Scatters. Short segments waste a CPU's lanes, which is worse than adding to a cached table.
     */
    KILN_FEW_TARGETS = 8,
    KILN_FEW_PAIRS = 8192,
    KILN_LARGEST_INVERTED = 1 << 22, /* positions of an index that is inverted while compiling */
    KILN_SHORTEST_CPU_SEGMENT = 8,
    KILN_CACHED_GROUPS = 32768,

    /* A linear recurrence of so many steps, and so few series, is shared out along its time. */
    KILN_FEWEST_PREFIX_STEPS = 256,
    KILN_MOST_PREFIX_SERIES = 4096,

    /* Kernels. */
    KILN_BRIEF_TIME = 60000, /* of all its steps, below which a CPU's program is barely optimised */
    KILN_MOST_ADDITIONS = 8192,     /* that a float32 accumulator can bear */
    KILN_AMPLE_REGISTERS = 128,     /* a thread takes more only if it cannot do with these */
    KILN_MOST_SLOTS = 64,           /* of one array in a GPU thread's registers */
    KILN_MOST_WEIGHT_SLOTS = 128,   /* or of a scan's weights there */
    KILN_MOST_UNROLLED = 8000,      /* instructions of a kernel */
    KILN_SHORT_LOOP = 256,          /* instructions, up to which a loop is unrolled unasked */
    KILN_ONE_BLOCK_ELEMENTS = 8192, /* of any term */
    KILN_ONE_BLOCK_PARTIALS = 16384,
    KILN_LARGEST_CONE = 400,   /* terms behind one value, past which that is a pass's root */
    KILN_LARGEST_KERNEL = 2000 /* terms; compilers take more than linear time */
};

#endif
