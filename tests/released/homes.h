/* The README's regression, with a frozen mean so that its training record holds one. */
#ifndef HOMES_H
#define HOMES_H

#include <kiln/kiln.h>

static void homes(void *context) {
    (void)context;
    kiln_tensor age = kiln_input("age"), county = kiln_codes("county");
    kiln_tensor centred = kiln_sub(age, kiln_frozen("centre", kiln_mean(age, 0)));
    kiln_tensor slope = kiln_sample("slope", kiln_normal(0, 5));
    kiln_tensor sigma = kiln_sample("sigma", kiln_half_normal(1));
    kiln_tensor level = {0};
    KILN_PLATE("county", kiln_levels("county")) {
        level = kiln_sample("level", kiln_normal(0, 5));
    }
    KILN_PLATE("homes", kiln_rows()) {
        kiln_tensor mean = kiln_add(kiln_take(level, county, 0), kiln_mul(slope, centred));
        kiln_observe("y", kiln_normal(kiln_deterministic("mean", mean), sigma), kiln_input("y"));
    }
}

#endif
