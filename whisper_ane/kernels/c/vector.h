/* Arithmetic shared by the kernels, written once over each instruction set's primitives:

   TILE, VECTORS    tokens, and vectors of outputs, that an int8 product keeps in registers
   FLOAT_TILE       tokens that a float product keeps in registers
   quad             16 input bytes: four words of four
   dot_word         adds to each lane the product of its four weight bytes with one word
   dot_quad         the same, lane i taking word i % 4
   WEIGHT_OFFSET    what those two add to each weight under ANY_SIGNS; callers take it off again
   load_rows        16 bytes from each of rows 0, 4, 8 ...
   zip_*, pair_*    interleave 32-bit or 64-bit halves, within each 16 bytes
   sum_fours        within each 16 bytes, the four sums of its four arguments */

enum {
    BLOCK = 32,    /* values that share a scale */
    Q8_BYTES = 34, /* a q8_0 block: a half-precision scale, then 32 bytes */
    PANEL = 32,    /* outputs computed together */
    STRIP = VECTORS * LANES,
    LINE = 64,
};

typedef enum { Q8_0, F16, F32 } storage;

/* Giving up the GIL can cost 5 ms, so only work of about that length does. Units: int8 products. */
#define LONG_WORK 1.5e9
#define REQUIRE(condition) do { if (!(condition)) return #condition; } while (0)
#define COUNT(argument, type) ((argument).bytes / sizeof(type))

/* Calls `function(..., n)` with n as a constant, so that its sums stay in registers. */
#define WITH_TILE(n, function, ...)                              \
    switch (n) {                                                 \
    case 1: function(__VA_ARGS__, 1); break;                     \
    case 2: function(__VA_ARGS__, 2); break;                     \
    case 3: function(__VA_ARGS__, 3); break;                     \
    case 4: function(__VA_ARGS__, 4); break;                     \
    case 5: function(__VA_ARGS__, 5); break;                     \
    default: function(__VA_ARGS__, TILE); break;                 \
    }

INLINE int least(int a, int b) { return a < b ? a : b; }
INLINE int pieces_of(size_t total, size_t piece) { return (int)((total + piece - 1) / piece); }
INLINE size_t round_up(size_t n, size_t unit) { return (n + unit - 1) / unit * unit; }
INLINE void expect_work(call *c, double work) { if (work > LONG_WORK) c->before_long_work(c); }

INLINE vf load(const void *p) { vf v; memcpy(&v, p, sizeof v); return v; }
INLINE vi load_ints(const void *p) { vi v; memcpy(&v, p, sizeof v); return v; }
INLINE void store(void *p, vf v) { memcpy(p, &v, sizeof v); }
INLINE void store_ints(void *p, vi v) { memcpy(p, &v, sizeof v); }
INLINE vi splat_int(int32_t x) { return (vi){0} + x; }
INLINE vf to_float(vi v) { return __builtin_convertvector(v, vf); }
INLINE vf magnitude(vf v) { return (vf)((vi)v & 0x7fffffff); }
INLINE float inverse(float x) { return x > 1e-30f ? 1 / x : 0; }

/* Into the second-level cache, for what is not needed at once. */
INLINE void prefetch(const void *p, size_t ahead, size_t bytes) {
    for (size_t i = 0; i < bytes; i += LINE) __builtin_prefetch((const void *)((uintptr_t)p + ahead + i), 0, 2);
}

/* The half-precision values at p, p + stride ... */
INLINE vf gather_halves(const uint8_t *p, size_t stride) {
    uint16_t __attribute__((vector_size(2 * LANES))) halves = {0};
    UNROLLED for (int i = 0; i < LANES; i++) {
        uint16_t half;
        memcpy(&half, p + i * stride, 2);
        halves[i] = half;
    }
    return load_halves(&halves);
}

/* e^x for x <= 0, to 3e-6. Results stop at e^-60, clear of the slow subnormal numbers. */
INLINE vf exponential(vf x) {
    const vf shifter = splat(12582912.f); /* adding 1.5 * 2^23 leaves the integer in the low bits */
    x = larger(x, splat(-60)) * 1.44269504f;
    vf shifted = x + shifter, f = x - (shifted - shifter);
    vf p = fused(splat(1.3333558e-3f), f, splat(9.6181291e-3f));
    p = fused(p, f, splat(5.5504109e-2f));
    p = fused(p, f, splat(0.24022651f));
    p = fused(p, f, splat(0.69314718f));
    p = fused(p, f, splat(1));
    return (vf)((vu)p + ((vu)shifted << 23));
}

/* Exact GELU, with erf from Abramowitz and Stegun 7.1.26. */
INLINE vf gelu(vf x) {
    vf size = magnitude(x), t = 1.f / fused(size, splat(0.2316419f), splat(1));
    vf p = fused(splat(1.061405429f), t, splat(-1.453152027f));
    p = fused(p, t, splat(1.421413741f));
    p = fused(p, t, splat(-0.284496736f));
    p = fused(p, t, splat(0.254829592f));
    return fused(size * -0.5f, p * t * exponential(x * x * -0.5f), larger(x, splat(0)));
}

INLINE float largest(const float *x, size_t n) {
    vf best[4] = {splat(-INFINITY), splat(-INFINITY), splat(-INFINITY), splat(-INFINITY)};
    size_t i = 0;
    for (; i + 4 * LANES <= n; i += 4 * LANES)
        UNROLLED for (int j = 0; j < 4; j++) best[j] = larger(best[j], load(x + i + j * LANES));
    for (; i + LANES <= n; i += LANES) best[0] = larger(best[0], load(x + i));
    float result = max_of(larger(larger(best[0], best[1]), larger(best[2], best[3])));
    for (; i < n; i++) result = x[i] > result ? x[i] : result;
    return result;
}

INLINE float dot(const float *a, const float *b, int n) {
    vf sum = splat(0);
    for (int i = 0; i < n; i += LANES) sum = fused(load(a + i), load(b + i), sum);
    return sum_of(sum);
}

static void normalize(float *out, const float *x, const float *gain, const float *bias, int n) {
    vf sum = splat(0), squares = splat(0);
    for (int i = 0; i < n; i += LANES) sum += load(x + i);
    float mean = sum_of(sum) / n;
    for (int i = 0; i < n; i += LANES) squares = fused(load(x + i) - mean, load(x + i) - mean, squares);
    float scale = 1 / sqrtf(sum_of(squares) / n + 1e-5f);
    for (int i = 0; i < n; i += LANES)
        store(out + i, fused((load(x + i) - mean) * scale, load(gain + i), load(bias + i)));
}

/* Rounds n values to int8 and returns their scale. `total` receives the sum of the bytes. */
INLINE float quantize(int8_t *out, const float *x, int n, int32_t *total) {
    vf peak = magnitude(load(x)), sum = splat(0);
    for (int i = LANES; i < n; i += LANES) peak = larger(peak, magnitude(load(x + i)));
    float scale = max_of(peak) * (1.f / 127), factor = inverse(scale);
    for (int i = 0; i < n; i += LANES) {
        vi rounded = nearest(load(x + i) * factor);
        store_bytes(out + i, rounded);
        sum += to_float(rounded);
    }
    if (total) *total = (int32_t)sum_of(sum);
    return scale;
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
        vf scale = gather_halves(row, 0);
        UNROLLED for (int j = 0; j < BLOCK; j += LANES) store(out + i + j, to_float(load_bytes(row + 2 + j)) * scale);
    }
}

/* The inner loop of the int8 products: 16 inputs of n tokens against a strip of outputs.
   `w` is interleaved: four bytes per output, and the next four inputs `stride` bytes on. */
INLINE void dot_tile(vi sums[TILE][VECTORS], const int8_t *w, size_t stride, const int8_t *x,
                     size_t x_stride, signs known, int n) {
    quad inputs[TILE];
    UNROLLED for (int t = 0; t < n; t++) inputs[t] = load_quad(x + t * x_stride);
    UNROLLED for (int word = 0; word < 4; word++) {
        vi weights[VECTORS];
        UNROLLED for (int v = 0; v < VECTORS; v++) weights[v] = load_ints(w + word * stride + 4 * LANES * v);
        UNROLLED for (int t = 0; t < n; t++)
            UNROLLED for (int v = 0; v < VECTORS; v++)
                sums[t][v] = dot_word(sums[t][v], weights[v], inputs[t], word, known);
    }
}

#define EACH_SUM(t, v, n) \
    UNROLLED for (int t = 0; t < (n); t++) UNROLLED for (int v = 0; v < VECTORS; v++)
