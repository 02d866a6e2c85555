/* A 4-bit copy of the vocabulary's weights, which estimates every logit from half of the bytes.

   Columns are centred and scaled to one spread, then each token is rounded with a step of its own.
   Layout: [token / 32][dimension / 8][32][4], with four more dimensions in the high nibbles. */

typedef struct {
    const uint8_t *weights;
    storage kind;
    int width, tokens, padded;
    uint8_t *nibbles;
    float *steps;
    const float *mean, *spread;
} vocabulary;

/* A vocabulary as a kernel receives it. `columns` holds each column's mean, then each one's spread.
 */
typedef struct {
    buffer weights;
    storage kind;
    int width;
    buffer nibbles, steps, columns;
} vocabulary_buffers;

static const char *read_vocabulary(vocabulary *v, vocabulary_buffers given) {
    *v = (vocabulary){.weights = given.weights.data,
                      .kind = given.kind,
                      .width = given.width,
                      .nibbles = given.nibbles.data,
                      .steps = given.steps.data,
                      .mean = given.columns.data};
    REQUIRE(valid_width(v->kind, v->width) && v->width % BLOCK == 0);
    REQUIRE(COUNT(given.columns, float) == 2u * v->width);
    v->spread = v->mean + v->width;
    v->tokens = (int)(given.weights.bytes / row_bytes(v->kind, v->width));
    v->padded = (int)round_up(v->tokens, PANEL);
    REQUIRE(v->tokens > 0 && given.nibbles.bytes == (size_t)v->padded * v->width / 2);
    REQUIRE(COUNT(given.steps, float) == (size_t)v->padded);
    return NULL;
}

typedef struct {
    vocabulary v;
    float *scratch, *factors;
} screen_builder;

static void build_screen_panel(const void *job, int panel, int thread) {
    const screen_builder *j = job;
    const vocabulary *v = &j->v;
    float *row = j->scratch + (size_t)thread * 2 * v->width;
    uint8_t *levels = (uint8_t *)(row + v->width);
    for (int r = 0; r < PANEL; r++) {
        const size_t token = min_int(panel * PANEL + r, v->tokens - 1);
        widen_row(row, v->weights + token * row_bytes(v->kind, v->width), v->kind, v->width);
        vf peak = splat(0);
        for (int i = 0; i < v->width; i += LANES) {
            vf w = (load(row + i) - load(v->mean + i)) * load(j->factors + i);
            store(row + i, w);
            peak = vec_max(peak, vec_abs(w));
        }
        const float step = max_of(peak) / 7.99f, factor = inverse(step);
        v->steps[panel * PANEL + r] = step;
        for (int i = 0; i < v->width; i += LANES)
            store_bytes(levels + i, round_to_int(load(row + i) * factor + 7.5f));
        for (int i = 0; i < v->width; i += 8) {
            uint32_t words[2];
            memcpy(words, levels + i, 8);
            words[0] |= words[1] << 4;
            memcpy(v->nibbles + ((size_t)panel * v->width + i) * PANEL / 2 + 4 * r, words, 4);
        }
    }
}

static const char *build_screen(call *c, vocabulary_buffers given) {
    screen_builder j;
    const char *problem = read_vocabulary(&j.v, given);
    if (problem) return problem;
    j.factors = scratch_memory((2 * pool_threads(c->threads) + 1) * j.v.width * sizeof(float));
    if (!j.factors) return OUT_OF_MEMORY;
    j.scratch = j.factors + j.v.width;
    for (int i = 0; i < j.v.width; i++) j.factors[i] = inverse(j.v.spread[i]);
    expect_work(c, 200.0 * j.v.tokens * j.v.width);
    pool_run(c->threads, build_screen_panel, &j, j.v.padded / PANEL);
    return NULL;
}

/* A logit's estimate is (product - centre) * scale * step + base; its error is about noise * step.
 */
typedef struct {
    float scale, centre, base, noise;
} screen_input;

typedef struct {
    vocabulary v;
    int rows;
    int8_t *bytes;
    screen_input *inputs;
    float *logits;
} screen_job;

enum { PANELS_PER_PIECE = 8 };

static void prepare_screen(screen_job *j, int row, const float *x, float *scaled) {
    const int width = j->v.width;
    for (int i = 0; i < width; i += LANES) store(scaled + i, load(x + i) * load(j->v.spread + i));
    const quantization q = quantize(j->bytes + (size_t)row * width, scaled, width, false);
    j->inputs[row] = (screen_input){
        .scale = q.scale,
        .centre = 7.5f * q.sum,
        .base = dot(x, j->v.mean, width),
        .noise = sqrtf(dot(scaled, scaled, width) / 12), /* a rounding error's variance is 1/12 */
    };
}

INLINE void screen_quad(vi sums[TILE][VECTORS], const uint8_t *nibbles, const int8_t *x,
                        size_t width, int n) {
    quad inputs[TILE];
    UNROLLED
    for (int t = 0; t < n; t++) inputs[t] = load_quad(x + t * width);
    UNROLLED
    for (int word = 0; word < 4; word++) {
        vi weights[VECTORS];
        UNROLLED
        for (int v = 0; v < VECTORS; v++) {
            const vi both = load_ints(nibbles + 4 * (word / 2 * PANEL + v * LANES));
            weights[v] = (both >> word % 2 * 4) & 0x0f0f0f0f;
        }
        EACH_SUM (t, v, n)
            sums[t][v] = dot_word(sums[t][v], weights[v], inputs[t], word, NARROW_SUMS);
    }
}

INLINE void screen_tile(const screen_job *j, size_t panel, size_t row, int n) {
    const size_t width = j->v.width;
    const uint8_t *nibbles = j->v.nibbles + panel * width * PANEL / 2;
    for (int r = 0; r < PANEL; r += STRIP) {
        vi sums[TILE][VECTORS];
        EACH_SUM (t, v, n) sums[t][v] = splat_int(0);
        for (size_t block = 0; block < width; block += BLOCK) {
            prefetch(nibbles + (r * width + block * STRIP) / 2, round_up(PANEL * width / 2, 4096),
                     BLOCK * STRIP / 2);
            vi parts[TILE][VECTORS]; /* with 4-bit weights, a block fits in narrow sums */
            EACH_SUM (t, v, n) parts[t][v] = HAS_NARROW_SUMS ? splat_int(0) : sums[t][v];
            NOT_UNROLLED
            for (size_t i = block; i < block + BLOCK; i += 16)
                screen_quad(parts, nibbles + i * PANEL / 2 + 4 * r, j->bytes + row * width + i,
                            width, n);
            EACH_SUM (t, v, n) sums[t][v] = widen_sums(sums[t][v], parts[t][v]);
        }
        EACH_SUM (t, v, n) {
            const screen_input in = j->inputs[row + t];
            const size_t token = panel * PANEL + r + v * LANES;
            vf estimate = vec_fma(to_float(sums[t][v]) - in.centre,
                                  load(j->v.steps + token) * in.scale, splat(in.base));
            store(j->logits + (row + t) * j->v.padded + token, estimate);
        }
    }
}

static void screen_panels(const void *job, int piece, int thread) {
    const screen_job *j = job;
    (void)thread;
    const int last = min_int((piece + 1) * PANELS_PER_PIECE, j->v.padded / PANEL);
    for (int panel = piece * PANELS_PER_PIECE; panel < last; panel++)
        for (int row = 0; row < j->rows; row += TILE)
            WITH_TILE(min_int(TILE, j->rows - row), screen_tile, j, panel, row);
}
