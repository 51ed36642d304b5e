/* An amortised guide with a parameter, a frozen value, levels and columns of its own. Linked with
 * Kiln 0.1.0, it wrote encoder_0.1.0/ from homes.csv. */
#include <kiln/kiln.h>

static void model(void *context) {
    (void)context;
    kiln_tensor mean = kiln_sample("mean", kiln_normal(0, 5));
    KILN_PLATE("homes", kiln_rows()) {
        kiln_tensor z = kiln_sample("z", kiln_normal(mean, 3));
        kiln_observe("y", kiln_normal(z, 1), kiln_input("y"));
    }
}

static void guide(void *context) {
    (void)context;
    kiln_sample("mean", kiln_normal(kiln_param("loc", 4.0), 0.5));
    kiln_tensor age = kiln_input("age"), county = kiln_codes("county");
    age = kiln_sub(age, kiln_frozen("centre", kiln_mean(age, 0)));
    kiln_tensor level = kiln_param("level", kiln_full(0.0, kiln_levels("county")));
    KILN_PLATE("homes", kiln_rows()) {
        kiln_tensor shift = kiln_add(kiln_take(level, county, 0), kiln_mul(age, 0.001));
        kiln_sample("z",
                    kiln_normal(kiln_add(kiln_input("y"), kiln_deterministic("shift", shift)), 1));
    }
}

int main(int argc, char **argv) { return kiln_main(argc, argv, .model = model, .guide = guide); }
