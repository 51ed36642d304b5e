/* Operators on tensors, for C++; in C this header is empty. Either operand may be a number.
 * Comparisons and logic give tensors of truths, for kiln_where, and never short-circuit. */
#ifndef KILN_OPERATORS_H
#define KILN_OPERATORS_H

#include <kiln/lines.h>

#ifdef __cplusplus
/* clang-format off */
template <class T> using kiln_if_number_ = typename std::enable_if<
    std::is_arithmetic<T>::value || std::is_enum<T>::value, kiln_tensor>::type;

/* An operator has no default arguments, but the conversion of its operand has the caller's line. */
struct kiln_operand_ {
    kiln_tensor t;
    template <class T, class = typename std::enable_if<
        std::is_convertible<T, kiln_tensor>::value>::type>
    kiln_operand_(T &&x, const char *file = __builtin_FILE(), int line = __builtin_LINE())
        : t(kiln_on_line_(x, file, line)) {}
};

/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments are operators and names. */
#define KILN_OPERATOR_(op, f) \
    inline kiln_tensor operator op(kiln_operand_ a, kiln_operand_ b) { return (f)(a.t, b.t); } \
    template <class T> inline kiln_if_number_<T> operator op(kiln_operand_ a, T b) { \
        return (f)(a.t, kiln_lift_(b)); } \
    template <class T> inline kiln_if_number_<T> operator op(T a, kiln_operand_ b) { \
        return (f)(kiln_lift_(a), b.t); }
#define KILN_ASSIGNING_(op, f) \
    inline kiln_tensor &operator op(kiln_tensor &a, kiln_operand_ b) { return a = (f)(a, b.t); } \
    template <class T> inline kiln_if_number_<T> &operator op(kiln_tensor &a, T b) { \
        return a = (f)(a, kiln_lift_(b)); }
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
inline kiln_tensor operator-(kiln_operand_ x) { return (kiln_neg)(x.t); }
inline kiln_tensor operator!(kiln_operand_ x) { return (kiln_not)(x.t); }

#undef KILN_OPERATOR_
#undef KILN_ASSIGNING_
/* clang-format on */
#endif

#endif
