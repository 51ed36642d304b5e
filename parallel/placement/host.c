/* Telling machines apart. */
#include "parallel/placement/machine.h"

#include <stdio.h>
#include <unistd.h>

uint64_t kiln_host_identity(void) {
    char name[256] = "", boot_id[64] = "";
    gethostname(name, sizeof name - 1);
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (file && !fgets(boot_id, sizeof boot_id, file)) boot_id[0] = '\0';
    if (file) fclose(file);
    return kiln_hash_string(kiln_hash_string(0, name), boot_id);
}
