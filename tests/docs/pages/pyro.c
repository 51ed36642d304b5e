/* Runs the fragments of docs/pyro.md. */
#include "scaffold.h"

#include "page/from-pyro.c"

int main(void) {
    static const double zeros[300];
    kiln_data *data = kiln_data_create();
    kiln_data_add(data, "x", KILN_F64, zeros, 150, 2);
    kiln_data_add(data, "y", KILN_F64, zeros, 150);
    expect_site(model, data, "w", "(2)");
    take_steps(model, NULL, data);
}
