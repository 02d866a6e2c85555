/* A 2-bit copy of the vocabulary's weights, which estimates every logit.

   Columns are centred, scaled to one spread, and mixed, so that no weight stands out. A weight is
   then a sign, plus half of the sign of what that leaves. Four signs choose one of 16 sums of four
   inputs, so a product is a look-up in a table. Each token also has a step that makes its estimate
   unbiased, and the size of its rounding error.

   Layout: [sign / 8 % 4][token / GROUP][sign / 32][GROUP], and the first index makes the streams.
   Each block of weights gives 32 whole signs, then 32 halves. */

enum {
    GROUP = 4 * LANES, /* tokens in a vector, one a byte */
    WIDEST_GROUP = 64, /* the vocabulary is padded to this */
    SUM_LEVELS = 15,   /* on each side of zero, so that a block's eight sums fit in a byte */
    TABLE_BYTES = 16,
    SCREEN_TILE = 3, /* rows whose sums stay in registers */
};

typedef struct {
    const uint8_t *weights;
    storage kind;
    int width, tokens, padded;
    uint8_t *signs;
    float *steps, *errors;
    const float *mean, *spread;
} vocabulary;

/* A vocabulary as a kernel receives it. `scales` holds each token's step, then each one's error.
   `columns` holds each column's mean, then each one's spread. */
typedef struct {
    buffer weights;
    storage kind;
    int width;
    buffer signs, scales, columns;
} vocabulary_buffers;

static const char *read_vocabulary(vocabulary *v, vocabulary_buffers given) {
    *v = (vocabulary){.weights = given.weights.data,
                      .kind = given.kind,
                      .width = given.width,
                      .signs = given.signs.data,
                      .steps = given.scales.data,
                      .mean = given.columns.data};
    REQUIRE(valid_width(v->kind, v->width) && v->width % BLOCK == 0);
    REQUIRE(COUNT(given.columns, float) == 2u * v->width);
    v->spread = v->mean + v->width;
    v->tokens = (int)(given.weights.bytes / row_bytes(v->kind, v->width));
    v->padded = (int)round_up(v->tokens, WIDEST_GROUP);
    REQUIRE(v->tokens > 0 && given.signs.bytes == (size_t)v->padded * v->width / 4);
    REQUIRE(COUNT(given.scales, float) == 2u * v->padded);
    v->errors = v->steps + v->padded;
    return NULL;
}

INLINE size_t sign_stream_bytes(const vocabulary *v) { return (size_t)v->padded * v->width / 16; }

INLINE uint8_t *find_signs(const vocabulary *v, size_t group) {
    return v->signs + group * GROUP * (v->width / 16);
}

/* Hadamard transforms, as wide as the width allows. They multiply each product by the result. */
static float mix_columns(float *x, int width) {
    typedef float four __attribute__((vector_size(16), aligned(4)));
    four *v = (four *)x;
    int span = 1;
    for (; width / 4 % (2 * span) == 0; span *= 2)
        for (int first = 0; first < width / 4; first += 2 * span)
            for (int i = first; i < first + span; i++) {
                const four a = v[i], b = v[i + span];
                v[i] = a + b;
                v[i + span] = a - b;
            }
    return (float)span;
}

typedef struct {
    vocabulary v;
    float *scratch, *factors;
} screen_builder;

INLINE vf sign_of(vf v) { return (vf)(((vu)v & 0x80000000) | (vu)splat(1)); }

static void build_screen_group(const void *job, int group, int thread) {
    const screen_builder *j = job;
    const vocabulary *v = &j->v;
    const size_t stream = sign_stream_bytes(v);
    float *row = j->scratch + (size_t)thread * v->width;
    float *steps = v->steps + group * GROUP, *errors = v->errors + group * GROUP;
    for (int r = 0; r < GROUP; r++) {
        const size_t token = min_int(group * GROUP + r, v->tokens - 1);
        widen_row(row, v->weights + token * row_bytes(v->kind, v->width), v->kind, v->width);
        for (int i = 0; i < v->width; i += LANES)
            store(row + i, (load(row + i) - load(v->mean + i)) * load(j->factors + i));
        mix_columns(row, v->width);
        const float power = dot(row, row, v->width), size = sqrtf(power / v->width);
        /* Each byte of a lane belongs to another vector of logits. */
        uint8_t *out = find_signs(v, group) + r % LANES * 4 + r / LANES;
        vf overlaps = splat(0), squares = splat(0);
        for (int block = 0; block < v->width; block += BLOCK, out += 2 * GROUP) {
            uint32_t wholes = 0, halves = 0;
            UNROLLED
            for (int i = 0; i < BLOCK; i += LANES) {
                const vf w = load(row + block + i), whole = sign_of(w), rest = w - whole * size;
                const vf level = whole + sign_of(rest) * 0.5f;
                overlaps = vec_fma(level, w, overlaps);
                squares = vec_fma(level, level, squares);
                wholes |= lanes_above(whole, splat(0)) << i;
                halves |= lanes_above(sign_of(rest), splat(0)) << i;
            }
            UNROLLED
            for (int s = 0; s < STREAMS; s++) {
                out[s * stream] = wholes >> 8 * s;
                out[s * stream + GROUP] = halves >> 8 * s;
            }
        }
        const float step = power * inverse(sum_of(overlaps));
        steps[r] = step;
        errors[r] = sqrtf(fmaxf(0, step * step * sum_of(squares) - power) / v->width);
    }
}

static const char *build_screen(call *c, vocabulary_buffers given) {
    screen_builder j;
    const char *problem = read_vocabulary(&j.v, given);
    if (problem) return problem;
    j.factors = scratch_memory((pool_threads(c->threads) + 1) * j.v.width * sizeof(float));
    if (!j.factors) return OUT_OF_MEMORY;
    j.scratch = j.factors + j.v.width;
    for (int i = 0; i < j.v.width; i++) j.factors[i] = inverse(j.v.spread[i]);
    expect_work(c, 200.0 * j.v.tokens * j.v.width);
    pool_run(c->threads, build_screen_group, &j, j.v.padded / GROUP);
    return NULL;
}

/* A logit's estimate is (looked-up sums - centre) * scale * step + base. Its standard deviation is
   noise * error. */
typedef struct {
    float scale, centre, base, noise;
} screen_input;

typedef struct {
    vocabulary v;
    int rows;
    uint8_t *tables; /* [row][dimension / 4][TABLE_BYTES] */
    screen_input *inputs;
    float *logits;
} screen_job;

enum { GROUPS_PER_PIECE = 1024 / GROUP };

static void prepare_screen(screen_job *j, int row, const float *x, float *scaled) {
    const int width = j->v.width, tables = width / 4;
    for (int i = 0; i < width; i += LANES) store(scaled + i, load(x + i) * load(j->v.spread + i));
    const float gain = mix_columns(scaled, width);
    float peak = 0, signs[4][TABLE_BYTES];
    for (const float *four = scaled; four < scaled + width; four += 4) {
        const float sum = fabsf(four[0]) + fabsf(four[1]) + fabsf(four[2]) + fabsf(four[3]);
        peak = sum > peak ? sum : peak;
    }
    /* A token's total must fit in 16 bits, which only a model far wider than large notices. */
    const int levels = min_int(SUM_LEVELS, UINT16_MAX / (3 * 2 * tables));
    const float scale = peak / levels;
    for (int i = 0; i < 4; i++)
        for (int entry = 0; entry < TABLE_BYTES; entry++)
            signs[i][entry] = entry >> i & 1 ? inverse(scale) : -inverse(scale);
    uint8_t *table = j->tables + (size_t)row * tables * TABLE_BYTES;
    for (const float *four = scaled; four < scaled + width; four += 4, table += TABLE_BYTES)
        for (int entry = 0; entry < TABLE_BYTES; entry += LANES) {
            vf sums = splat(levels);
            UNROLLED
            for (int i = 0; i < 4; i++)
                sums = vec_fma(load(signs[i] + entry), splat(four[i]), sums);
            store_bytes(table + entry, round_to_int(sums));
        }
    /* Each table is read twice, and its rounding adds about this to the inputs' squares. */
    const float squares = dot(scaled, scaled, width) + tables * scale * scale;
    j->inputs[row] = (screen_input){.scale = scale / 2 / gain,
                                    .centre = (float)(3 * tables * levels),
                                    .base = dot(x, j->v.mean, width),
                                    .noise = sqrtf(squares) / gain};
}

/* Noise raises the mean of an exponential. Without this, estimates weigh too much in a softmax. */
INLINE vf estimate_offset(vf deviation) { return deviation * deviation * 0.25f; }

/* Adds what one vector of signs looks up, for each of n rows. */
INLINE void add_look_ups(vu bytes[SCREEN_TILE], const uint8_t *signs, const uint8_t *tables,
                         size_t stride, int n) {
    const vu both = (vu)load_ints(signs), low = both & 0x0f0f0f0f, high = both >> 4 & 0x0f0f0f0f;
    UNROLLED
    for (int t = 0; t < n; t++) {
        bytes[t] +=
            look_up(tables + t * stride, low) + look_up(tables + t * stride + TABLE_BYTES, high);
        KEEP_IN_REGISTER(bytes[t]);
    }
}

INLINE void screen_tile(const screen_job *j, size_t group, size_t row, int n) {
    const size_t width = j->v.width, stream = sign_stream_bytes(&j->v);
    const uint8_t *signs = find_signs(&j->v, group), *tables = j->tables + row * 4 * width;
    /* The sums of a lane's bytes 1 and 3, and of whole lanes, from which the other two follow. */
    vu odd[SCREEN_TILE] = {0}, all[SCREEN_TILE] = {0};
    for (size_t block = 0; block < width; block += BLOCK, signs += 2 * GROUP) {
        vu wholes[SCREEN_TILE] = {0}, halves[SCREEN_TILE] = {0};
        UNROLLED
        for (int s = 0; s < STREAMS; s++, tables += 2 * TABLE_BYTES) {
            if (!row) prefetch_soon(signs + s * stream, 2 * GROUP);
            add_look_ups(wholes, signs + s * stream, tables, 4 * width, n);
            add_look_ups(halves, signs + s * stream + GROUP, tables, 4 * width, n);
        }
        UNROLLED
        for (int t = 0; t < n; t++) {
            all[t] += 2 * wholes[t] + halves[t];
            odd[t] += 2 * (wholes[t] >> 8 & 0x00ff00ff) + (halves[t] >> 8 & 0x00ff00ff);
        }
    }
    UNROLLED
    for (int t = 0; t < n; t++) {
        const screen_input in = j->inputs[row + t];
        const vu even = all[t] - (odd[t] << 8);
        const vu sums[4] = {even & 0xffff, odd[t] & 0xffff, even >> 16, odd[t] >> 16};
        UNROLLED
        for (int i = 0; i < 4; i++) {
            const size_t token = group * GROUP + i * LANES;
            const vf base = in.base - estimate_offset(load(j->v.errors + token) * in.noise);
            store(j->logits + (row + t) * j->v.padded + token,
                  vec_fma(to_float((vi)sums[i]) - in.centre, load(j->v.steps + token) * in.scale,
                          base));
        }
    }
}

static void screen_groups(const void *job, int piece, int thread) {
    const screen_job *j = job;
    (void)thread;
    const int last = min_int((piece + 1) * GROUPS_PER_PIECE, j->v.padded / GROUP);
    for (int group = piece * GROUPS_PER_PIECE; group < last; group++)
        for (int row = 0; row < j->rows; row += SCREEN_TILE) switch (j->rows - row) {
            case 1: screen_tile(j, group, row, 1); break;
            case 2: screen_tile(j, group, row, 2); break;
            default: screen_tile(j, group, row, SCREEN_TILE); break;
            }
}
