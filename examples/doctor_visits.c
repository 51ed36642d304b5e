/* Does paying more for care mean fewer visits to the doctor? A negative binomial regression on the
 * RAND Health Insurance Experiment, with a level for each insurance plan.
 *
 *     doctor_visits svi --data examples/data/randhie.csv --out fit
 */
#include <kiln/kiln.h>

static void doctor_visits(void *context) {
    (void)context;
    kiln_tensor x = kiln_standardize(
        "x", kiln_columns("idp", "lpi", "fmde", "physlm", "disea", "hlthg", "hlthf", "hlthp"));
    kiln_tensor plan = kiln_codes("lncoins"); /* the log of the coinsurance percentage plus one */

    kiln_tensor beta = kiln_sample("beta", kiln_iid(kiln_normal(0, 1), kiln_size(x, 1)));
    kiln_tensor phi = kiln_sample("phi", kiln_log_normal(0, 1));
    kiln_tensor level = {0};
    /* A plate that bears a coded column's name labels its elements: level[3.258096]. */
    KILN_PLATE("lncoins", kiln_levels("lncoins")) {
        level = kiln_sample("level", kiln_normal(0, 2));
    }
    KILN_PLATE("people", kiln_rows()) {
        kiln_tensor mean = kiln_exp(kiln_add(kiln_take(level, plan, 0), kiln_matmul(x, beta)));
        kiln_observe("mdvis", kiln_negative_binomial2(mean, phi), kiln_input("mdvis"));
    }
}

int main(int argc, char **argv) {
    return kiln_main(argc, argv, .model = doctor_visits,
                     .about = "Doctor visits in the RAND Health Insurance Experiment.");
}
