/* Logistic regression on minibatches. With no --data it fits rows that it generates, and should
 * find w = (1, -2, 0.5, 0) and b = -0.5. A JSON file must hold a matrix x and a vector y.
 *
 *     logistic svi
 */
#include <kiln/kiln.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 20000, COLUMNS = 4, BATCH = 1000 };

static void logistic(void *context) {
    (void)context;
    kiln_tensor x = kiln_input("x"), y = kiln_input("y");
    int64_t rows = kiln_size(x, 0);

    kiln_tensor w = kiln_sample("w", kiln_iid(kiln_normal(0, 2), kiln_size(x, 1)));
    kiln_tensor b = kiln_sample("b", kiln_normal(0, 2));
    KILN_PLATE("rows", rows, .batch = rows < BATCH ? rows : BATCH) {
        kiln_tensor logits = kiln_add(kiln_matmul(kiln_subsample(x, 0), w), b);
        kiln_observe("y", kiln_bernoulli_logits(logits), kiln_subsample(y, 0));
    }
}

static kiln_status generate(kiln_data *data) {
    static double x[ROWS][COLUMNS];
    static uint8_t y[ROWS];
    const double w[COLUMNS] = {1, -2, 0.5, 0}, b = -0.5;
    unsigned short state[3] = {1, 2, 3};
    for (int row = 0; row < ROWS; row++) {
        double logit = b;
        for (int column = 0; column < COLUMNS; column++) {
            x[row][column] = 2 * erand48(state) - 1;
            logit += w[column] * x[row][column];
        }
        y[row] = erand48(state) < 1 / (1 + exp(-logit));
    }
    if (kiln_data_borrow(data, "x", KILN_F64, x, ROWS, COLUMNS) != KILN_OK) return KILN_FAILED;
    return kiln_data_borrow(data, "y", KILN_U8, y, ROWS);
}

int main(int argc, char **argv) {
    int status = EXIT_FAILURE;
    kiln_data *data = kiln_data_create();
    if (data && generate(data) == KILN_OK) {
        status = kiln_main(argc, argv, .model = logistic, .data = data);
    } else {
        fprintf(stderr, "error: %s\n", kiln_error());
    }
    kiln_data_destroy(data);
    return status;
}
