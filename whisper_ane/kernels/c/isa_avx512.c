/* x86 with AVX-512 and its byte dot product. vector.h says what each primitive must do. */
#include "kernels.h"
#ifdef __x86_64__
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(                                                                      \
    __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,fma,f16c"))),             \
    apply_to = function)
#else
#pragma GCC target("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,fma,f16c")
#endif

#define KERNELS avx512_kernels
enum { LANES = 16, TILE = 6, VECTORS = 2, FLOAT_TILE = 4, WEIGHT_OFFSET = 128 };
#include "vector_types.h"

typedef const int8_t *quad;
INLINE quad load_quad(const int8_t *x) { return x; }

INLINE vf splat(float x) { return _mm512_set1_ps(x); }
INLINE vf vec_fma(vf a, vf b, vf c) { return _mm512_fmadd_ps(a, b, c); }
INLINE vf vec_max(vf a, vf b) { return _mm512_max_ps(a, b); }
INLINE float sum_of(vf v) { return _mm512_reduce_add_ps(v); }
INLINE float max_of(vf v) { return _mm512_reduce_max_ps(v); }
INLINE uint32_t lanes_above(vf v, vf limit) { return _mm512_cmp_ps_mask(v, limit, _CMP_GT_OQ); }
INLINE vi round_to_int(vf v) { return (vi)_mm512_cvtps_epi32(v); }
INLINE vf load_halves(const void *p) { return _mm512_cvtph_ps(_mm256_loadu_si256(p)); }
INLINE void store_halves(void *p, vf v) { _mm256_storeu_si256(p, _mm512_cvtps_ph(v, 0)); }
INLINE vi load_bytes(const void *p) { return (vi)_mm512_cvtepi8_epi32(_mm_loadu_si128(p)); }
INLINE void store_bytes(void *p, vi v) { _mm_storeu_si128(p, _mm512_cvtepi32_epi8((__m512i)v)); }

INLINE void store_block_bytes(int8_t *p, const vi v[2]) {
    store_bytes(p, v[0]);
    store_bytes(p + LANES, v[1]);
}

INLINE vu look_up(const uint8_t *table, vu indices) {
    const __m512i entries = _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)table));
    return (vu)_mm512_shuffle_epi8(entries, (__m512i)indices);
}

INLINE vi load_rows(const uint8_t *p, size_t stride) {
    __m256i low = _mm256_loadu2_m128i((const void *)(p + 4 * stride), (const void *)p);
    __m256i high =
        _mm256_loadu2_m128i((const void *)(p + 12 * stride), (const void *)(p + 8 * stride));
    return (vi)_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
}

INLINE vi zip_low(vi a, vi b) { return (vi)_mm512_unpacklo_epi32((__m512i)a, (__m512i)b); }
INLINE vi zip_high(vi a, vi b) { return (vi)_mm512_unpackhi_epi32((__m512i)a, (__m512i)b); }
INLINE vi pair_low(vi a, vi b) { return (vi)_mm512_unpacklo_epi64((__m512i)a, (__m512i)b); }
INLINE vi pair_high(vi a, vi b) { return (vi)_mm512_unpackhi_epi64((__m512i)a, (__m512i)b); }

INLINE vi offset_weights(vi w) { return w ^ (int32_t)0x80808080; }
INLINE vf input_range(vf magnitudes) { return magnitudes; }

/* In assembly, because GCC copies the sum to another register around the intrinsic. */
INLINE vi dot_bytes(vi sum, vi w, vi x, signedness which) {
    vi unsigned_bytes = which == UNSIGNED_INPUTS ? x : w;
    vi signed_bytes = which == UNSIGNED_INPUTS ? w : x;
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(unsigned_bytes), "v"(signed_bytes));
    return sum;
}

INLINE vi dot_word(vi sum, vi w, quad x, int word, signedness which) {
    int32_t four;
    memcpy(&four, x + 4 * word, 4);
    return dot_bytes(sum, w, (vi)_mm512_set1_epi32(four), which);
}

#include "table.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
