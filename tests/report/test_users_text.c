/* Names, labels and paths stay text in all that Kiln writes. Given arguments, this program hands
 * them to kiln_main. */
#include "base/unicode.h"
#include "inference/svi/fit.h"
#include "tests/support/files.h"

#include <json.h>
#include <kiln/kiln.h>
#include <stdio.h>
#include <stdlib.h>

/* Ends a string, a comment, a line, a tag and a cell, and steers a terminal in three ways. */
#define ODD "\"\\*/\n#error MARK</text><b id='x'>&$(MARK)`%s%n,\x1b[31m\xc2\x9b\xe2\x80\xae"
#define TABLE "t<i>;$MARK\x1b.csv"

static void model(void *context) {
    (void)context;
    kiln_tensor level = {0}, weight = kiln_param("@param" ODD, 1.0);
    kiln_tensor scale = kiln_sample("=scale" ODD, kiln_half_normal(1));
    KILN_PLATE("g", kiln_levels("g")) {
        level = kiln_sample("+level" ODD, kiln_normal(0, 1));
    }
    KILN_PLATE("-rows" ODD, kiln_rows()) {
        kiln_tensor mean = kiln_mul(weight, kiln_take(level, kiln_codes("g"), 0));
        kiln_observe("-y" ODD, kiln_normal(mean, scale), kiln_input("y*/MARK"));
    }
}

static void assert_printable(const char *text) {
    for (const char *at = text, *end = text + strlen(text); at < end;) {
        int32_t c = kiln_utf8_next(&at, end);
        if (c != '\n' && !kiln_is_printable(c)) fail_msg("character %d in:\n%s", c, text);
    }
}

static const files_outcome *run(const char *command, int status) {
    char line[256];
    snprintf(line, sizeof line, "%s --device reference --data " TABLE, command);
    const files_outcome *ran = files_run("/proc/self/exe", line);
    if (status >= 0) assert_exits(ran, status);
    assert_printable(ran->out);
    assert_printable(ran->err);
    return ran;
}

static void assert_no_formula(const char *path) {
    bool quoted = false, starts = true;
    for (const char *at = files_read(path); *at; at++) {
        bool number = *at == '-' && at[1] >= '0' && at[1] <= '9';
        if (starts && strchr("=+-@", *at) && !number) fail_msg("%s has a cell %.20s", path, at);
        starts = (starts && *at == '"') || (!quoted && strchr(",\n", *at));
        quoted ^= *at == '"';
    }
}

static void assert_page_is_inert(const char *path) {
    const char *page = files_read(path);
    assert_printable(page);
    assert_contains(page, "&#60;b id=&#39;x&#39;&#62;");
    assert_contains(page, "&#60;i&#62;");
    assert_true(!strstr(page, "<b id") && !strstr(page, "<i>") && !strstr(page, "MARK<"));
}

static void results_and_messages(void **state) {
    (void)state;
    run("svi --steps 5 --rate 0.1 --draws 20 --out fit\x1b", 0);
    assert_page_is_inert("fit\x1b/report.html");
    assert_contains(files_read("fit\x1b/report.html"), "--out $&#39;fit\\033&#39;");
    assert_no_formula("fit\x1b/summary.csv");
    assert_no_formula("fit\x1b/draws-1.csv");
    assert_contains(
        run("nuts --chains 2 --warmup 20 --draws 20 --max-depth 3 --out chains", -1)->err,
        "warning: ");
    assert_page_is_inert("chains/report.html");
    assert_no_formula("chains/draws-2.csv");
    run("predict --fit fit\x1b --draws 20 --out new", 0);
    assert_page_is_inert("new/report.html");
    run("loglik --fit chains", 0);
    run("loo --fit chains --out chains", 0);
    assert_no_formula("chains/loo.csv");
    run("describe", 0);
    run("svi --init \x1b[2J", 1);
    run("svi --\x1b[2J", 2);
}

static void json_and_dot(void **state) {
    (void)state;
    json_object *point = json_object_new_object();
    json_object_object_add(point, "=scale" ODD, json_object_new_int(1));
    json_object_object_add(point, "+level" ODD, json_tokener_parse("[0, 0]"));
    files_write("point.json", json_object_to_json_string(point));
    json_object *answer = json_tokener_parse(run("logp --at point.json", 0)->out);
    assert_non_null(
        json_object_object_get(json_object_object_get(answer, "gradient"), "=scale" ODD));
    json_object_put(point);
    json_object_put(answer);

    bool quoted = false;
    int marks = 0;
    for (const char *at = run("describe --dot", 0)->out; *at; at++) {
        if (strncmp(at, "MARK", 4) == 0) marks += quoted ? 1 : 1000;
        quoted ^= *at == '"';
        at += quoted && *at == '\\';
    }
    assert_true(!quoted && marks == 2 * 5); /* in four sites and a plate */
}

/* Only this source and fixed options reach a compiler, which no shell starts. */
static void kernels_hold_no_name(void **state) {
    (void)state;
    kiln_data *data = kiln_data_read(TABLE);
    kiln_svi *fit =
        kiln_svi_create(.model = model, .data = data, .device = "reference", .rate = 0.1);
    assert_non_null(fit);
    for (kiln_backend_kind backend = KILN_CPU; backend <= KILN_CUDA; backend++) {
        kiln_program_spec spec = kiln_job_spec(&fit->job, 1);
        spec.device.backend = backend;
        kiln_text source = {0};
        assert_ok(kiln_program_plan(&spec, &(kiln_program_facts){0}, NULL, &source));
        assert_true(source.length > 1000);
        assert_null(strstr(kiln_text_string(&source), "MARK"));
        kiln_text_free(&source);
    }
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

static int set_up(void **state) {
    int status = files_enter_folder(state);
    files_write(TABLE, "g,y*/MARK\n=<i>\x1b[0m,1\n\"@\"\"\xc2\x9b\n\"\"x\",2\n=<i>\x1b[0m,3\n");
    return status;
}

int main(int argc, char **argv) {
    if (argc > 2) return kiln_main(argc, argv, .model = model);
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    const struct CMUnitTest tests[] = {cmocka_unit_test(results_and_messages),
                                       cmocka_unit_test(json_and_dot),
                                       cmocka_unit_test(kernels_hold_no_name)};
    return cmocka_run_group_tests(tests, set_up, files_leave_folder);
}
