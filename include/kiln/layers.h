/* Network layers for models and guides, with PyTorch's shapes and defaults. A layer declares its
 * weights as the sites "name.weight" and "name.bias", and returns its output. The weights are
 * global even inside plates, and calls with one name share them. `options` may be NULL. */
#ifndef KILN_LAYERS_H
#define KILN_LAYERS_H

#include <kiln/model.h>

/* A short list of sizes. kiln_sizes(size, ...) is the usual spelling. */
typedef struct kiln_size_list {
    int count;
    int64_t values[KILN_MAX_RANK];
} kiln_size_list;
KILN_API kiln_size_list kiln_sizes_of(int count, const int64_t *values);

/* How weights start. Each is a draw that depends only on the seed and the site's name. */
typedef enum kiln_initializer {
    KILN_FAN_IN_UNIFORM = 1, /* within 1 / sqrt(fan in) */
    KILN_GLOROT_UNIFORM,     /* of variance 2 / (fan in + fan out) */
    KILN_GLOROT_NORMAL,
    KILN_HE_UNIFORM, /* of variance 2 / fan in */
    KILN_HE_NORMAL,
    KILN_STANDARD_NORMAL
} kiln_initializer;

/* By default a fit's steps train, and all else (draws, the ELBO, predictions) evaluates. */
typedef enum kiln_layer_mode { KILN_TRAINING = 1, KILN_EVALUATING } kiln_layer_mode;

/* The keywords of a weight. Tensors and priors broadcast to its shape. */
#define KILN_WEIGHT_KEYWORDS_                                                                      \
    kiln_initializer initializer;                                                                  \
    kiln_tensor init;       /* starting values, in place of an initializer */                      \
    kiln_distribution prior /* makes it a latent, not a parameter */
#define KILN_BIAS_KEYWORDS_                                                                        \
    bool no_bias;                                                                                  \
    kiln_tensor bias_init;                                                                         \
    kiln_distribution bias_prior

typedef struct kiln_weights_options {
    size_t struct_size;
    KILN_WEIGHT_KEYWORDS_;
} kiln_weights_options;

/* kiln_weights(name, kiln_sizes(outputs, inputs, ...), ...): global weights for your own layer. */
KILN_API kiln_tensor kiln_weights_with(const char *name, kiln_size_list sizes,
                                       const kiln_weights_options *options);

/* kiln_embedding(name, index, count, width, ...): rows of a (count, width) table. */
KILN_API kiln_tensor kiln_embedding_with(const char *name, kiln_tensor index, int64_t count,
                                         int64_t width, const kiln_weights_options *options);

typedef struct kiln_linear_options {
    size_t struct_size;
    KILN_WEIGHT_KEYWORDS_;
    KILN_BIAS_KEYWORDS_;
    kiln_tensor mask; /* fixed; multiplies the weight */
} kiln_linear_options;

/* kiln_linear(name, x, outputs, ...): (..., inputs) to (..., outputs). */
KILN_API kiln_tensor kiln_linear_with(const char *name, kiln_tensor x, int64_t outputs,
                                      const kiln_linear_options *options);

/* Values of .padding that keep the length: zeros on both sides, or all before the start. */
enum { KILN_SAME = -2, KILN_CAUSAL = -3 };

typedef struct kiln_conv_options {
    size_t struct_size;
    KILN_WEIGHT_KEYWORDS_;
    KILN_BIAS_KEYWORDS_;
    kiln_tensor mask;                                     /* fixed; multiplies the weight */
    int64_t kernel, stride, padding, dilation;            /* for every spatial axis */
    kiln_size_list kernels, strides, paddings, dilations; /* or one for each */
} kiln_conv_options;

/* kiln_conv1d, kiln_conv2d and kiln_conv3d(name, x, channels, .kernel = , ...):
 * (..., input channels, spatial axes) to (..., channels, spatial axes). */
KILN_API kiln_tensor kiln_conv_with(const char *name, int dimensions, kiln_tensor x,
                                    int64_t channels, const kiln_conv_options *options);

typedef struct kiln_batch_norm_options {
    size_t struct_size;
    KILN_WEIGHT_KEYWORDS_;
    KILN_BIAS_KEYWORDS_;
    bool no_affine;     /* neither weight nor bias */
    bool channels_last; /* by default they are axis 1 */
    double epsilon;     /* default 1e-5 */
    double momentum;    /* the batch's share of the running statistics; default 0.1 */
    kiln_tensor mask;   /* broadcasts to x; elements where it is false count in no statistic */
    kiln_layer_mode mode;
} kiln_batch_norm_options;

/* kiln_batch_norm(name, x, ...) trains with each channel's statistics over the whole batch, on all
 * workers, and evaluates with "name.running_mean" and "name.running_var". */
KILN_API kiln_tensor kiln_batch_norm_with(const char *name, kiln_tensor x,
                                          const kiln_batch_norm_options *options);

typedef struct kiln_layer_norm_options {
    size_t struct_size;
    KILN_WEIGHT_KEYWORDS_;
    KILN_BIAS_KEYWORDS_;
    bool no_affine;
    int rank;       /* how many of the last axes are normalised; default 1 */
    double epsilon; /* default 1e-5 */
} kiln_layer_norm_options;

/* kiln_layer_norm(name, x, ...) */
KILN_API kiln_tensor kiln_layer_norm_with(const char *name, kiln_tensor x,
                                          const kiln_layer_norm_options *options);

typedef struct kiln_dropout_options {
    size_t struct_size;
    kiln_layer_mode mode;
} kiln_dropout_options;

/* kiln_dropout(name, x, probability, .mode = ) trains by zeroing each element with that
 * probability and scaling up the rest, and evaluates to x. The name picks the random numbers. */
KILN_API kiln_tensor kiln_dropout_with(const char *name, kiln_tensor x, double probability,
                                       const kiln_dropout_options *options);

typedef struct kiln_attention_options {
    size_t struct_size;
    KILN_WEIGHT_KEYWORDS_; /* these apply to each of the four projections */
    KILN_BIAS_KEYWORDS_;
    kiln_tensor key;   /* (..., sources, any width); default: the query */
    kiln_tensor value; /* likewise; default: the key */
    kiln_tensor mask;  /* broadcasts to (..., length, sources); true where a query may look */
    bool causal;       /* position i looks at sources 0 to i */
    double dropout;    /* of the attention weights */
    kiln_layer_mode mode;
} kiln_attention_options;

/* kiln_attention(name, query, heads, ...): (..., length, width) to the same shape, through the
 * linear layers "name.query", "name.key", "name.value" and "name.output". */
KILN_API kiln_tensor kiln_attention_with(const char *name, kiln_tensor query, int64_t heads,
                                         const kiln_attention_options *options);

KILN_API kiln_tensor kiln_relu(kiln_tensor x);
KILN_API kiln_tensor kiln_gelu(kiln_tensor x); /* the exact one, by erf */

/* clang-format off */
#define kiln_sizes(...) kiln_sizes_of(KILN_LIST(int64_t, __VA_ARGS__))
union kiln_layer_probe_ {
    int none;
    KILN_WEIGHT_KEYWORDS_;
    KILN_BIAS_KEYWORDS_;
    kiln_tensor mask, key, value;
    kiln_size_list kernels, strides, paddings, dilations;
    int64_t kernel, stride, padding, dilation, rank;
    double epsilon, momentum, dropout;
    bool no_affine, channels_last, causal;
    kiln_layer_mode mode;
};
#define KILN_TABLE_SET_(o, keyword) KILN_SET_NUMBER_(o, union kiln_layer_probe_, init, keyword)
#define KILN_LAYER_SET_(o, keyword) \
    KILN_SET_NUMBERS_(o, union kiln_layer_probe_, init, bias_init, keyword)
#define KILN_TABLE_(...) KILN_CALL_SETTING_(KILN_TABLE_SET_, __VA_ARGS__)
#define KILN_LAYER_(...) KILN_CALL_SETTING_(KILN_LAYER_SET_, __VA_ARGS__)
#define kiln_weights(name, ...) KILN_TABLE_(kiln_weights_with, kiln_weights_options, \
    (name, KILN_FIRST_(__VA_ARGS__),), __VA_ARGS__)
#define kiln_embedding(name, index, count, ...) KILN_TABLE_(kiln_embedding_with, \
    kiln_weights_options, (name, KILN_TENSOR(index), count, KILN_FIRST_(__VA_ARGS__),), __VA_ARGS__)
#define kiln_linear(name, x, ...) KILN_LAYER_(kiln_linear_with, kiln_linear_options, \
    (name, x, KILN_FIRST_(__VA_ARGS__),), __VA_ARGS__)
#define KILN_CONV_(name, dimensions, x, ...) KILN_LAYER_(kiln_conv_with, kiln_conv_options, \
    (name, dimensions, x, KILN_FIRST_(__VA_ARGS__),), __VA_ARGS__)
#define kiln_conv1d(name, x, ...) KILN_CONV_(name, 1, x, __VA_ARGS__)
#define kiln_conv2d(name, x, ...) KILN_CONV_(name, 2, x, __VA_ARGS__)
#define kiln_conv3d(name, x, ...) KILN_CONV_(name, 3, x, __VA_ARGS__)
#define kiln_batch_norm(name, ...) KILN_LAYER_(kiln_batch_norm_with, kiln_batch_norm_options, \
    (name, KILN_FIRST_(__VA_ARGS__),), __VA_ARGS__)
#define kiln_layer_norm(name, ...) KILN_LAYER_(kiln_layer_norm_with, kiln_layer_norm_options, \
    (name, KILN_FIRST_(__VA_ARGS__),), __VA_ARGS__)
#define kiln_dropout(name, x, ...) KILN_CALL_(kiln_dropout_with, kiln_dropout_options, \
    (name, x, KILN_FIRST_(__VA_ARGS__),), __VA_ARGS__)
#define kiln_attention(name, query, ...) KILN_LAYER_(kiln_attention_with, kiln_attention_options, \
    (name, query, KILN_FIRST_(__VA_ARGS__),), __VA_ARGS__)
#define kiln_relu(x) kiln_relu(KILN_TENSOR(x))
#define kiln_gelu(x) kiln_gelu(KILN_TENSOR(x))
/* clang-format on */

#endif
