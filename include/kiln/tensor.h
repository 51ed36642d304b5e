/* Tensors and the operations on them. A call adds a node to the graph of the model being traced;
 * nothing is computed until that graph runs. Shapes broadcast as in NumPy, and a negative axis
 * counts from the end. After an error every call returns an invalid handle and sizes read 0. */
#ifndef KILN_TENSOR_H
#define KILN_TENSOR_H

#include <kiln/base.h>

/* An immutable handle, owned by the graph. {0} is invalid, as is one kept from another trace. */
typedef struct kiln_tensor {
#ifdef __cplusplus
    uint32_t handle_[2]; /* one member, so that {0} draws no warning */
    template <class T> kiln_tensor &operator=(T number);
    template <class T> kiln_tensor operator[](T index) const; /* kiln_at */
#else
    uint32_t id;
    uint32_t generation;
#endif
} kiln_tensor;

/* Values. kiln_vector and kiln_full are the usual spellings of the two `_of` calls, which copy. */
KILN_API kiln_tensor kiln_scalar(double value);
KILN_API kiln_tensor kiln_integer(int64_t value);
KILN_API kiln_tensor kiln_vector_of(int64_t count, const double *values);
KILN_API kiln_tensor kiln_full_of(kiln_tensor value, int rank, const int64_t *sizes);
KILN_API kiln_tensor kiln_arange(int64_t size); /* the integers 0 .. size-1 */
KILN_API kiln_tensor kiln_step(void);           /* how many steps the fit has taken */

KILN_API int kiln_rank(kiln_tensor t);
KILN_API int64_t kiln_size(kiln_tensor t, int axis);
/* The value of a one-element tensor that depends on data alone; otherwise an error, and NaN. */
KILN_API double kiln_item(kiln_tensor t);

/* Arithmetic. Sums, differences and products of integers are integers; kiln_div never is. */
KILN_API kiln_tensor kiln_add(kiln_tensor a, kiln_tensor b);
KILN_API kiln_tensor kiln_sub(kiln_tensor a, kiln_tensor b);
KILN_API kiln_tensor kiln_mul(kiln_tensor a, kiln_tensor b);
KILN_API kiln_tensor kiln_div(kiln_tensor a, kiln_tensor b);
KILN_API kiln_tensor kiln_pow(kiln_tensor a, kiln_tensor b);
KILN_API kiln_tensor kiln_minimum(kiln_tensor a, kiln_tensor b);
KILN_API kiln_tensor kiln_maximum(kiln_tensor a, kiln_tensor b);
KILN_API kiln_tensor kiln_logaddexp(kiln_tensor a, kiln_tensor b);
KILN_API kiln_tensor kiln_neg(kiln_tensor x);
KILN_API kiln_tensor kiln_abs(kiln_tensor x);
KILN_API kiln_tensor kiln_square(kiln_tensor x);
KILN_API kiln_tensor kiln_sqrt(kiln_tensor x);
KILN_API kiln_tensor kiln_exp(kiln_tensor x);
KILN_API kiln_tensor kiln_expm1(kiln_tensor x);
KILN_API kiln_tensor kiln_log(kiln_tensor x);
KILN_API kiln_tensor kiln_log1p(kiln_tensor x);
KILN_API kiln_tensor kiln_sigmoid(kiln_tensor x);
KILN_API kiln_tensor kiln_softplus(kiln_tensor x);
KILN_API kiln_tensor kiln_tanh(kiln_tensor x);
KILN_API kiln_tensor kiln_sin(kiln_tensor x);
KILN_API kiln_tensor kiln_cos(kiln_tensor x);
KILN_API kiln_tensor kiln_erf(kiln_tensor x);
KILN_API kiln_tensor kiln_floor(kiln_tensor x);
KILN_API kiln_tensor kiln_lgamma(kiln_tensor x);
KILN_API kiln_tensor kiln_digamma(kiln_tensor x);
KILN_API kiln_tensor kiln_detach(kiln_tensor x); /* x, with no gradient */

/* Logic. A truth counts as 0 or 1 in arithmetic, and a number as true unless it is 0. */
KILN_API kiln_tensor kiln_eq(kiln_tensor a, kiln_tensor b);
KILN_API kiln_tensor kiln_ne(kiln_tensor a, kiln_tensor b);
KILN_API kiln_tensor kiln_lt(kiln_tensor a, kiln_tensor b);
KILN_API kiln_tensor kiln_le(kiln_tensor a, kiln_tensor b);
KILN_API kiln_tensor kiln_gt(kiln_tensor a, kiln_tensor b);
KILN_API kiln_tensor kiln_ge(kiln_tensor a, kiln_tensor b);
KILN_API kiln_tensor kiln_and(kiln_tensor a, kiln_tensor b);
KILN_API kiln_tensor kiln_or(kiln_tensor a, kiln_tensor b);
KILN_API kiln_tensor kiln_not(kiln_tensor x);
KILN_API kiln_tensor kiln_isnan(kiln_tensor x);
/* The branch not taken reaches neither the value nor any gradient, even where it is NaN. */
KILN_API kiln_tensor kiln_where(kiln_tensor condition, kiln_tensor a, kiln_tensor b);

/* Reductions; each removes its axis. */
KILN_API kiln_tensor kiln_sum(kiln_tensor t, int axis);
KILN_API kiln_tensor kiln_mean(kiln_tensor t, int axis);
KILN_API kiln_tensor kiln_max(kiln_tensor t, int axis);
KILN_API kiln_tensor kiln_min(kiln_tensor t, int axis);
KILN_API kiln_tensor kiln_logsumexp(kiln_tensor t, int axis);

/* Probabilities along an axis in proportion to exp(t), and their logs. */
KILN_API kiln_tensor kiln_softmax(kiln_tensor t, int axis);
KILN_API kiln_tensor kiln_log_softmax(kiln_tensor t, int axis);

/* Axes. */
KILN_API kiln_tensor kiln_matmul(kiln_tensor a, kiln_tensor b);
/* Replaces `axis` by the axes of `index`, whose values must be integers within that axis. */
KILN_API kiln_tensor kiln_take(kiln_tensor t, kiln_tensor index, int axis);
KILN_API kiln_tensor kiln_at(kiln_tensor t, kiln_tensor index); /* kiln_take on the first axis */
/* A new tensor: t with `value`, broadcast, at those indices of its first axis, or where a mask (a
 * truth, or a 0 or 1 for each element) over its first axes holds. Of equal indices the last wins.
 */
KILN_API kiln_tensor kiln_put(kiln_tensor t, kiln_tensor index_or_mask, kiln_tensor value);
KILN_API kiln_tensor kiln_slice(kiln_tensor t, int64_t start, int64_t stop, int axis);
/* kiln_concatenate(a, b, ..., axis) joins two to eight tensors along an axis that they have.
 * kiln_stack(a, b, ..., axis) broadcasts them and joins them along a new one. */
KILN_API kiln_tensor kiln_concatenate(kiln_tensor a, kiln_tensor b, int axis);
KILN_API kiln_tensor kiln_concatenate_of(int count, const kiln_tensor *tensors, int axis);
KILN_API kiln_tensor kiln_stack_of(int count, const kiln_tensor *tensors, int axis);
KILN_API kiln_tensor kiln_flip(kiln_tensor t, int axis); /* in reverse order */
KILN_API kiln_tensor kiln_unsqueeze(kiln_tensor t, int axis);
KILN_API kiln_tensor kiln_squeeze(kiln_tensor t, int axis); /* removes an axis of size 1 */
KILN_API kiln_tensor kiln_transpose(kiln_tensor t, int axis_a, int axis_b);
/* One size may be -1, for whatever is left. kiln_reshape(t, size, ...) is the usual spelling. */
KILN_API kiln_tensor kiln_reshape_of(kiln_tensor t, int rank, const int64_t *sizes);

/* The macros below let a C number stand wherever a tensor does. KILN_TENSOR(x) does that for yours.
 */
/* clang-format off */
#ifdef __cplusplus
#include <initializer_list>
#include <type_traits>
inline kiln_tensor kiln_lift_(kiln_tensor t) { return t; }
template <class T> inline kiln_tensor kiln_lift_(T x) {
    return std::is_floating_point<T>::value ? kiln_scalar(static_cast<double>(x))
                                            : kiln_integer(static_cast<int64_t>(x));
}
template <class T, size_t N> struct kiln_list_ { T items[N]; };
template <class T, class... A> inline kiln_list_<T, sizeof...(A)> kiln_list_of_(A... a) {
    return {{static_cast<T>(a)...}};
}
template <class T> kiln_tensor &kiln_tensor::operator=(T number) {
    return *this = kiln_lift_(number);
}
template <class T> kiln_tensor kiln_tensor::operator[](T index) const {
    return kiln_at(*this, kiln_lift_(index));
}
#define KILN_TENSOR(x) kiln_lift_(x)
#define KILN_TENSORS_(...) kiln_list_of_<kiln_tensor>(__VA_ARGS__).items
#define KILN_LIST(type, ...) \
    sizeof(kiln_list_of_<type>(__VA_ARGS__)) / sizeof(type), kiln_list_of_<type>(__VA_ARGS__).items
#else
static inline kiln_tensor kiln_lift_tensor_(kiln_tensor t) { return t; }
/* A bare _Generic would name its operand twice, and so double the text at each level of nesting. */
#define KILN_TENSOR_AS_(x, v) __extension__({ \
    __auto_type v = (x); /* NOLINT(bugprone-macro-parentheses): v is the name declared */ \
    _Generic(v, kiln_tensor: kiln_lift_tensor_, float: kiln_scalar, double: kiln_scalar, \
             long double: kiln_scalar, default: kiln_integer)(v); })
#define KILN_TENSOR(x) KILN_TENSOR_AS_(x, KILN_JOIN(kiln_lifted_, __COUNTER__))
#define KILN_TENSORS_(...) ((const kiln_tensor[]){__VA_ARGS__})
/* Expands to two arguments: how many items there are, and a pointer to them. */
#define KILN_LIST(type, ...) \
    sizeof((const type[]){__VA_ARGS__}) / sizeof(type), (const type[]){__VA_ARGS__}
#endif

#define KILN_FOLD2_(f, a, b) f(KILN_TENSOR(a), KILN_TENSOR(b))
#define KILN_FOLD3_(f, a, b, c) f(KILN_FOLD2_(f, a, b), KILN_TENSOR(c))
#define KILN_FOLD4_(f, a, b, c, d) f(KILN_FOLD3_(f, a, b, c), KILN_TENSOR(d))
#define KILN_FOLD5_(f, a, b, c, d, e) f(KILN_FOLD4_(f, a, b, c, d), KILN_TENSOR(e))
#define KILN_FOLD6_(f, a, b, c, d, e, g) f(KILN_FOLD5_(f, a, b, c, d, e), KILN_TENSOR(g))
#define KILN_FOLD7_(f, a, b, c, d, e, g, h) f(KILN_FOLD6_(f, a, b, c, d, e, g), KILN_TENSOR(h))
#define KILN_FOLD8_(f, a, b, c, d, e, g, h, i) \
    f(KILN_FOLD7_(f, a, b, c, d, e, g, h), KILN_TENSOR(i))
#define KILN_NINTH_(a, b, c, d, e, f, g, h, n, ...) n
/* Beyond eight operands, the first eight become one. */
#define KILN_EIGHT_(f, a, b, c, d, e, g, h, i, ...) KILN_FOLD8_(f, a, b, c, d, e, g, h, i), __VA_ARGS__
#define KILN_33RD_(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, z, \
    aa, ab, ac, ad, ae, af, chosen, ...) chosen
#define KILN_FOLD_8_(f, ...) KILN_NINTH_(__VA_ARGS__, KILN_FOLD8_, KILN_FOLD7_, KILN_FOLD6_, \
    KILN_FOLD5_, KILN_FOLD4_, KILN_FOLD3_, KILN_FOLD2_, kiln_needs_two_operands, 0)(f, __VA_ARGS__)
#define KILN_FOLD_15_(f, ...) KILN_FOLD_8_(f, KILN_EIGHT_(f, __VA_ARGS__))
#define KILN_FOLD_22_(f, ...) KILN_FOLD_15_(f, KILN_EIGHT_(f, __VA_ARGS__))
#define KILN_FOLD_29_(f, ...) KILN_FOLD_22_(f, KILN_EIGHT_(f, __VA_ARGS__))
#define KILN_FOLD_32_(f, ...) KILN_FOLD_29_(f, KILN_EIGHT_(f, __VA_ARGS__))
#define KILN_FOLD_(f, ...) KILN_33RD_(__VA_ARGS__, KILN_FOLD_32_, KILN_FOLD_32_, KILN_FOLD_32_, \
    KILN_FOLD_29_, KILN_FOLD_29_, KILN_FOLD_29_, KILN_FOLD_29_, KILN_FOLD_29_, KILN_FOLD_29_, \
    KILN_FOLD_29_, KILN_FOLD_22_, KILN_FOLD_22_, KILN_FOLD_22_, KILN_FOLD_22_, KILN_FOLD_22_, \
    KILN_FOLD_22_, KILN_FOLD_22_, KILN_FOLD_15_, KILN_FOLD_15_, KILN_FOLD_15_, KILN_FOLD_15_, \
    KILN_FOLD_15_, KILN_FOLD_15_, KILN_FOLD_15_, KILN_FOLD_8_, KILN_FOLD_8_, KILN_FOLD_8_, \
    KILN_FOLD_8_, KILN_FOLD_8_, KILN_FOLD_8_, KILN_FOLD_8_, KILN_FOLD_8_, 0)(f, __VA_ARGS__)

/* Calls f(count, tensors, axis) for two to eight operands and an axis. */
#define KILN_PACK_(f, count, axis, ...) f(count, KILN_TENSORS_(__VA_ARGS__), axis)
#define KILN_TWO_(a, b) KILN_TENSOR(a), KILN_TENSOR(b)
#define KILN_FOUR_(a, b, c, d) KILN_TWO_(a, b), KILN_TWO_(c, d)
#define KILN_PACK2_(f, a, b, axis) KILN_PACK_(f, 2, axis, KILN_TWO_(a, b))
#define KILN_PACK3_(f, a, b, c, axis) KILN_PACK_(f, 3, axis, KILN_TWO_(a, b), KILN_TENSOR(c))
#define KILN_PACK4_(f, a, b, c, d, axis) KILN_PACK_(f, 4, axis, KILN_FOUR_(a, b, c, d))
#define KILN_PACK5_(f, a, b, c, d, e, axis) \
    KILN_PACK_(f, 5, axis, KILN_FOUR_(a, b, c, d), KILN_TENSOR(e))
#define KILN_PACK6_(f, a, b, c, d, e, g, axis) \
    KILN_PACK_(f, 6, axis, KILN_FOUR_(a, b, c, d), KILN_TWO_(e, g))
#define KILN_PACK7_(f, a, b, c, d, e, g, h, axis) \
    KILN_PACK_(f, 7, axis, KILN_FOUR_(a, b, c, d), KILN_TWO_(e, g), KILN_TENSOR(h))
#define KILN_PACK8_(f, a, b, c, d, e, g, h, i, axis) \
    KILN_PACK_(f, 8, axis, KILN_FOUR_(a, b, c, d), KILN_FOUR_(e, g, h, i))
#define KILN_ALONG_(f, first, ...) KILN_NINTH_(__VA_ARGS__, KILN_PACK8_, KILN_PACK7_, KILN_PACK6_, \
    KILN_PACK5_, KILN_PACK4_, KILN_PACK3_, KILN_PACK2_, kiln_needs_two_operands, 0) \
    (f, first, __VA_ARGS__)
/* clang-format on */

#define kiln_vector(...) kiln_vector_of(KILN_LIST(double, __VA_ARGS__))
#define kiln_full(value, ...) kiln_full_of(KILN_TENSOR(value), KILN_LIST(int64_t, __VA_ARGS__))
#define kiln_reshape(t, ...) kiln_reshape_of(KILN_TENSOR(t), KILN_LIST(int64_t, __VA_ARGS__))
#define kiln_add(...) KILN_FOLD_((kiln_add), __VA_ARGS__) /* 2 to 32 operands */
#define kiln_mul(...) KILN_FOLD_((kiln_mul), __VA_ARGS__) /* 2 to 32 operands */
#define kiln_sub(a, b) kiln_sub(KILN_TENSOR(a), KILN_TENSOR(b))
#define kiln_div(a, b) kiln_div(KILN_TENSOR(a), KILN_TENSOR(b))
#define kiln_pow(a, b) kiln_pow(KILN_TENSOR(a), KILN_TENSOR(b))
#define kiln_minimum(a, b) kiln_minimum(KILN_TENSOR(a), KILN_TENSOR(b))
#define kiln_maximum(a, b) kiln_maximum(KILN_TENSOR(a), KILN_TENSOR(b))
#define kiln_logaddexp(a, b) kiln_logaddexp(KILN_TENSOR(a), KILN_TENSOR(b))
#define kiln_eq(a, b) kiln_eq(KILN_TENSOR(a), KILN_TENSOR(b))
#define kiln_ne(a, b) kiln_ne(KILN_TENSOR(a), KILN_TENSOR(b))
#define kiln_lt(a, b) kiln_lt(KILN_TENSOR(a), KILN_TENSOR(b))
#define kiln_le(a, b) kiln_le(KILN_TENSOR(a), KILN_TENSOR(b))
#define kiln_gt(a, b) kiln_gt(KILN_TENSOR(a), KILN_TENSOR(b))
#define kiln_ge(a, b) kiln_ge(KILN_TENSOR(a), KILN_TENSOR(b))
#define kiln_and(a, b) kiln_and(KILN_TENSOR(a), KILN_TENSOR(b))
#define kiln_or(a, b) kiln_or(KILN_TENSOR(a), KILN_TENSOR(b))
#define kiln_matmul(a, b) kiln_matmul(KILN_TENSOR(a), KILN_TENSOR(b))
#define kiln_neg(x) kiln_neg(KILN_TENSOR(x))
#define kiln_abs(x) kiln_abs(KILN_TENSOR(x))
#define kiln_square(x) kiln_square(KILN_TENSOR(x))
#define kiln_sqrt(x) kiln_sqrt(KILN_TENSOR(x))
#define kiln_exp(x) kiln_exp(KILN_TENSOR(x))
#define kiln_expm1(x) kiln_expm1(KILN_TENSOR(x))
#define kiln_log(x) kiln_log(KILN_TENSOR(x))
#define kiln_log1p(x) kiln_log1p(KILN_TENSOR(x))
#define kiln_sigmoid(x) kiln_sigmoid(KILN_TENSOR(x))
#define kiln_softplus(x) kiln_softplus(KILN_TENSOR(x))
#define kiln_tanh(x) kiln_tanh(KILN_TENSOR(x))
#define kiln_sin(x) kiln_sin(KILN_TENSOR(x))
#define kiln_cos(x) kiln_cos(KILN_TENSOR(x))
#define kiln_erf(x) kiln_erf(KILN_TENSOR(x))
#define kiln_floor(x) kiln_floor(KILN_TENSOR(x))
#define kiln_lgamma(x) kiln_lgamma(KILN_TENSOR(x))
#define kiln_digamma(x) kiln_digamma(KILN_TENSOR(x))
#define kiln_detach(x) kiln_detach(KILN_TENSOR(x))
#define kiln_not(x) kiln_not(KILN_TENSOR(x))
#define kiln_isnan(x) kiln_isnan(KILN_TENSOR(x))
#define kiln_item(x) kiln_item(KILN_TENSOR(x))
#define kiln_rank(x) kiln_rank(KILN_TENSOR(x))
#define kiln_where(condition, a, b)                                                                \
    kiln_where(KILN_TENSOR(condition), KILN_TENSOR(a), KILN_TENSOR(b))
#define kiln_sum(t, axis) kiln_sum(KILN_TENSOR(t), axis)
#define kiln_mean(t, axis) kiln_mean(KILN_TENSOR(t), axis)
#define kiln_max(t, axis) kiln_max(KILN_TENSOR(t), axis)
#define kiln_min(t, axis) kiln_min(KILN_TENSOR(t), axis)
#define kiln_logsumexp(t, axis) kiln_logsumexp(KILN_TENSOR(t), axis)
#define kiln_size(t, axis) kiln_size(KILN_TENSOR(t), axis)
#define kiln_unsqueeze(t, axis) kiln_unsqueeze(KILN_TENSOR(t), axis)
#define kiln_take(t, index, axis) kiln_take(KILN_TENSOR(t), KILN_TENSOR(index), axis)
#define kiln_at(t, index) kiln_at(KILN_TENSOR(t), KILN_TENSOR(index))
#define kiln_put(t, at, value) kiln_put(KILN_TENSOR(t), KILN_TENSOR(at), KILN_TENSOR(value))
#define kiln_concatenate(...) KILN_ALONG_(kiln_concatenate_of, __VA_ARGS__)
#define kiln_stack(...) KILN_ALONG_(kiln_stack_of, __VA_ARGS__)

#endif
