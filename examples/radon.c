/* Radon in homes: a regression with an intercept for each county, pooled towards their mean.
 *
 *     radon svi --data examples/data/radon.csv --out fit
 */
#include <kiln/kiln.h>

static void radon(void *context) {
    (void)context;
    kiln_tensor basement = kiln_input("basement"), y = kiln_input("log_radon");
    kiln_tensor county = kiln_codes("county"); /* text or numbers, as 0..levels-1 */

    kiln_tensor mu = kiln_sample("mu", kiln_normal(0, 5));
    kiln_tensor tau = kiln_sample("tau", kiln_half_normal(1));
    kiln_tensor slope = kiln_sample("slope", kiln_normal(0, 5));
    kiln_tensor sigma = kiln_sample("sigma", kiln_half_normal(1));
    kiln_tensor level = {0};
    KILN_PLATE("county", kiln_levels("county")) {
        level = kiln_sample("level", kiln_normal(mu, tau));
    }
    KILN_PLATE("homes", kiln_rows()) {
        kiln_tensor mean = kiln_add(kiln_take(level, county, 0), kiln_mul(slope, basement));
        kiln_observe("y", kiln_normal(mean, sigma), y);
    }
}

int main(int argc, char **argv) { return kiln_main(argc, argv, .model = radon); }
