/* A user's first model, which packages.sh builds outside the checkout. */
#include <kiln/kiln.h>

static void waiting_times(void *context) {
    (void)context;
    kiln_tensor rate = kiln_sample("rate", kiln_exponential(1));
    KILN_PLATE("waits", kiln_rows()) {
        kiln_observe("minutes", kiln_exponential(rate), kiln_input("minutes"));
    }
}

int main(int argc, char **argv) { return kiln_main(argc, argv, .model = waiting_times); }
