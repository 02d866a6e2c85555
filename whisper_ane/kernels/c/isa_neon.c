/* Arm with the dot-product extension. vector.h says what each primitive must do. */
#include "kernels.h"
#ifdef __aarch64__

#if !defined(__ARM_FEATURE_DOTPROD) && !defined(__clang__)
#pragma GCC target("arch=armv8.2-a+dotprod")
#endif
#include <arm_neon.h>
#if !defined(__ARM_FEATURE_DOTPROD) && defined(__clang__)
#define PUSHED_TARGET
#pragma clang attribute push(__attribute__((target("dotprod"))), apply_to = function)
#endif

#define KERNELS neon_kernels
enum { LANES = 4, TILE = 5, VECTORS = 2, FLOAT_TILE = 4, WEIGHT_OFFSET = 0 };
#include "vector_types.h"

typedef int8x16_t quad;
INLINE quad load_quad(const int8_t *x) { return vld1q_s8(x); }

INLINE vf splat(float x) { return vdupq_n_f32(x); }
INLINE vf vec_fma(vf a, vf b, vf c) { return vfmaq_f32(c, a, b); }
INLINE vf vec_max(vf a, vf b) { return vmaxq_f32(a, b); }
INLINE float sum_of(vf v) { return vaddvq_f32(v); }
INLINE float max_of(vf v) { return vmaxvq_f32(v); }
INLINE uint32_t lanes_above(vf v, vf limit) {
    return vaddvq_u32(vcgtq_f32(v, limit) & (uint32x4_t){1, 2, 4, 8});
}
INLINE vi round_to_int(vf v) { return vcvtnq_s32_f32(v); }
INLINE vf load_halves(const void *p) { return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(p))); }
INLINE void store_halves(void *p, vf v) { vst1_u8(p, vreinterpret_u8_f16(vcvt_f16_f32(v))); }

INLINE vi load_bytes(const void *p) {
    int32_t word;
    memcpy(&word, p, 4);
    return vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(word)))));
}

INLINE void store_bytes(void *p, vi v) {
    int16x4_t narrow = vmovn_s32(v);
    int32_t word = vget_lane_s32(vreinterpret_s32_s8(vmovn_s16(vcombine_s16(narrow, narrow))), 0);
    memcpy(p, &word, 4);
}

INLINE void store_block_bytes(int8_t *p, const vi v[8]) {
    UNROLLED
    for (int i = 0; i < 8; i += 4) {
        int16x8_t low = vuzp1q_s16((int16x8_t)v[i], (int16x8_t)v[i + 1]);
        int16x8_t high = vuzp1q_s16((int16x8_t)v[i + 2], (int16x8_t)v[i + 3]);
        vst1q_s8(p + i * LANES, vuzp1q_s8((int8x16_t)low, (int8x16_t)high));
    }
}

INLINE vu look_up(const uint8_t *table, vu indices) {
    return (vu)vqtbl1q_u8(vld1q_u8(table), (uint8x16_t)indices);
}

INLINE vi load_rows(const uint8_t *p, size_t stride) {
    (void)stride; /* a vector holds one row */
    return (vi)vld1q_u8(p);
}

INLINE vi zip_low(vi a, vi b) { return vzip1q_s32(a, b); }
INLINE vi zip_high(vi a, vi b) { return vzip2q_s32(a, b); }
INLINE vi pair_low(vi a, vi b) { return (vi)vzip1q_s64((int64x2_t)a, (int64x2_t)b); }
INLINE vi pair_high(vi a, vi b) { return (vi)vzip2q_s64((int64x2_t)a, (int64x2_t)b); }

/* Arm multiplies signed by signed bytes, so the operands need no preparing. */
INLINE vi offset_weights(vi w) { return w; }
INLINE vf input_range(vf magnitudes) { return magnitudes; }

INLINE vi dot_word(vi sum, vi w, quad x, int word, signedness which) {
    (void)which;
    switch (word) {
    case 0: return vdotq_laneq_s32(sum, (int8x16_t)w, x, 0);
    case 1: return vdotq_laneq_s32(sum, (int8x16_t)w, x, 1);
    case 2: return vdotq_laneq_s32(sum, (int8x16_t)w, x, 2);
    default: return vdotq_laneq_s32(sum, (int8x16_t)w, x, 3);
    }
}

#include "table.h"

#ifdef PUSHED_TARGET
#pragma clang attribute pop
#endif
#endif
