/* The vector types of the instruction set that includes this file, LANES wide. */
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#define NOT_UNROLLED _Pragma("GCC unroll 1")
/* Keeps the compiler from regrouping a chain of sums, which spills. */
#ifdef __aarch64__
#define KEEP_IN_REGISTER(v) __asm__ volatile("" : "+w"(v))
#else
#define KEEP_IN_REGISTER(v) __asm__ volatile("" : "+v"(v))
#endif

typedef float vf __attribute__((vector_size(4 * LANES)));
typedef int32_t vi __attribute__((vector_size(4 * LANES)));
typedef uint32_t vu __attribute__((vector_size(4 * LANES)));

/* x86 multiplies unsigned by signed bytes, so a product must say which operand is which. Narrow
   sums have unsigned weights too. */
typedef enum { UNSIGNED_WEIGHTS, UNSIGNED_INPUTS, NARROW_SUMS } signedness;
