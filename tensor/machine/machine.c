/* The rates of a GPU and of a CPU. KILN_DUMP=launches prints each estimate beside its time. */
#include "tensor/machine/machine.h"

kiln_machine kiln_gpu_machine(int multiprocessors, int architecture, bool tf32) {
    return (kiln_machine){.gpu = true,
                          .tf32 = tf32 && architecture >= 80,
                          .lanes = 1,
                          .cores = multiprocessors,
                          .instruction_rate = 190e3,
                          .product_rate = 150e3,
                          .split_product_rate = architecture == KILN_HOPPER ? 550e3 : 0,
                          .memory_rate = 22e3,
                          .cache_rate = 40e3,
                          .near_cache_bytes = 200e3,
                          .sector_bytes = 32,
                          .gather_instructions = 4,
                          .launch_time = 2.5,
                          .one_block_launch_time = 1.2,
                          .barrier_time = 0.03,
                          .library_time = 5,
                          .instruction_time = 0.0012,
                          .memory_time = 0.5,
                          .cache_time = 0.2};
}

kiln_machine kiln_cpu_machine(int lanes, int threads) {
    return (kiln_machine){.lanes = lanes,
                          .cores = threads,
                          .instruction_rate = 5e3,
                          .product_rate = 6e3 * lanes,
                          .memory_rate = 10e3,
                          .cache_rate = 30e3,
                          .near_cache_bytes = 256e3,
                          .sector_bytes = 64,
                          .gather_instructions = 2.0 * lanes,
                          .launch_time = 0.02,
                          .library_time = 0.5,
                          .fork_time = 4};
}

double kiln_bytes_as_instructions(const kiln_machine *machine, double bytes) {
    return bytes * machine->lanes * machine->instruction_rate / machine->memory_rate;
}
