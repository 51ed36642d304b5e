/* Runs the fragments of docs/combinators.md. */
#include "scaffold.h"

#include "page/transforms.c"

static void model(void *context) {
    const int K = 3;
    kiln_tensor centres = kiln_sample("centres", kiln_iid(kiln_normal(0, 1), K, 2));
#include "page/mixtures.c"
    kiln_tensor time = kiln_input("time"), scale = kiln_scalar(2), shape = kiln_scalar(1.5);
#include "page/truncation-and-censoring.c"
}

static void transformed(void *context) {
#include "page/transforms-2.c"
}

int main(void) {
    kiln_data *data = data_from("rows.csv", "a,b,time,died\n1,2,3,yes\n0,1,2,no\n2,0,1,no\n");
    expect_site(model, data, "x", "(3, 2)");
    expect_site(transformed, NULL, "x", "()");
}
