#ifndef _STANDIN_ASSERT_H
#define _STANDIN_ASSERT_H
void __genverbs_assert(_Bool);
#define assert(condition) __genverbs_assert(condition)
#define static_assert _Static_assert
#endif
