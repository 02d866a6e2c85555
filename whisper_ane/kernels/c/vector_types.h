/* The vector types of the instruction set that includes this file, LANES wide. */
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

typedef float vf __attribute__((vector_size(4 * LANES)));
typedef int32_t vi __attribute__((vector_size(4 * LANES)));
typedef uint32_t vu __attribute__((vector_size(4 * LANES)));

/* What is known of a byte product's operands. Positive means 0 to 127. */
typedef enum { ANY_SIGNS, POSITIVE_WEIGHTS, POSITIVE_INPUTS } signs;
