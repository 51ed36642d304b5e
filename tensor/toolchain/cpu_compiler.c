/* Compiles C with the system's compiler, and loads the result. */
#include "tensor/toolchain/cpu_compiler.h"

#include "base/error.h"
#include "tensor/toolchain/cache.h"
#include "tensor/toolchain/files.h"
#include "tensor/toolchain/library.h"
#include "tensor/toolchain/process.h"
#include "tensor/toolchain/processor.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { COMPILE_SECONDS = 900, MESSAGE_BYTES = 2000 };

/* Never -ffast-math: it breaks NaN tests, and loading its code makes the process flush subnormals.
 */
#define OPTIONS                                                                                    \
    "-std=gnu11", "-march=native", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast",  \
        "-fno-strict-aliasing", "-fPIC", "-shared", "-pipe", "-Wno-psabi"

struct kiln_cpu_module {
    void *handle;
    int memory_file; /* what it was loaded from, or -1 */
};

typedef struct compilation {
    char compiler[PATH_MAX];
    const char *source, *level;
} compilation;

static bool find_compiler(char path[PATH_MAX]) {
    const char *chosen = secure_getenv("KILN_CC");
    if (chosen && *chosen) return kiln_process_find(chosen, path);
    return kiln_process_find("cc", path) || kiln_process_find("gcc", path) ||
           kiln_process_find("clang", path);
}

bool kiln_cpu_compiler_found(void) {
    char path[PATH_MAX];
    return find_compiler(path);
}

static kiln_status fail_without_compiler(void) {
    const char *chosen = secure_getenv("KILN_CC");
    if (chosen && *chosen)
        return kiln_fail("KILN_CC is \"%s\", which is not a program: set it to a C compiler's name "
                         "or path, without options",
                         chosen);
    return kiln_fail("no C compiler (cc, gcc or clang) is on PATH: install one, or set KILN_CC");
}

static kiln_status fail_without_scratch(void) {
    return kiln_fail("cannot write a kernel to a temporary folder (%s): set TMPDIR to a folder "
                     "with free space",
                     strerror(errno));
}

/* ---- Compiling ---- */

static kiln_status compile_in(const char *folder, const compilation *job, kiln_blob *binary) {
    char source[PATH_MAX], output[PATH_MAX], log[PATH_MAX];
    kiln_blob text = {(void *)job->source, strlen(job->source)};
    if (!kiln_path_join(source, folder, "kernel.c") ||
        !kiln_path_join(output, folder, "kernel.so") || !kiln_path_join(log, folder, "log") ||
        !kiln_file_write(source, &text, 1))
        return fail_without_scratch();

    const char *arguments[] = {job->compiler, job->level, OPTIONS, source,
                               "-o",          output,     "-lm",   NULL};
    if (kiln_process_run(arguments, log, COMPILE_SECONDS) == KILN_OK) {
        if (kiln_file_read(output, binary)) return KILN_OK;
        kiln_fail("%s wrote no library", job->compiler);
    }
    kiln_error_prepend("compiling a kernel failed: ");
    kiln_blob messages;
    if (kiln_file_read(log, &messages) && messages.size > 0)
        kiln_error_append(":\n%.*s", MESSAGE_BYTES, (const char *)messages.bytes);
    kiln_blob_free(&messages);
    return KILN_FAILED;
}

static kiln_status compile(void *job, kiln_blob *binary) {
    char folder[PATH_MAX];
    if (!kiln_scratch_create(folder)) return fail_without_scratch();
    kiln_status status = compile_in(folder, job, binary);
    kiln_scratch_remove(folder);
    return status;
}

static kiln_status fetch(const char *source, bool quickly, kiln_blob *binary) {
    compilation job = {.source = source, .level = quickly ? "-Og" : "-O2"};
    if (!find_compiler(job.compiler)) return fail_without_compiler();
    KILN_SCOPED_TEXT key = {0};
    /* A wrapper such as ccache is one file under many names, so the name counts too. */
    kiln_text_add(&key, "%s\n", job.compiler);
    kiln_file_identity(&key, job.compiler);
    kiln_processor_identity(&key);
    kiln_text_add(&key, "%s %s\n%s", job.level, KILN_QUOTE((OPTIONS)), source);
    kiln_cache_request request = {.key = key.chars, .build = compile, .context = &job};
    return key.failed ? KILN_FAILED : kiln_cache_fetch(&request, binary);
}

/* ---- Loading ---- */

/* A file in memory needs no folder that is writable and allows execution. The loader knows a
 * library by its path, so the descriptor stays open, and its number taken, while the code does. */
static bool load_from_memory(kiln_cpu_module *module, kiln_blob binary) {
    int file = memfd_create("kiln-kernel", MFD_CLOEXEC);
    if (file < 0) return false;
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    void *namesake = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
    if (namesake)
        dlclose(namesake);
    else if (write(file, binary.bytes, binary.size) == (ssize_t)binary.size)
        module->handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (module->handle)
        module->memory_file = file;
    else
        close(file);
    return module->handle != NULL;
}

static kiln_status load_from_disk(kiln_cpu_module *module, kiln_blob binary) {
    char folder[PATH_MAX], path[PATH_MAX];
    if (!kiln_scratch_create(folder)) return fail_without_scratch();
    if (!kiln_path_join(path, folder, "kernel.so") || !kiln_file_write(path, &binary, 1))
        fail_without_scratch();
    else if (!(module->handle = dlopen(path, RTLD_NOW | RTLD_LOCAL)))
        kiln_fail("a compiled kernel did not load: %s", dlerror());
    kiln_scratch_remove(folder);
    return module->handle ? KILN_OK : KILN_FAILED;
}

kiln_cpu_module *kiln_cpu_compile(const char *source, bool quickly) {
    KILN_SCOPED_BY(kiln_blob_free) kiln_blob binary = {0};
    if (fetch(source, quickly, &binary) != KILN_OK) return NULL;
    kiln_cpu_module *module = malloc(sizeof *module);
    if (!module) {
        kiln_fail_memory();
    } else {
        *module = (kiln_cpu_module){.memory_file = -1};
        if (!load_from_memory(module, binary) && load_from_disk(module, binary) != KILN_OK) {
            free(module);
            module = NULL;
        }
    }
    return module;
}

void *kiln_cpu_symbol(const kiln_cpu_module *module, const char *name) {
    void *address = dlsym(module->handle, name);
    if (!address) kiln_fail("the compiled code has no symbol named %s", name);
    return address;
}

void kiln_cpu_module_destroy(kiln_cpu_module *module) {
    if (!module) return;
    dlclose(module->handle);
    if (module->memory_file >= 0) close(module->memory_file);
    free(module);
}
