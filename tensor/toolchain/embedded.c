/* Looks up embedded files, and joins them into self-contained source. */
#include "tensor/toolchain/embedded.h"

#include "base/error.h"

#include <stdio.h>
#include <string.h>

const char *kiln_embedded(const char *file_name) {
    for (const kiln_embedded_file *file = kiln_embedded_files; file->name; file++)
        if (strcmp(file->name, file_name) == 0) return file->text;
    kiln_fail("no file named %s is embedded from tensor/kernels", file_name);
    return NULL;
}

void kiln_add_embedded(kiln_text *text, const char *file_name) {
    static const char directive[] = "\n#include \"tensor/kernels/";
    const char *rest = kiln_embedded(file_name);
    if (!rest) {
        text->failed = true;
        return;
    }
    for (const char *found; (found = strstr(rest, directive));) {
        kiln_text_add(text, "%.*s\n", (int)(found - rest), rest);
        const char *start = found + strlen(directive);
        char included[128];
        snprintf(included, sizeof included, "%.*s", (int)strcspn(start, "\""), start);
        kiln_add_embedded(text, included);
        rest = start + strcspn(start, "\n");
    }
    kiln_text_add(text, "%s", rest);
}

void kiln_add_vector_file(kiln_text *text, const char *file_name, int real_bits, int lanes) {
    kiln_text_add(text, "#define K_REAL_BITS %d\n#define K_LANES %d\n", real_bits, lanes);
    kiln_add_embedded(text, file_name);
}

void kiln_add_cpu_prelude(kiln_text *text, int real_bits, int lanes) {
    kiln_add_vector_file(text, "vector.h", real_bits, lanes);
}

void kiln_add_cuda_prelude(kiln_text *text) { kiln_add_embedded(text, "scalar.h"); }
