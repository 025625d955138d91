/* Rescanning, and macros that name themselves. */
#define self (self + other)
#define other (2 * self)
#define later(a) a * again
#define again(a) later(a)
#define same(a) a
#define empty
#define open (
self; other; later(2)(9); same(same)(1); same(same(self)); same empty (1); same open 1);
same
(1); same
#define between
(2);
-same(-)1; +empty+; same(a)b;

/* # and ## */
#define text(a) #a
#define expanded_text(a) text(a)
#define glue(a, b) a ## b
#define glue3(a, b, c) a ## b ## c
#define hashes # ## #
text( a  +  "b\n" '"' /* c */ d); text(); expanded_text(self empty x); expanded_text(a hashes b); text(a
b);
glue(sa, me)(1); glue(, x); glue(x, ); glue(,); glue(<, <=); glue(1, e3); glue(L, "wide"); glue(self, _); glue(a b, c d);
glue3(1, , 3); glue3(, , 3); glue3(, , );

/* Variadic macros. */
#define log(format, ...) print(format, ## __VA_ARGS__)
#define named(format, rest...) print(format, ##rest) #rest
#define only(...) print(0, ## __VA_ARGS__)
#define optional(a, ...) a __VA_OPT__(, x ## a) __VA_OPT__(__VA_ARGS__) ## end #__VA_OPT__(a b)
log(1); log(1, ); log(1, self, (2, 3)); named(1); named(1, 2,3); only(); only(1);
optional(1); optional(1, empty); optional(1, y, z);

/* Conditions. */
#define has_same defined(same)
#if has_same && defined empty && !defined(absent) && -1 < 0 && -1 > 0u && (1 ? -1 : 0u) > 0 && (1 || 1 / 0) && '\0' == 0 && 010 == 0b1000
conditions;
#endif
#if 0
#if don't "look
#bogus
#else
#endif
#elifdef same
elifdef;
#elif 1 / 0
#endif
#if '\xff' < 0
signed_char;
#endif
#if L'\0' - 1 < 0
signed_wchar;
#endif
same(
#ifdef same
inside
#endif
);

/* The environment. */
#if defined __has_attribute && defined __has_builtin && defined __has_include && defined __has_c_attribute && !defined __has_feature && !defined bool
operators;
#endif
#define WHICH packed
__has_attribute(packed) __has_attribute(__aligned__) __has_attribute(WHICH) __has_attribute(counted_by) __has_attribute(ms_abi);
__has_attribute(fallthrough) __has_attribute(nodiscard) __has_c_attribute(packed) __has_c_attribute(deprecated) __has_cpp_attribute(cold);
__has_attribute(gnu::packed) __has_c_attribute(gnu::nodiscard) __has_cpp_attribute(clang::packed) __has_attribute(const);
__has_builtin(__builtin_popcount) __has_builtin(__builtin_assume) __has_builtin(memcpy) __has_builtin(__atomic_load_n) __has_builtin(__builtin_offsetof);
#if __has_include(<linux/types.h>) && !__has_include("absent.h")
includes;
#endif
#define HEADER <stdbool.h>
#include HEADER
true; __LINE__ __COUNTER__ __COUNTER__ __INCLUDE_LEVEL__;

#pragma push_macro("same")
#undef same
same(1);
_Pragma("pop_macro(\"same\")")
same(1);
spl\
iced "// no comment" 1e+5 0x1p-3 a.b ...; // comment \
still a comment
#define HERE __LINE__
#define BOTH(a, b) a b __LINE__
#define RENAMED_BOTH BOTH
BOTH(HERE,
     __LINE__ BOTH(HERE,
                   HERE));
RENAMED_BOTH(HERE,
             __LINE__);
#if 'RIFF' == 0x52494646 && '\377\377\xff\xff' < 0 && 'a\n' == 0x610a
several characters;
#endif
