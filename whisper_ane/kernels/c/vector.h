/* Arithmetic shared by the kernels, written once over each instruction set's primitives:

   TILE, VECTORS      tokens, and vectors of outputs, that an int8 product keeps in registers
   FLOAT_TILE         tokens that a float product keeps in registers
   quad               16 input bytes: four words of four
   dot_word           adds to each lane the product of its four weight bytes with one word
   offset_weights     adds WEIGHT_OFFSET to each byte, which makes signed weights fit for that
   input_range        the values that must stay within 127 when inputs meet offset weights
   store_block_bytes  narrows a block of integers to int8
   load_rows          16 bytes from each of rows 0, 4, 8 ...
   zip_*, pair_*      interleave 32-bit or 64-bit halves, within each 16 bytes
   lanes_above        a bit for each lane that is above its limit
   look_up            replaces each byte, from 0 to 15, with that entry of a table

   Where HAS_NARROW_SUMS, dot_word can add to two 16-bit sums in each lane, one for each half of a
   word, which saves a second multiplication. widen_sums adds those two. */

#ifndef HAS_NARROW_SUMS
#define HAS_NARROW_SUMS 0
INLINE vi widen_sums(vi sums) { return sums; }
#endif

enum {
    BLOCK = 32,              /* values that share a scale */
    Q8_BYTES = 34,           /* a q8_0 block: a half-precision scale, then 32 bytes */
    PANEL = 32,              /* outputs computed together */
    STRIP = VECTORS * LANES, /* the part of a panel that fits in registers */
    STREAMS = 4,             /* memory serves this many steady streams far faster than one */
    LINE = 64,               /* bytes in a cache line */
};

/* ARRANGED is q8_0 in the order of `linear`'s products. See arranged.h. */
typedef enum { Q8_0, F16, F32, ARRANGED } storage;

/* Taking the GIL back can cost 5 ms, so it is released only for work of about that length.
   The unit is one int8 multiplication. */
#define LONG_WORK 1.5e9

/* Ends a kernel with the failed condition as its error. */
#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) return #condition;                                                       \
    } while (0)
#define COUNT(buffer, type) ((buffer).bytes / sizeof(type))

/* Calls `function(..., n)` with n as a constant, so that its sums stay in registers. */
#define WITH_TILE(n, function, ...)                                                                \
    switch (n) {                                                                                   \
    case 1: function(__VA_ARGS__, 1); break;                                                       \
    case 2: function(__VA_ARGS__, 2); break;                                                       \
    case 3: function(__VA_ARGS__, 3); break;                                                       \
    case 4: function(__VA_ARGS__, 4); break;                                                       \
    case 5: function(__VA_ARGS__, 5); break;                                                       \
    default: function(__VA_ARGS__, TILE); break;                                                   \
    }

INLINE int min_int(int a, int b) { return a < b ? a : b; }
INLINE int pieces_of(size_t total, size_t piece) { return (int)((total + piece - 1) / piece); }
INLINE size_t round_up(size_t n, size_t unit) { return (n + unit - 1) / unit * unit; }
INLINE void expect_work(call *c, double work) {
    if (work > LONG_WORK) c->before_long_work(c);
}

INLINE vf load(const void *p) {
    vf v;
    memcpy(&v, p, sizeof v);
    return v;
}
INLINE vi load_ints(const void *p) {
    vi v;
    memcpy(&v, p, sizeof v);
    return v;
}
INLINE void store(void *p, vf v) { memcpy(p, &v, sizeof v); }
INLINE void store_ints(void *p, vi v) { memcpy(p, &v, sizeof v); }
INLINE vi splat_int(int32_t x) { return (vi){0} + x; }
INLINE vf to_float(vi v) { return __builtin_convertvector(v, vf); }
INLINE vf vec_abs(vf v) { return (vf)((vi)v & 0x7fffffff); }
INLINE float inverse(float x) { return x > 1e-30f ? 1 / x : 0; }

/* Into the second-level cache, for what is not needed at once. */
INLINE void prefetch(const void *p, size_t ahead, size_t bytes) {
    for (size_t i = 0; i < bytes; i += LINE)
        __builtin_prefetch((const void *)((uintptr_t)p + ahead + i), 0, 2);
}

/* Calls with `at` rising by `bytes` fetch all of `whole`, in several streams. */
INLINE void prefetch_part(buffer whole, size_t at, size_t bytes) {
    if (at >= whole.bytes) return;
    UNROLLED
    for (size_t s = 0; s < STREAMS; s++)
        prefetch(whole.data, at / STREAMS + s * (whole.bytes / STREAMS), bytes / STREAMS);
}

/* Into the first-level cache, for what a stream comes to next. */
INLINE void prefetch_soon(const void *p, size_t bytes) {
    for (size_t i = 0; i < bytes; i += LINE)
        __builtin_prefetch((const void *)((uintptr_t)p + 512 + i));
}

INLINE vf splat_half(const uint8_t *p) {
    uint16_t half;
    memcpy(&half, p, 2);
    const uint16_t __attribute__((vector_size(2 * LANES))) zeros = {0}, halves = zeros + half;
    return load_halves(&halves);
}

/* 2^x for x <= 0, to 1e-4 when `rough` and else to 3e-6. Results stop at 2^-86, which keeps them
   clear of the slow subnormal numbers. */
INLINE vf vec_exp2(vf x, bool rough) {
    const vf shifter = splat(12582912.f); /* adding 1.5 * 2^23 leaves the integer in the low bits */
    x = vec_max(x, splat(-86));
    const vf shifted = x + shifter, fraction = x - (shifted - shifter);
    vf p;
    if (rough) {
        p = vec_fma(splat(5.5008930e-2f), fraction, splat(0.24221096f));
        p = vec_fma(p, fraction, splat(0.69328293f));
    } else {
        p = vec_fma(splat(1.3333558e-3f), fraction, splat(9.6181291e-3f));
        p = vec_fma(p, fraction, splat(5.5504109e-2f));
        p = vec_fma(p, fraction, splat(0.24022651f));
        p = vec_fma(p, fraction, splat(0.69314718f));
    }
    p = vec_fma(p, fraction, splat(1));
    return (vf)((vu)p + ((vu)shifted << 23));
}

#define LOG2_E 1.44269504f
INLINE vf vec_exp(vf x) { return vec_exp2(x * LOG2_E, false); }

/* Exact GELU, with erf from Abramowitz and Stegun 7.1.26. */
INLINE vf gelu(vf x) {
    vf size = vec_abs(x), t = 1.f / vec_fma(size, splat(0.2316419f), splat(1));
    vf p = vec_fma(splat(1.061405429f), t, splat(-1.453152027f));
    p = vec_fma(p, t, splat(1.421413741f));
    p = vec_fma(p, t, splat(-0.284496736f));
    p = vec_fma(p, t, splat(0.254829592f));
    return vec_fma(size * -0.5f, p * t * vec_exp(x * x * -0.5f), vec_max(x, splat(0)));
}

INLINE float array_max(const float *x, size_t n) {
    vf best[4] = {splat(-INFINITY), splat(-INFINITY), splat(-INFINITY), splat(-INFINITY)};
    size_t i = 0;
    for (; i + 4 * LANES <= n; i += 4 * LANES) UNROLLED
    for (int j = 0; j < 4; j++) best[j] = vec_max(best[j], load(x + i + j * LANES));
    for (; i + LANES <= n; i += LANES) best[0] = vec_max(best[0], load(x + i));
    float result = max_of(vec_max(vec_max(best[0], best[1]), vec_max(best[2], best[3])));
    for (; i < n; i++) result = x[i] > result ? x[i] : result;
    return result;
}

INLINE float dot(const float *a, const float *b, int n) {
    vf sum = splat(0);
    for (int i = 0; i < n; i += LANES) sum = vec_fma(load(a + i), load(b + i), sum);
    return sum_of(sum);
}

static void layer_norm_row(float *out, const float *x, const float *gain, const float *bias,
                           int n) {
    vf sum = splat(0), squares = splat(0);
    for (int i = 0; i < n; i += LANES) sum += load(x + i);
    float mean = sum_of(sum) / n;
    for (int i = 0; i < n; i += LANES)
        squares = vec_fma(load(x + i) - mean, load(x + i) - mean, squares);
    float scale = 1 / sqrtf(sum_of(squares) / n + 1e-5f);
    for (int i = 0; i < n; i += LANES)
        store(out + i, vec_fma((load(x + i) - mean) * scale, load(gain + i), load(bias + i)));
}

/* Rounds a block of values times `factor` to int8, and returns the bytes' sums lane by lane. */
INLINE vi round_block(int8_t *out, const float *x, float factor) {
    vi rounded[BLOCK / LANES], sums = splat_int(0);
    UNROLLED
    for (int v = 0; v < BLOCK / LANES; v++) {
        rounded[v] = round_to_int(load(x + v * LANES) * factor);
        sums += rounded[v];
    }
    store_block_bytes(out, rounded);
    return sums;
}

typedef struct {
    float scale;
    int32_t sum; /* of the bytes */
} quantization;

/* Rounds whole blocks of values to int8, with one scale. */
INLINE quantization quantize(int8_t *out, const float *x, int n, bool for_offset_weights) {
    vf peak = splat(0);
    for (int i = 0; i < n; i += LANES) {
        vf magnitudes = vec_abs(load(x + i));
        peak = vec_max(peak, for_offset_weights ? input_range(magnitudes) : magnitudes);
    }
    const float scale = max_of(peak) * (1.f / 127), factor = inverse(scale);
    vi sums = splat_int(0);
    for (int i = 0; i < n; i += BLOCK) sums += round_block(out + i, x + i, factor);
    return (quantization){scale, (int32_t)sum_of(to_float(sums))};
}

/* What the int8 products need to know of some quantized inputs. */
typedef struct {
    float scale;
    int32_t correction; /* a sum starts from this, which cancels WEIGHT_OFFSET */
} input_block;

INLINE input_block quantize_inputs(int8_t *out, const float *x, int n) {
    const quantization q = quantize(out, x, n, true);
    return (input_block){q.scale, -WEIGHT_OFFSET * q.sum};
}

/* A block, in steps so coarse that no weights can overflow a narrow sum: the 16 inputs of each add
   up to 255 at most, or 247 before rounding. Until it is corrected, the sum may wrap around. */
INLINE input_block quantize_for_narrow_sums(int8_t *out, const float *x) {
    vf peak = splat(0), magnitudes = splat(0);
    for (int i = 0; i < BLOCK; i += LANES) {
        peak = vec_max(peak, input_range(vec_abs(load(x + i))));
        magnitudes += vec_abs(load(x + i));
    }
    float totals[2] = {0};
    UNROLLED
    for (int lane = 0; lane < LANES; lane++) totals[lane / 2 % 2] += magnitudes[lane];
    const float larger = totals[0] > totals[1] ? totals[0] : totals[1];
    const float scale = max_of(vec_max(peak * (1.f / 127), splat(larger * (1.f / 247))));
    const vi sums = round_block(out, x, inverse(scale)) * -WEIGHT_OFFSET;
    uint16_t corrections[2] = {0};
    UNROLLED
    for (int lane = 0; lane < LANES; lane++) corrections[lane / 2 % 2] += sums[lane];
    return (input_block){scale, (int32_t)(corrections[0] | (uint32_t)corrections[1] << 16)};
}

INLINE size_t row_bytes(storage kind, int width) {
    return kind == Q8_0 ? (size_t)width / BLOCK * Q8_BYTES : (size_t)width * (kind == F16 ? 2 : 4);
}

INLINE bool valid_width(storage kind, int width) {
    return kind <= F32 && width > 0 && width % (kind == Q8_0 ? BLOCK : 16) == 0;
}

INLINE vf load_floats(const uint8_t *row, storage kind, int i) {
    return kind == F16 ? load_halves(row + 2 * i) : load(row + 4 * i);
}

INLINE void widen_row(float *out, const uint8_t *row, storage kind, int width) {
    if (kind != Q8_0) {
        for (int i = 0; i < width; i += LANES) store(out + i, load_floats(row, kind, i));
        return;
    }
    for (int i = 0; i < width; i += BLOCK, row += Q8_BYTES) {
        vf scale = splat_half(row);
        UNROLLED
        for (int j = 0; j < BLOCK; j += LANES)
            store(out + i + j, to_float(load_bytes(row + 2 + j)) * scale);
    }
}

/* The inner loop of the int8 products: 16 inputs of n tokens against a strip of outputs.
   `w` is interleaved: four bytes per output, and the next four inputs `stride` bytes on. */
INLINE void dot_tile(vi sums[TILE][VECTORS], const int8_t *w, size_t stride, const int8_t *x,
                     size_t x_stride, signedness which, int n) {
    quad inputs[TILE];
    UNROLLED
    for (int t = 0; t < n; t++) inputs[t] = load_quad(x + t * x_stride);
    UNROLLED
    for (int word = 0; word < 4; word++) {
        vi weights[VECTORS];
        UNROLLED
        for (int v = 0; v < VECTORS; v++) weights[v] = load_ints(w + word * stride + 4 * LANES * v);
        UNROLLED
        for (int t = 0; t < n; t++) UNROLLED
        for (int v = 0; v < VECTORS; v++)
            sums[t][v] = dot_word(sums[t][v], weights[v], inputs[t], word, which);
    }
}

/* Loops over a tile's tokens and vectors. */
#define EACH_SUM(t, v, n)                                                                          \
    UNROLLED                                                                                       \
    for (int t = 0; t < (n); t++) UNROLLED                                                         \
    for (int v = 0; v < VECTORS; v++)
