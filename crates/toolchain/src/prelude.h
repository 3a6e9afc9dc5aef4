#ifdef __CUDA_ARCH__
// An assumption leaves no trace in PTX, so it becomes an assertion.
#define __builtin_assume(...) ((__VA_ARGS__) ? (void)0 : __trap())
#else
// Marks the end of the toolkit's declarations in the host code.
extern int syncwise_end_of_prelude;
#endif
