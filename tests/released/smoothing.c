/* A scan, as the manual had it. */
#include <kiln/kiln.h>

static void smoothing(void *context) {
    (void)context;
    kiln_tensor rate = kiln_sample("rate", kiln_beta(2, 2));
    kiln_tensor sigma = kiln_sample("sigma", kiln_half_normal(1));
    kiln_tensor y = kiln_input("sales"), level = kiln_scalar(0);
    KILN_SCAN("time", kiln_rows(), &level) {
        kiln_tensor now = kiln_at(y, kiln_plate_index("time"));
        now = kiln_observe("y", kiln_normal(level, sigma), now);
        level = kiln_add(level, kiln_mul(rate, kiln_sub(now, level)));
    }
    kiln_deterministic("level", kiln_history(level));
}

int main(int argc, char **argv) { return kiln_main(argc, argv, .model = smoothing); }
