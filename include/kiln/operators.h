/* Operators on tensors, for C++; in C this header is empty. Either operand may be a number.
 * Comparisons and logic give tensors of truths, for kiln_where, and never short-circuit. */
#ifndef KILN_OPERATORS_H
#define KILN_OPERATORS_H

#include <kiln/tensor.h>

#ifdef __cplusplus
/* clang-format off */
template <class T> using kiln_if_number_ = typename std::enable_if<
    std::is_arithmetic<T>::value || std::is_enum<T>::value, kiln_tensor>::type;

/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments are operators and names. */
#define KILN_OPERATOR_(op, f) \
    inline kiln_tensor operator op(kiln_tensor a, kiln_tensor b) { return f(a, b); } \
    template <class T> inline kiln_if_number_<T> operator op(kiln_tensor a, T b) { \
        return f(a, b); } \
    template <class T> inline kiln_if_number_<T> operator op(T a, kiln_tensor b) { \
        return f(a, b); }
#define KILN_ASSIGNING_(op, f) \
    template <class T> inline kiln_tensor &operator op(kiln_tensor &a, T b) { \
        return a = f(a, b); }
/* NOLINTEND(bugprone-macro-parentheses) */

KILN_OPERATOR_(+, kiln_add)
KILN_OPERATOR_(-, kiln_sub)
KILN_OPERATOR_(*, kiln_mul)
KILN_OPERATOR_(/, kiln_div)
KILN_OPERATOR_(==, kiln_eq)
KILN_OPERATOR_(!=, kiln_ne)
KILN_OPERATOR_(<, kiln_lt)
KILN_OPERATOR_(<=, kiln_le)
KILN_OPERATOR_(>, kiln_gt)
KILN_OPERATOR_(>=, kiln_ge)
KILN_OPERATOR_(&&, kiln_and)
KILN_OPERATOR_(||, kiln_or)
KILN_ASSIGNING_(+=, kiln_add)
KILN_ASSIGNING_(-=, kiln_sub)
KILN_ASSIGNING_(*=, kiln_mul)
KILN_ASSIGNING_(/=, kiln_div)
inline kiln_tensor operator-(kiln_tensor x) { return kiln_neg(x); }
inline kiln_tensor operator!(kiln_tensor x) { return kiln_not(x); }

#undef KILN_OPERATOR_
#undef KILN_ASSIGNING_
/* clang-format on */
#endif

#endif
