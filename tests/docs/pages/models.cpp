/* Runs the fragments of docs/models.md. */
#include "scaffold.h"

static void radon(void *) {
    kiln_tensor county = kiln_codes("county"), basement = kiln_input("basement");
    kiln_tensor y = kiln_input("log_radon"), level = kiln_full(1.0, kiln_levels("county"));
    kiln_tensor slope = kiln_scalar(0.7), sigma = kiln_sample("sigma", kiln_half_normal(1));
#include "page/c.cpp"
}

int main() { expect_site(radon, kiln_data_read("radon.csv"), "y", "(400)"); }
