/* Compiles CUDA C with NVRTC. */
#include "tensor/toolchain/cuda_compiler.h"

#include "base/error.h"

#ifdef KILN_WITH_CUDA
#include "tensor/machine/machine.h"
#include "tensor/toolchain/cuda_toolkit.h"
#include "tensor/toolchain/files.h"
#include "tensor/toolchain/library.h"

#include <cuda.h>
#include <dlfcn.h>
#include <nvrtc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PHILOX_HEADER "curand_philox4x32_x.h"
#define OPTIONS "--prec-div=false", "--prec-sqrt=false", "--ftz=false", "--disable-warnings"

/* clang-format off */
#define NVRTC_FUNCTIONS(X) \
    X(Version) X(GetErrorString) X(CreateProgram) X(DestroyProgram) X(CompileProgram) \
    X(GetProgramLogSize) X(GetProgramLog) X(GetCUBINSize) X(GetCUBIN) \
    X(GetNumSupportedArchs) X(GetSupportedArchs)
/* clang-format on */

typedef struct nvrtc_api {
#define MEMBER(name) __typeof__(nvrtc##name) *(name);
    NVRTC_FUNCTIONS(MEMBER)
} nvrtc_api;

/* Finding NVRTC is apart from loading it: its file identifies it, so a cache hit loads nothing. */
static pthread_once_t find_once = PTHREAD_ONCE_INIT, load_once = PTHREAD_ONCE_INIT;
static char library_path[PATH_MAX], include_folder[PATH_MAX], target_folder[PATH_MAX];
static bool has_library, has_header;
static kiln_library library;
static nvrtc_api nvrtc;

/* NVRTC opens its builtins by name, which fails if the loader does not search its folder. */
static void preload_builtins(void) {
    const char *slash = strrchr(library_path, '/');
    int major = 0, minor = 0;
    char path[PATH_MAX];
    if (slash && nvrtc.Version(&major, &minor) == NVRTC_SUCCESS &&
        snprintf(path, sizeof path, "%.*s/libnvrtc-builtins.so.%d.%d", (int)(slash - library_path),
                 library_path, major, minor) < PATH_MAX)
        dlopen(path, RTLD_LAZY | RTLD_LOCAL);
}

static void load(void) {
#define SYMBOL(name) {KILN_QUOTE(nvrtc##name), offsetof(nvrtc_api, name)},
    static const kiln_symbol symbols[] = {NVRTC_FUNCTIONS(SYMBOL)};
    if (kiln_library_load(&library, library_path, symbols, sizeof symbols / sizeof *symbols,
                          &nvrtc))
        preload_builtins();
}

static void find(void) {
    char name[32];
    snprintf(name, sizeof name, "libnvrtc.so.%d", CUDA_VERSION / 1000);
    has_library = kiln_toolkit_library(name, library_path);
    if (!has_library) {
        snprintf(library_path, sizeof library_path, "%s", name);
        pthread_once(&load_once, load);
        Dl_info found;
        has_library = library.handle && dladdr((void *)nvrtc.Version, &found);
        if (has_library) snprintf(library_path, sizeof library_path, "%s", found.dli_fname);
    }
    has_header =
        has_library && kiln_toolkit_include_folder(PHILOX_HEADER, library_path, include_folder);
    /* That header includes this one, which CUDA 12's wheels keep in another folder. */
    if (has_header && !kiln_toolkit_include_folder("nv/target", library_path, target_folder))
        snprintf(target_folder, sizeof target_folder, "%s", include_folder);
}

bool kiln_cuda_compiler_found(void) {
    pthread_once(&find_once, find);
    return has_library && has_header;
}

static kiln_status fail_without_nvrtc(void) {
    return kiln_fail("NVRTC did not load (%s): install the CUDA toolkit, or set CUDA_HOME to its "
                     "folder",
                     library.problem);
}

static kiln_status fail_with_log(nvrtcProgram program, nvrtcResult result, int architecture) {
    size_t size = 0;
    char *log = NULL;
    if (program && nvrtc.GetProgramLogSize(program, &size) == NVRTC_SUCCESS)
        log = calloc(size + 1, 1);
    if (log) nvrtc.GetProgramLog(program, log);
    kiln_fail("compiling a kernel for sm_%d failed (%s):\n%.2000s", architecture,
              nvrtc.GetErrorString(result), log ? log : "");
    free(log);
    return KILN_FAILED;
}

typedef struct compilation {
    const char *source;
    int architecture;
} compilation;

static nvrtcResult run_nvrtc(const compilation *job, nvrtcProgram *program, kiln_blob *cubin) {
    char target[48], include[PATH_MAX + 16], include_cccl[PATH_MAX + 16],
        include_target[PATH_MAX + 16];
    snprintf(target, sizeof target, "--gpu-architecture=sm_%d%s", job->architecture,
             job->architecture == KILN_HOPPER ? "a" : "");
    snprintf(include, sizeof include, "-I%s", include_folder);
    snprintf(include_cccl, sizeof include_cccl, "-I%s/cccl", include_folder);
    snprintf(include_target, sizeof include_target, "-I%s", target_folder);
    const char *options[] = {target, include, include_cccl, include_target, OPTIONS};
    nvrtcResult result = nvrtc.CreateProgram(program, job->source, "kernel.cu", 0, NULL, NULL);
    if (result == NVRTC_SUCCESS)
        result = nvrtc.CompileProgram(*program, sizeof options / sizeof *options, options);
    if (result == NVRTC_SUCCESS) result = nvrtc.GetCUBINSize(*program, &cubin->size);
    if (result != NVRTC_SUCCESS) return result;
    cubin->bytes = malloc(cubin->size);
    return cubin->bytes ? nvrtc.GetCUBIN(*program, cubin->bytes) : NVRTC_ERROR_OUT_OF_MEMORY;
}

static kiln_status compile(void *context, kiln_blob *cubin) {
    const compilation *job = context;
    pthread_once(&load_once, load);
    if (!library.handle) return fail_without_nvrtc();
    nvrtcProgram program = NULL;
    nvrtcResult result = run_nvrtc(job, &program, cubin);
    if (result != NVRTC_SUCCESS) {
        fail_with_log(program, result, job->architecture);
        kiln_blob_free(cubin);
    }
    if (program) nvrtc.DestroyProgram(&program);
    return result == NVRTC_SUCCESS ? KILN_OK : KILN_FAILED;
}

/* The result is an array of int, in increasing order. */
static kiln_status list_architectures(void *unused, kiln_blob *list) {
    (void)unused;
    pthread_once(&load_once, load);
    if (!library.handle) return fail_without_nvrtc();
    int count = 0;
    nvrtc.GetNumSupportedArchs(&count);
    *list = (kiln_blob){calloc((size_t)count + 1, sizeof(int)), (size_t)count * sizeof(int)};
    if (!list->bytes) return kiln_fail_memory();
    nvrtc.GetSupportedArchs(list->bytes);
    return KILN_OK;
}

static kiln_status check_listed(const int *listed, size_t count, int architecture) {
    for (size_t i = 0; i < count; i++)
        if (listed[i] == architecture) return KILN_OK;
    return kiln_fail("this toolkit's NVRTC cannot compile for a GPU of compute capability %d.%d "
                     "(sm_%d); for that GPU, build Kiln with %s CUDA toolkit",
                     architecture / 10, architecture % 10, architecture,
                     count > 0 && architecture < listed[0] ? "an older" : "a newer");
}

kiln_status kiln_cuda_compiler_check(int architecture) {
    if (!kiln_cuda_compiler_found()) {
        if (!has_library) return fail_without_nvrtc();
        return kiln_fail("kernels include cuRAND's " PHILOX_HEADER ", which was not found: install "
                         "cuRAND's headers, or set CUDA_HOME to the CUDA toolkit's folder");
    }
    KILN_SCOPED_TEXT key = {0};
    kiln_file_identity(&key, library_path);
    kiln_text_add(&key, "architectures\n");
    KILN_SCOPED_BY(kiln_blob_free) kiln_blob list = {0};
    kiln_cache_request request = {.key = key.chars, .build = list_architectures};
    kiln_status status = key.failed ? KILN_FAILED : kiln_cache_fetch(&request, &list);
    if (status == KILN_OK) status = check_listed(list.bytes, list.size / sizeof(int), architecture);
    return status;
}

kiln_status kiln_cuda_compile(const char *source, int architecture, kiln_blob *cubin) {
    *cubin = (kiln_blob){0};
    char header[PATH_MAX];
    if (kiln_cuda_compiler_check(architecture) != KILN_OK) return KILN_FAILED;
    if (!kiln_path_join(header, include_folder, PHILOX_HEADER))
        return kiln_fail("the path of cuRAND's headers is too long");
    KILN_SCOPED_TEXT key = {0};
    kiln_file_identity(&key, library_path);
    kiln_file_identity(&key, header);
    kiln_text_add(&key, "%s\nsm_%d\n%s", KILN_QUOTE((OPTIONS)), architecture, source);
    compilation job = {source, architecture};
    kiln_cache_request request = {.key = key.chars, .build = compile, .context = &job};
    return key.failed ? KILN_FAILED : kiln_cache_fetch(&request, cubin);
}

#else

bool kiln_cuda_compiler_found(void) { return false; }

kiln_status kiln_cuda_compiler_check(int architecture) {
    (void)architecture;
    return kiln_fail("this build of Kiln has no CUDA support: build it with the CUDA toolkit");
}

kiln_status kiln_cuda_compile(const char *source, int architecture, kiln_blob *cubin) {
    (void)source;
    *cubin = (kiln_blob){0};
    return kiln_cuda_compiler_check(architecture);
}

#endif
