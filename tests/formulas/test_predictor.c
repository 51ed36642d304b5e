/* Linear predictors and varying effects: their values, priors and sites, and kiln-regression. */
#include "tests/ppl/tracing.h"
#include "tests/support/files.h"

#include <kiln/kiln.h>
#include <stdio.h>
#include <stdlib.h>

#define REGRESSION KILN_TEST_BINARY_DIR "/examples/kiln-regression"
#define RENTS KILN_TEST_SOURCE_DIR "/examples/data/rents.csv"

static const char table[] = "g,h,x,y\na,u,1,2\nb,u,3,1\na,v,1,4\nb,v,3,0\nb,v,1,1\na,u,3,1\n";
static const double x[] = {1, 3, 1, 3, 1, 3}; /* its mean is 2, and its deviation 1 */
static const int g[] = {0, 1, 0, 1, 1, 0}, h[] = {0, 0, 1, 1, 1, 0};

typedef struct request {
    const char *formula;
    kiln_centering centering;
    int64_t batch;
} request;

static void regression(void *context) {
    const request *r = context;
    kiln_tensor all =
        kiln_predictor(r->formula, .location = 1, .scale = 2, .centering = r->centering);
    kiln_deterministic("all", all);
    kiln_tensor y = kiln_input("y");
    KILN_PLATE("rows", kiln_rows(), .batch = r->batch) {
        kiln_observe("y", kiln_normal(kiln_subsample(all, 0), 1), kiln_subsample(y, 0));
    }
}

static kiln_trace *trace_of(kiln_model model, request r, const kiln_data *data) {
    kiln_trace *trace = kiln_trace_create(.model = model, .context = &r, .data = data, .seed = 3);
    require_no_error();
    return trace;
}

static double log_prob_of(const kiln_trace *trace, const char *site, int count, int element) {
    double values[4];
    assert_ok(kiln_trace_log_probs(trace, site, values, count));
    return values[element];
}

static double log_normal(double value, double sd) {
    return LOG_PHI_0 - log(sd) - value * value / (2 * sd * sd);
}

TEST(the_predictor_is_the_sum_of_its_sites) {
    kiln_data *data = files_read_data("table.csv", table);
    for (kiln_centering form = KILN_CENTERED; form <= KILN_NON_CENTERED; form++) {
        kiln_trace *trace = trace_of(
            regression, (request){"y ~ h + I(4 * x) + offset(log(x)) + (x | g)", form, 0}, data);
        double all[6], b[2], level[2], slope[2];
        assert_ok(kiln_trace_values(trace, "all", all, 6));
        assert_ok(kiln_trace_values(trace, "b", b, 2));
        assert_ok(kiln_trace_values(trace, "r_g", level, 2));
        assert_ok(kiln_trace_values(trace, "r_g_x", slope, 2));
        for (int i = 0; i < 6; i++)
            assert_close(all[i],
                         value_of(trace, "intercept") + b[0] * h[i] + b[1] * 4 * x[i] + log(x[i]) +
                             level[g[i]] + slope[g[i]] * x[i],
                         1e-12, 0);
        assert_close(log_prob_of(trace, "b", 2, 0), log_normal(b[0], 5), 1e-12, 0);
        assert_close(log_prob_of(trace, "b", 2, 1), log_normal(b[1], 1.25), 1e-12, 0);
        assert_close(log_prob_of(trace, "intercept_at_means", 1, 0),
                     log_normal(value_of(trace, "intercept") + 8 * b[1] - 1, 5), 1e-12, 0);
        double sd = value_of(trace, "sd_g"), slope_sd = value_of(trace, "sd_g_x");
        assert_close(log_prob_of(trace, "sd_g", 1, 0), log(0.5) - sd / 2, 1e-12, 0);

        /* The two effects of a level are bivariate normal. */
        double r = value_of(trace, "cor_g_intercept_x"), u = level[1] / sd, v = slope[1] / slope_sd;
        double standard = 2 * LOG_PHI_0 - (u * u - 2 * r * u * v + v * v) / (2 * (1 - r * r));
        if (form == KILN_CENTERED)
            assert_close(log_prob_of(trace, "r_g", 2, 1) + log_prob_of(trace, "r_g_x", 2, 1),
                         standard - log(sd * slope_sd * sqrt(1 - r * r)), 1e-10, 0);
        else
            assert_close(log_prob_of(trace, "z_g", 2, 1) + log_prob_of(trace, "z_g_x", 2, 1),
                         standard, 1e-10, 0);
        kiln_trace_destroy(trace);
    }
    kiln_data_destroy(data);
}

MODEL(own_priors) { kiln_deterministic("all", kiln_varying("x || g", .sd = kiln_normal(0, 3))); }

TEST(priors_can_be_replaced_and_two_bars_drop_the_correlation) {
    kiln_data *data = files_read_data("table.csv", table);
    kiln_trace *trace = trace_of(own_priors, (request){0}, data);
    assert_null(kiln_trace_find(trace, "cholesky_g"));
    assert_null(kiln_trace_find(trace, "intercept"));
    assert_close(log_prob_of(trace, "sd_g_x", 1, 0), log_normal(value_of(trace, "sd_g_x"), 3),
                 1e-12, 0);
    kiln_trace_destroy(trace);
    kiln_data_destroy(data);
}

TEST(nested_groups_have_an_effect_for_each_pair) {
    kiln_data *data = files_read_data("table.csv", table);
    kiln_trace *trace = trace_of(regression, (request){"0 + (1 | g/h)", 0, 0}, data);
    double all[6], outer[2], inner[4];
    assert_ok(kiln_trace_values(trace, "all", all, 6));
    assert_ok(kiln_trace_values(trace, "r_g", outer, 2));
    assert_ok(kiln_trace_values(trace, "r_g:h", inner, 4));
    for (int i = 0; i < 6; i++)
        assert_close(all[i], outer[g[i]] + inner[2 * g[i] + h[i]], 1e-12, 0);
    kiln_trace_destroy(trace);
    kiln_data_destroy(data);
}

TEST(groups_within_groups_sample_their_total) {
    kiln_data *data = files_read_data("old.csv", "class,school,y\na,Q,1\nb,P,2\nc,Q,0\na,Q,1\n");
    request r = {"0 + (1 | class) + (1 | school)", KILN_CENTERED, 0};
    kiln_trace *trace = trace_of(regression, r, data);
    double own[3], outer[2], total[3];
    assert_ok(kiln_trace_values(trace, "r_class", own, 3));
    assert_ok(kiln_trace_values(trace, "r_school", outer, 2));
    assert_ok(kiln_trace_values(trace, "total_class", total, 3));
    for (int i = 0; i < 3; i++) {
        assert_close(total[i], own[i] + outer[i != 1], 1e-12, 0);
        assert_close(log_prob_of(trace, "total_class", 3, i),
                     log_normal(own[i], value_of(trace, "sd_class")), 1e-10, 0);
    }
    kiln_trace_destroy(trace);

    /* A class that has moved keeps its own effect, and a new one gets one. */
    kiln_data *later = files_read_data("new.csv", "class,school\na,P\nd,Q\nb,R\n");
    kiln_svi *fit = kiln_svi_create(.model = regression, .context = &r, .data = data,
                                    .device = "reference", .rate = 0.05, .plain_start = true);
    kiln_draws *draws = fit ? kiln_svi_draws(fit, 1) : NULL;
    require_no_error();
    kiln_draws *ahead = kiln_predict(.model = regression, .context = &r, .data = later,
                                     .posterior = draws, .device = "reference", .draws = 1);
    require_no_error();
    const double *classes = kiln_draws_find(ahead, "r_class")->draws;
    const double *schools = kiln_draws_find(ahead, "r_school")->draws;
    assert_close(classes[0], kiln_draws_find(draws, "r_class")->draws[0], 1e-6, 0);
    for (int i = 0; i < 3; i++)
        assert_close(kiln_draws_find(ahead, "all")->draws[i],
                     classes[i == 1 ? 3 : i / 2] + schools[i], 1e-5, 0);
    kiln_draws_destroy(ahead);
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
    kiln_data_destroy(later);
    kiln_data_destroy(data);
}

static bool has_site(const char *formula, const kiln_data *data, const char *site) {
    kiln_trace *trace = trace_of(regression, (request){formula, KILN_CENTERED, 0}, data);
    bool found = kiln_trace_find(trace, site) != NULL;
    kiln_trace_destroy(trace);
    return found;
}

/* In the pupils' totals, the intercept could not trade against the mean of the two markers. */
TEST(only_a_coarsest_long_grouping_takes_the_intercept) {
    kiln_text text = {0};
    kiln_text_add(&text, "pupil,marker,y\n");
    for (int i = 0; i < 300; i++) kiln_text_add(&text, "p%d,m%d,1\n", i / 2, i % 2);
    kiln_data *data = files_read_data("marks.csv", kiln_text_string(&text));
    assert_true(has_site("(1 | pupil)", data, "total_pupil"));
    assert_false(has_site("(1 | pupil) + (1 | marker)", data, "total_pupil"));
    kiln_data_destroy(data);
    kiln_text_free(&text);
}

TEST(sites_give_way_to_columns) {
    kiln_data *data = files_read_data("names.csv", "g,g_x,terms,x,y\na,u,p,1,2\nb,v,q,3,1\n");
    assert_true(has_site("sd_g ~ (1 | g)", data, "sd_g_"));
    assert_true(has_site("(x || g) + (1 | g_x)", data, "r_g_x_"));
    assert_true(has_site("x + (1 | terms)", data, "r_terms"));
    request twice = {"(1 | g) + (x | g)", 0, 0};
    assert_null(kiln_trace_create(.model = regression, .data = data, .context = &twice));
    assert_error_contains("an earlier term already lets one of these vary by 'g'");
    kiln_data_destroy(data);
}

TEST(workers_agree_on_minibatches) {
    kiln_data *data = files_read_data("table.csv", table);
    request r = {"h * x + bs(y, df = 4) + (x | g)", 0, 4};
    double losses[2];
    for (int workers = 1; workers <= 2; workers++) {
        kiln_svi *fit =
            kiln_svi_create(.model = regression, .context = &r, .data = data, .device = "reference",
                            .workers = workers, .rate = 0.05, .plain_start = true);
        require_no_error();
        assert_ok(kiln_svi_run(fit, 5));
        assert_string_equal(kiln_svi_facts_of(fit)->sharded_plate, "rows");
        losses[workers - 1] = kiln_svi_losses(fit)[4];
        kiln_svi_destroy(fit);
    }
    assert_close(losses[1], losses[0], 0, 1e-6);
    kiln_data_destroy(data);
}

/* ---- The program ---- */

static const files_outcome *run(const char *arguments) {
    if (!files_exist(REGRESSION)) skip(); /* the build left the examples out */
    return files_run(REGRESSION, arguments);
}

/* The estimates and standard errors are those of lme4 1.1-31 on the same file. */
TEST(the_program_agrees_with_lme4_and_predicts_a_new_group) {
#define FORMULA " log(rent)~log(area)+balcony+(1|district) --device cpu --workers 1 "
    assert_exits(run("svi" FORMULA "--out fit --data " RENTS), 0);
    assert_close(files_summary("fit/summary.csv", "b[log(area)]", "mean"), 0.8164, 0.005, 0);
    assert_close(files_summary("fit/summary.csv", "b[log(area)]", "sd"), 0.0191, 0, 0.15);
    assert_close(files_summary("fit/summary.csv", "b[balconyyes]", "mean"), 0.041, 0.004, 0);
    assert_contains(files_read("fit/report.html"), "log(rent)~log(area)+balcony+(1|district)");
    files_write("new.csv", "district,area,balcony\nDocks,60,no\nKingsmead,60,no\n");
    assert_exits(run("predict" FORMULA "--fit fit --data new.csv --out new --device reference"), 0);
    assert_true(files_summary("new/summary.csv", "log(rent)[1]", "sd") >
                1.5 * files_summary("new/summary.csv", "log(rent)[0]", "sd"));
    /* These have the fit's sites, or some of them. */
#define FROM_FIT " --fit fit --data new.csv --device reference"
    assert_contains(run("predict rent~log(area)+balcony+(1|district)" FROM_FIT)->err,
                    "another formula");
    assert_contains(run("predict log(rent)~log(area)+balcony" FROM_FIT)->err, "another formula");
}

TEST(every_family_has_a_model) {
    files_write("kinds.csv",
                "x,n,k,p,vote,mood\n1,5,1,0.2,aye,low\n2,6,3,0.5,nay,high\n4,7,2,0.4,aye,mid\n");
    static const char *const cases[][2] = {
        {"p~x --family student", "StudentT"},
        {"p~x --family=lognormal", "LogNormal"},
        {"p~x --family gamma", "Gamma"},
        {"k~offset(log(n)) --family poisson", "Poisson"},
        {"k~x --family negbinomial", "NegativeBinomial"},
        {"vote~x --family bernoulli", "Bernoulli"},
        {"k>1~x --family bernoulli --batch 2", "Bernoulli"},
        {"p~1 --family beta", "Beta"},
        {"cbind(k,n-k)~x --family binomial", "Binomial"},
        {"factor(mood,c('low','mid','high'))~x --family ordinal", "OrderedLogistic"}};
    for (int i = 0; i < COUNT(cases); i++) {
        char arguments[256];
        snprintf(arguments, sizeof arguments, "describe %s --data kinds.csv --device reference",
                 cases[i][0]);
        const files_outcome *ran = run(arguments);
        assert_exits(ran, 0);
        assert_contains(ran->out, cases[i][1]);
    }
    assert_contains(run("svi vote~x --data kinds.csv")->err, "--family bernoulli");
    assert_contains(run("svi k~x+(1|) --data kinds.csv")->err, "\n    k~x+(1|)\n           ^");
    assert_contains(run("svi k~x+k --data kinds.csv")->err, "the outcome cannot also be a term");
    assert_contains(run("svi k~. --data kinds.csv")->err, "list them");
    assert_contains(run("svi mood~x --family ordinal --data kinds.csv")->err,
                    "factor(mood, levels = c(...))");
    assert_exits(run("svi --data kinds.csv"), 2);
}

/* Two of the outcome's labels are also those of a factor, and new rows lack the outcome. */
TEST(an_outcome_of_labels_is_predicted_by_label) {
    files_write("moods.csv", "mood,stars,pay\nlow,1,low\nlow,1,low\nlow,1,low\nmid,2,low\n"
                             "mid,2,high\nhigh,7.5,high\nhigh,7.5,high\nhigh,7.5,high\n");
    files_write("pay.csv", "pay\nhigh\n");
#define BY_PAY "~pay --family ordinal --device reference "
#define FIT "--data moods.csv --guide map --steps 200 --draws 4 --out "
    assert_exits(run("svi factor(mood,c('low','mid','high'))" BY_PAY FIT "moods"), 0);
    const files_outcome *ran = run("predict factor(mood,c('low','mid','high'))" BY_PAY
                                   "--data pay.csv --fit moods --out mood");
    assert_exits(ran, 0);
    assert_null(strstr(ran->err, "codes"));
    assert_contains(files_read("mood/predicted-labels.csv"), "probability\nmood[0],high,");
    assert_exits(run("svi factor(stars)" BY_PAY FIT "stars"), 0);
    ran = run("predict factor(stars)" BY_PAY "--data pay.csv --fit stars --out star");
    assert_exits(ran, 0);
    assert_null(strstr(ran->err, "codes"));
    assert_contains(files_read("star/predicted-labels.csv"), "probability\nstars[0],7.5,");
    assert_contains(files_read("star/draws-1.csv"), "7.5\n");
}

TEST(a_formula_leaves_no_text_in_generated_code) {
    files_write("odd.csv", "y,zebra*/,zebra_group\n1,1,zebra1\n2,4,zebra2\n4,2,zebra1\n");
    if (!files_exist(REGRESSION)) skip();
    files_write(
        "dump.sh",
        "KILN_DUMP=source " REGRESSION " svi 'y ~ log(`zebra*/`) * zebra_group + "
        "(1 | zebra_group)' --data odd.csv --device cpu --workers 1 --plain-start --steps 1 "
        "2>&1 >/dev/null | grep -v '^warning: ' >source.txt\n");
    files_run("/bin/sh", "dump.sh");
    assert_contains(files_read("source.txt"), "for (");
    assert_null(strstr(files_read("source.txt"), "zebra"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_predictor_is_the_sum_of_its_sites),
        cmocka_unit_test(priors_can_be_replaced_and_two_bars_drop_the_correlation),
        cmocka_unit_test(nested_groups_have_an_effect_for_each_pair),
        cmocka_unit_test(groups_within_groups_sample_their_total),
        cmocka_unit_test(only_a_coarsest_long_grouping_takes_the_intercept),
        cmocka_unit_test(sites_give_way_to_columns),
        cmocka_unit_test(workers_agree_on_minibatches),
        cmocka_unit_test(the_program_agrees_with_lme4_and_predicts_a_new_group),
        cmocka_unit_test(every_family_has_a_model),
        cmocka_unit_test(an_outcome_of_labels_is_predicted_by_label),
        cmocka_unit_test(a_formula_leaves_no_text_in_generated_code)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
