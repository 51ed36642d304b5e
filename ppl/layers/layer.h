/* What the layers share: their errors, their mode, and weights that no plate touches. */
#ifndef KILN_PPL_LAYERS_LAYER_H
#define KILN_PPL_LAYERS_LAYER_H

#include "ppl/core/run.h"
#include "ppl/core/state.h"

#include <kiln/layers.h>

/* One call of a layer. */
typedef struct kiln_layer {
    kiln_run *run; /* NULL if the call cannot go on */
    const char *call, *name;
} kiln_layer;

kiln_layer kiln_layer_begin(const char *call, const char *name, kiln_tensor input);
/* Returns the output, or after an error adds the layer's name to it. */
kiln_tensor kiln_layer_end(kiln_layer layer, kiln_tensor output);

/* "name.part", or the name alone for NULL; it lasts as long as the graph. */
const char *kiln_layer_part(kiln_layer layer, const char *part);
bool kiln_layer_trains(kiln_layer layer, kiln_layer_mode mode);

/* These record an error, which names `what`, and return false unless all is well. */
bool kiln_layer_positive(const char *what, int64_t value);
bool kiln_layer_fits(const char *what, kiln_tensor t, kiln_shape shape);
/* That x has at least `rank` axes, as `layout` spells them. */
bool kiln_layer_has_axes(kiln_tensor x, int rank, const char *layout);
/* That weights can have this axis of x: it is neither empty nor a plate's changing rows. */
bool kiln_layer_has_features(kiln_layer layer, kiln_tensor x, int axis);

/* Where noise of that name comes from: the innermost KILN_SEED, or the run's seed. */
kiln_noise_address kiln_layer_address(kiln_layer layer, const char *name, kiln_shape shape);

/* ---- Weights ---- */

typedef struct kiln_weight_spec {
    const char *part;
    kiln_shape shape;
    /* As the user gave them. */
    kiln_initializer initializer;
    kiln_tensor init;
    kiln_distribution prior;
    /* The layer's default: draws from `usual`, or without that the constant. */
    kiln_initializer usual;
    double constant;
    double fan_in, fan_out; /* by default, those of a weight shaped (outputs, inputs, kernel) */
} kiln_weight_spec;

typedef struct kiln_affine_spec {
    kiln_weight_spec weight, bias;
    bool no_bias;
} kiln_affine_spec;

/* From any options struct that has the keywords of a weight and a bias. */
#define KILN_AFFINE_SPEC(o)                                                                        \
    ((kiln_affine_spec){                                                                           \
        {.part = "weight", .initializer = (o).initializer, .init = (o).init, .prior = (o).prior},  \
        {.part = "bias", .init = (o).bias_init, .prior = (o).bias_prior},                          \
        (o).no_bias})

kiln_tensor kiln_layer_start(kiln_layer layer, const char *name, const kiln_weight_spec *spec);
/* A parameter, or a latent if there is a prior. */
kiln_tensor kiln_layer_weight(kiln_layer layer, kiln_weight_spec spec);
/* The weight times `mask`, if that is given. */
kiln_tensor kiln_layer_masked(kiln_tensor weight, kiln_tensor mask);
/* y plus the bias, if there is one, whose axes come before the last `trailing` of y. */
kiln_tensor kiln_layer_add_bias(kiln_layer layer, const kiln_affine_spec *spec, kiln_tensor y,
                                int trailing);
kiln_state kiln_layer_state(kiln_layer layer, const char *part, kiln_tensor initial);

/* ---- Layers that others are made of ---- */

/* It fills in the shapes and the bias's fan in; the caller sets the defaults. */
kiln_tensor kiln_layer_linear(kiln_layer layer, kiln_tensor x, int64_t outputs,
                              kiln_affine_spec spec, kiln_tensor mask);
kiln_tensor kiln_layer_dropout(kiln_layer layer, kiln_tensor x, double probability,
                               kiln_layer_mode mode);

#endif
