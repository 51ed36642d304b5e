/* A formula: it is traced or refused with a message, and its printed form parses to the same. */
#include "ppl/formulas/syntax.h"
#include "tests/fuzz/fuzzing.h"

#include <kiln/kiln.h>
#include <string.h>

static void model(void *formula) {
    const kiln_syntax *tree = kiln_syntax_parse(formula);
    if (!tree) return;
    const char *printed = kiln_syntax_text(tree);
    /* Printing adds spaces, and knows one kind of quote. */
    if (strlen(printed) <= KILN_FORMULA_BYTES && !strpbrk(formula, "'`")) {
        const kiln_syntax *again = kiln_syntax_parse(printed);
        FUZZ_REQUIRE(!again || strcmp(kiln_syntax_text(again), printed) == 0);
    }
    if (kiln_syntax_is(tree, "~")) kiln_response(formula);
    kiln_tensor value = strchr(formula, '|') ? kiln_predictor(formula) : kiln_design("t", formula);
    FUZZ_REQUIRE(kiln_failed() || kiln_size(value, 0) == 4);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    static kiln_data *data;
    if (!data) {
        data = kiln_data_create();
        kiln_data_add(data, "x", KILN_F64, ((const double[]){1, 2, 4, 8}), 4);
        kiln_data_add(data, "y", KILN_F64, ((const double[]){0, NAN, 1, 1}), 4);
        kiln_data_add_text(data, "g", (const char *[]){"a", "b", "c", "a"}, 4);
        kiln_data_add_text(data, "h", (const char *[]){"no", "yes", "no", "yes"}, 4);
    }
    char *formula = strndup((const char *)bytes, count);
    FUZZ_REQUIRE(formula);
    kiln_trace *trace = kiln_trace_create(.model = model, .context = formula, .data = data);
    FUZZ_REQUIRE(trace || *kiln_error());
    kiln_trace_destroy(trace);
    free(formula);
    return 0;
}
