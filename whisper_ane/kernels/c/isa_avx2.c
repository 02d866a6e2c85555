/* x86 with AVX2. vector.h says what each primitive must do. */
#include "kernels.h"
#ifdef __x86_64__
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma,f16c"))), apply_to = function)
#else
#pragma GCC target("avx2,fma,f16c")
#endif

#define KERNELS avx2_kernels
enum { LANES = 8, TILE = 5, VECTORS = 2, FLOAT_TILE = 3, WEIGHT_OFFSET = 128 };
#define HAS_NARROW_SUMS 1
#include "vector_types.h"

typedef const int8_t *quad;
INLINE quad load_quad(const int8_t *x) { return x; }

INLINE vf splat(float x) { return _mm256_set1_ps(x); }
INLINE vf vec_fma(vf a, vf b, vf c) { return _mm256_fmadd_ps(a, b, c); }
INLINE vf vec_max(vf a, vf b) { return _mm256_max_ps(a, b); }
INLINE uint32_t lanes_above(vf v, vf limit) {
    return _mm256_movemask_ps(_mm256_cmp_ps(v, limit, _CMP_GT_OQ));
}
INLINE vi round_to_int(vf v) { return (vi)_mm256_cvtps_epi32(v); }
INLINE vf load_halves(const void *p) { return _mm256_cvtph_ps(_mm_loadu_si128(p)); }
INLINE void store_halves(void *p, vf v) { _mm_storeu_si128(p, _mm256_cvtps_ph(v, 0)); }
INLINE vi load_bytes(const void *p) { return (vi)_mm256_cvtepi8_epi32(_mm_loadl_epi64(p)); }

INLINE float sum_of(vf v) {
    __m128 x = _mm_add_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
    x = _mm_add_ps(x, _mm_movehl_ps(x, x));
    return _mm_cvtss_f32(_mm_add_ss(x, _mm_movehdup_ps(x)));
}

INLINE float max_of(vf v) {
    __m128 x = _mm_max_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
    x = _mm_max_ps(x, _mm_movehl_ps(x, x));
    return _mm_cvtss_f32(_mm_max_ss(x, _mm_movehdup_ps(x)));
}

INLINE void store_bytes(void *p, vi v) {
    __m128i x = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)v),
                                _mm256_extracti128_si256((__m256i)v, 1));
    _mm_storel_epi64(p, _mm_packs_epi16(x, x));
}

INLINE void store_block_bytes(int8_t *p, const vi v[4]) {
    __m256i low = _mm256_packs_epi32((__m256i)v[0], (__m256i)v[1]);
    __m256i high = _mm256_packs_epi32((__m256i)v[2], (__m256i)v[3]);
    __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7); /* packing works on each half */
    _mm256_storeu_si256((void *)p,
                        _mm256_permutevar8x32_epi32(_mm256_packs_epi16(low, high), order));
}

INLINE vu look_up(const uint8_t *table, vu indices) {
    const __m256i entries = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)table));
    return (vu)_mm256_shuffle_epi8(entries, (__m256i)indices);
}

INLINE vi load_rows(const uint8_t *p, size_t stride) {
    return (vi)_mm256_loadu2_m128i((const void *)(p + 4 * stride), (const void *)p);
}

INLINE vi zip_low(vi a, vi b) { return (vi)_mm256_unpacklo_epi32((__m256i)a, (__m256i)b); }
INLINE vi zip_high(vi a, vi b) { return (vi)_mm256_unpackhi_epi32((__m256i)a, (__m256i)b); }
INLINE vi pair_low(vi a, vi b) { return (vi)_mm256_unpacklo_epi64((__m256i)a, (__m256i)b); }
INLINE vi pair_high(vi a, vi b) { return (vi)_mm256_unpackhi_epi64((__m256i)a, (__m256i)b); }

INLINE vi offset_weights(vi w) { return w ^ (int32_t)0x80808080; }

/* The instruction adds two neighbouring products in 16 bits. With weights up to 255, that cannot
   saturate as long as the two inputs' magnitudes add up to 128 at most. */
INLINE vf input_range(vf magnitudes) { return magnitudes + _mm256_permute_ps(magnitudes, 0xb1); }

INLINE vi dot_bytes(vi sum, __m256i w, __m256i x, signedness which) {
    __m256i pairs =
        which == UNSIGNED_INPUTS ? _mm256_maddubs_epi16(x, w) : _mm256_maddubs_epi16(w, x);
    if (which == NARROW_SUMS) {
        sum = (vi)_mm256_add_epi16((__m256i)sum, pairs);
        KEEP_IN_REGISTER(sum);
        return sum;
    }
    sum += (vi)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
    __asm__("" : "+x"(sum)); /* keeps the compiler from regrouping the sums, which spills */
    return sum;
}

INLINE vi dot_word(vi sum, vi w, quad x, int word, signedness which) {
    int32_t four;
    memcpy(&four, x + 4 * word, 4);
    return dot_bytes(sum, (__m256i)w, _mm256_set1_epi32(four), which);
}

INLINE vi widen_sums(vi narrow) {
    return (vi)_mm256_madd_epi16((__m256i)narrow, _mm256_set1_epi16(1));
}

#include "table.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
