/* The processor's vector width and identity. */
#include "tensor/toolchain/processor.h"

#include "tensor/toolchain/cpu_compiler.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/utsname.h>

/* What -march=native reads: on ARM, on POWER, and on RISC-V. */
static bool names_model(const char *line) {
    static const char *const keys[] = {"CPU implementer",
                                       "CPU architecture",
                                       "CPU variant",
                                       "CPU part",
                                       "Features",
                                       "cpu\t",
                                       "isa",
                                       "uarch"};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
        if (strncmp(line, keys[i], strlen(keys[i])) == 0) return true;
    return false;
}

void kiln_processor_models(kiln_text *text, const char *path) {
    FILE *file = fopen(path, "re");
    if (!file) return;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;)
        if (names_model(line) && !strstr(kiln_text_string(text), line))
            kiln_text_add(text, "%s", line);
    free(line);
    fclose(file);
}

#ifdef __x86_64__
#include <cpuid.h>

int kiln_cpu_vector_bytes(void) {
    if (__builtin_cpu_supports("avx512f")) return 64;
    return __builtin_cpu_supports("avx2") ? 32 : 16;
}

void kiln_processor_identity(kiln_text *text) {
    /* The leaves with the model and the instruction sets. EBX of leaf 1 numbers the core. */
    static const unsigned leaves[][2] = {{0, 0}, {1, 0}, {7, 0}, {7, 1}, {0x80000001, 0}};
    kiln_text_add(text, "x86-64 %d", kiln_cpu_vector_bytes());
    for (size_t i = 0; i < sizeof leaves / sizeof *leaves; i++) {
        unsigned a = 0, b = 0, c = 0, d = 0;
        __get_cpuid_count(leaves[i][0], leaves[i][1], &a, &b, &c, &d);
        kiln_text_add(text, " %x.%x.%x.%x", a, leaves[i][0] == 1 ? 0 : b, c, d);
    }
    kiln_text_add(text, "\n");
}

#else

int kiln_cpu_vector_bytes(void) { return 16; }

void kiln_processor_identity(kiln_text *text) {
    struct utsname system = {0};
    uname(&system);
    kiln_text_add(text, "%s %lx %lx\n", system.machine, getauxval(AT_HWCAP), getauxval(AT_HWCAP2));
    kiln_processor_models(text, "/proc/cpuinfo");
}

#endif
