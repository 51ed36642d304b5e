/* Compiles one kernel that can call each function of tensor/kernels/, and runs it. */
#include "tests/support/probe.h"

#include "tensor/toolchain/cpu_compiler.h"
#include "tensor/toolchain/cuda_compiler.h"
#include "tensor/toolchain/cuda_driver.h"
#include "tensor/toolchain/embedded.h"
#include "tensor/toolchain/library.h"
#include "tensor/toolchain/process.h"
#include "tests/support/devices.h"

#include <stdlib.h>
#include <string.h>

enum { SCALAR = 1, VECTOR = 2, BOTH = SCALAR | VECTOR };

#define STREAM KILN_QUOTE(KILN_PROBE_STEP) ", " KILN_QUOTE(KILN_PROBE_KEY)
#define ADDRESS "index, index % 5, " STREAM
#define LONG_ADDRESS "whole, __builtin_convertvector(whole % 5, vi32), " STREAM

/* clang-format off */
static const struct {
    const char *name, *arguments;
    int forms;
} functions[] = {
    {"abs", "x", BOTH}, {"sqrt", "x", BOTH}, {"exp", "x", BOTH}, {"expm1", "x", BOTH},
    {"log", "x", BOTH}, {"log1p", "x", BOTH}, {"sigmoid", "x", BOTH}, {"softplus", "x", BOTH},
    {"tanh", "x", BOTH}, {"floor", "x", BOTH}, {"lgamma", "x", BOTH}, {"digamma", "x", BOTH},
    {"minimum", "x, y", BOTH}, {"maximum", "x, y", BOTH},
    {"uniform", ADDRESS, BOTH}, {"normal", ADDRESS, BOTH}, {"normal_long", LONG_ADDRESS, VECTOR},
    {"sin", "x", BOTH}, {"cos", "x", BOTH}, {"tan", "x", BOTH}, {"asin", "x", BOTH},
    {"acos", "x", BOTH}, {"sinh", "x", BOTH}, {"cosh", "x", BOTH}, {"asinh", "x", BOTH},
    {"acosh", "x", BOTH}, {"atanh", "x", BOTH}, {"erf", "x", BOTH}, {"trigamma", "x", SCALAR},
    {"pow", "x, y", BOTH}, {"log_gamma_slope", "x, y", SCALAR},
    {"log_gamma", ADDRESS ", y", SCALAR}, {"poisson", ADDRESS ", y", SCALAR},
    {"sum_lanes", "x", VECTOR}, {"max_lanes", "x", VECTOR}, {"select", "x < y, x, y", VECTOR},
};
/* clang-format on */
enum { FUNCTION_COUNT = sizeof functions / sizeof *functions };

#define SIGNATURE "void probe(int function, const f64 *a, const f64 *b, f64 *results, int count)"
typedef void probe_function(int, const double *, const double *, double *, int);

static const kiln_probe_target *open_target;
static kiln_cpu_module *cpu_module;

static int form_of(const kiln_probe_target *target) {
    return target->vector_bytes ? VECTOR : SCALAR;
}

static void add_cases(kiln_text *text, const kiln_probe_target *target, const char *suffix) {
    kiln_text_add(text, "switch (function) {\n");
    for (int i = 0; i < FUNCTION_COUNT; i++)
        if (functions[i].forms & form_of(target))
            kiln_text_add(text, "case %d: r = k_%s_%s(%s) - zero; break;\n", i, functions[i].name,
                          suffix, functions[i].arguments);
    kiln_text_add(text, "}\n");
}

static void add_optional_files(kiln_text *text) {
    kiln_add_embedded(text, "circular.h");
    kiln_add_embedded(text, "error.h");
}

static void add_scalar_probe(kiln_text *text, const kiln_probe_target *target) {
    const char *real = target->bits == 32 ? "f32" : "f64";
    kiln_add_cuda_prelude(text); /* which is also the scalar part of the CPU's */
    add_optional_files(text);
    if (target->cuda)
        kiln_text_add(text, "extern \"C\" __global__ " SIGNATURE " {\n"
                            "for (int i = threadIdx.x; i < count; i += blockDim.x) {\n");
    else
        kiln_text_add(text, SIGNATURE " {\nfor (int i = 0; i < count; i++) {\n");
    kiln_text_add(text, "%s x = a[i], y = b[i], zero = 0, r = 0;\ni64 index = a[i];\n", real);
    add_cases(text, target, real);
    kiln_text_add(text, "results[i] = r;\n}}\n");
}

static void add_vector_probe(kiln_text *text, const kiln_probe_target *target) {
    if (target->portable) kiln_text_add(text, "#define K_PORTABLE\n");
    kiln_add_cpu_prelude(text, target->bits, 8 * target->vector_bytes / target->bits);
    add_optional_files(text);
    kiln_text_add(text, SIGNATURE
                  " {\nfor (int i = 0; i < count; i += K_LANES) {\n"
                  "vreal x, y, zero = {0}, r = zero;\nvi32 index;\nvi64 whole;\n"
                  "for (int lane = 0; lane < K_LANES; lane++) {\n"
                  "int at = i + lane < count ? i + lane : count - 1;\n"
                  "x[lane] = a[at], y[lane] = b[at], index[lane] = whole[lane] = a[at];\n}\n");
    add_cases(text, target, "v");
    kiln_text_add(text, "for (int lane = 0; lane < K_LANES && i + lane < count; lane++)\n"
                        "results[i + lane] = r[lane];\n}}\n");
}

char *kiln_probe_source(const kiln_probe_target *target) {
    kiln_text text = {0};
    (target->vector_bytes ? add_vector_probe : add_scalar_probe)(&text, target);
    assert_false(text.failed);
    return text.chars;
}

#ifdef KILN_WITH_CUDA
static CUmodule gpu_module;

#define CHECK(call) assert_ok(kiln_cuda_check(kiln_cuda()->call, #call))

static void load_on_gpu(const char *source) {
    CUdevice device = 0;
    CUcontext context = NULL;
    int major = 0, minor = 0;
    CHECK(DeviceGet(&device, 0));
    CHECK(DevicePrimaryCtxRetain(&context, device));
    CHECK(CtxSetCurrent(context));
    CHECK(DeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
    CHECK(DeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device));
    kiln_blob cubin;
    assert_ok(kiln_cuda_compile(source, 10 * major + minor, &cubin));
    CHECK(ModuleLoadData(&gpu_module, cubin.bytes));
    kiln_blob_free(&cubin);
}

static void run_on_gpu(int function, const double *a, const double *b, double *results, int count) {
    size_t bytes = (size_t)count * sizeof(double);
    CUfunction kernel = NULL;
    CUdeviceptr first = 0;
    CHECK(ModuleGetFunction(&kernel, gpu_module, "probe"));
    CHECK(MemAlloc(&first, 3 * bytes));
    CUdeviceptr second = first + bytes, third = second + bytes;
    CHECK(MemcpyHtoD(first, a, bytes));
    CHECK(MemcpyHtoD(second, b, bytes));
    void *arguments[] = {&function, &first, &second, &third, &count};
    CUlaunchConfig one_block = {1, 1, 1, 256, 1, 1, .sharedMemBytes = 0};
    CHECK(LaunchKernelEx(&one_block, kernel, arguments, NULL));
    CHECK(MemcpyDtoH(results, third, bytes));
    CHECK(MemFree(first));
}
#endif

static void load_on_cpu(const char *source, const char *compiler) {
    const char *setting = getenv("KILN_CC");
    char *usual = strdup(setting ? setting : "");
    assert_non_null(usual);
    if (compiler) setenv("KILN_CC", compiler, 1);
    cpu_module = kiln_cpu_compile(source, false);
    setenv("KILN_CC", usual, 1);
    free(usual);
}

const kiln_probe_target *kiln_probe_open(void **state) {
    const kiln_probe_target *target = *state;
    char path[PATH_MAX];
    if (target->cuda) kiln_test_require_gpu();
    if (target->vector_bytes > kiln_cpu_vector_bytes()) skip();
    if (target->compiler && !kiln_process_find(target->compiler, path)) skip();
    kiln_error_clear();
    char *source = kiln_probe_source(target);
#ifdef KILN_WITH_CUDA
    if (target->cuda) load_on_gpu(source);
#endif
    if (!target->cuda) load_on_cpu(source, target->compiler);
    free(source);
    assert_string_equal(kiln_error(), "");
    return open_target = target;
}

int kiln_probe_close(void **state) {
    (void)state;
#ifdef KILN_WITH_CUDA
    if (gpu_module) CHECK(ModuleUnload(gpu_module));
    gpu_module = NULL;
#endif
    kiln_cpu_module_destroy(cpu_module);
    cpu_module = NULL;
    return 0;
}

static int number_of(const char *name) {
    int number = 0;
    while (number < FUNCTION_COUNT && strcmp(functions[number].name, name) != 0) number++;
    assert_true(number < FUNCTION_COUNT);
    return number;
}

bool kiln_probe_has(const char *name) {
    return functions[number_of(name)].forms & form_of(open_target);
}

void kiln_probe(const char *name, const double *a, const double *b, double *results, int count) {
    assert_true(kiln_probe_has(name));
#ifdef KILN_WITH_CUDA
    if (open_target->cuda) {
        run_on_gpu(number_of(name), a, b ? b : a, results, count);
        return;
    }
#endif
    probe_function *probe = (probe_function *)kiln_cpu_symbol(cpu_module, "probe");
    assert_non_null(probe);
    probe(number_of(name), a, b ? b : a, results, count);
}

double kiln_probe_one(const char *name, double a, double b) {
    double result = 0;
    kiln_probe(name, &a, &b, &result, 1);
    return result;
}
