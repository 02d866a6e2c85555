/* Attention over a window of audio, whose keys and values are packed as int8.

   Each head is packed as keys [position / 32][dimension / 4][32][4], values
   [position / 4][dimension][4], a scale per key, a scale per value, and the mean value.
   Both are centred first: softmax ignores the mean key, and the mean value is added back. */

enum { MAX_HEAD = 128, QUERIES_PER_PIECE = 5 * TILE };

typedef struct {
    int8_t *keys, *values;
    float *key_scales, *value_scales, *mean_key, *mean_value;
} packed_head;

typedef struct {
    int heads, size, positions, padded;
} window_shape;

INLINE size_t head_bytes(window_shape s) { return (size_t)s.padded * (2 * s.size + 8) + 8 * s.size; }

INLINE packed_head find_head(void *window, window_shape s, int head) {
    int8_t *keys = (int8_t *)window + head * head_bytes(s), *values = keys + s.padded * s.size;
    float *scales = (float *)(values + s.padded * s.size);
    return (packed_head){keys, values, scales, scales + s.padded, scales + 2 * s.padded, scales + 2 * s.padded + s.size};
}

/* From the three arguments heads, head size, positions. */
static bool read_shape(window_shape *s, const argument *a) {
    *s = (window_shape){(int)a[0].number, (int)a[1].number, (int)a[2].number, 0};
    s->padded = (int)round_up(s->positions, PANEL);
    return s->heads > 0 && s->positions > 0 && s->size > 0 && s->size % PANEL == 0 && s->size <= MAX_HEAD;
}

typedef struct {
    void *window;
    const float *keys, *values;
    size_t position_stride, channel_stride;
    window_shape shape;
    float *scratch;
} pack_job;

/* Copies one head to [dimension][position], centred and padded with zeros. */
static void gather_head(float *out, float *means, const float *source, const pack_job *j) {
    const window_shape s = j->shape;
    if (j->position_stride > 1)
        for (int start = 0; start < s.positions; start += 16) {
            const int count = least(16, s.positions - start);
            const float *from = source + start * j->position_stride;
            for (int p = 16; p < 32; p++) prefetch(from, 4 * p * j->position_stride, 4 * s.size);
            for (int d = 0; d < s.size; d++)
                for (int p = 0; p < count; p++) out[d * s.padded + start + p] = from[p * j->position_stride + d];
        }
    for (int d = 0; d < s.size; d++, out += s.padded) {
        if (j->position_stride == 1) memcpy(out, source + d * j->channel_stride, 4 * s.positions);
        memset(out + s.positions, 0, 4 * (s.padded - s.positions));
        vf sum = splat(0);
        for (int p = 0; p < s.padded; p += LANES) sum += load(out + p);
        float mean = means[d] = sum_of(sum) / s.positions;
        for (int p = 0; p < s.padded; p += LANES) store(out + p, load(out + p) - mean);
        memset(out + s.positions, 0, 4 * (s.padded - s.positions));
    }
}

/* Stores the scales of LANES positions and returns the factors that take them to int8. */
INLINE vf scale_positions(float *scales, const float *x, window_shape s) {
    vf peak = splat(1e-20f);
    for (int d = 0; d < s.size; d++) peak = larger(peak, magnitude(load(x + d * s.padded)));
    store(scales, peak * (1.f / 127));
    return 127.f / peak;
}

static void pack_head(const void *job, int head, int thread) {
    const pack_job *j = job;
    const window_shape s = j->shape;
    const packed_head out = find_head(j->window, s, head);
    float *x = j->scratch + (size_t)thread * s.size * s.padded;
    gather_head(x, out.mean_key, j->keys + head * s.size * j->channel_stride, j);
    for (int p = 0; p < s.padded; p += LANES) {
        vf factor = scale_positions(out.key_scales + p, x + p, s);
        for (int d = 0; d < s.size; d += 4) {
            vu words = {0};
            UNROLLED for (int i = 0; i < 4; i++)
                words |= ((vu)nearest(load(x + (d + i) * s.padded + p) * factor) & 0xff) << (8 * i);
            store_ints(out.keys + p / PANEL * PANEL * s.size + d * PANEL + p % PANEL * 4, (vi)words);
        }
    }
    gather_head(x, out.mean_value, j->values + head * s.size * j->channel_stride, j);
    for (int p = 0; p < s.padded; p += LANES) {
        vf factor = scale_positions(out.value_scales + p, x + p, s);
        for (int d = 0; d < s.size; d++) {
            int8_t bytes[LANES];
            store_bytes(bytes, nearest(load(x + d * s.padded + p) * factor));
            UNROLLED for (int i = 0; i < LANES; i += 4) memcpy(out.values + (p + i) * s.size + 4 * d, bytes + i, 4);
        }
    }
}

/* window, keys, values, heads, head size, positions, position stride, channel stride */
static const char *pack_window(call *c) {
    const argument *a = c->args;
    pack_job j = {.window = a[0].data, .keys = a[1].data, .values = a[2].data,
                  .position_stride = (size_t)a[6].number, .channel_stride = (size_t)a[7].number};
    REQUIRE(read_shape(&j.shape, a + 3) && (j.position_stride == 1 || j.channel_stride == 1));
    const window_shape s = j.shape;
    size_t last = (s.positions - 1) * j.position_stride + (s.heads * s.size - 1) * j.channel_stride;
    REQUIRE(last < COUNT(a[1], float) && last < COUNT(a[2], float) && a[0].bytes == s.heads * head_bytes(s));
    j.scratch = scratch_memory((size_t)pool_threads(c->threads) * s.size * s.padded * sizeof(float));
    if (!j.scratch) return OUT_OF_MEMORY;
    pool_run(c->threads, pack_head, &j, s.heads);
    return NULL;
}

typedef struct {
    void *window, *stored;
    const float *keys, *values;
    const int32_t *positions;
    size_t count, row_stride;
    window_shape shape;
} update_job;

/* Rounds one key or value, less the window's mean, to int8 and returns its scale. */
INLINE float quantize_centred(int8_t *out, const float *x, const float *mean, int size) {
    float centred[MAX_HEAD];
    for (int d = 0; d < size; d += LANES) store(centred + d, load(x + d) - load(mean + d));
    return quantize(out, centred, size, NULL);
}

static void update_head(const void *job, int head, int thread) {
    const update_job *j = job;
    const window_shape s = j->shape;
    const packed_head out = find_head(j->window, s, head);
    (void)thread;
    memmove(out.keys, find_head(j->stored, s, head).keys, head_bytes(s));
    for (size_t row = 0; row < j->count; row++) {
        const int p = j->positions[row];
        const size_t offset = row * j->row_stride + head * s.size;
        int8_t bytes[MAX_HEAD];
        int8_t *key = out.keys + p / PANEL * PANEL * s.size + p % PANEL * 4;
        out.key_scales[p] = quantize_centred(bytes, j->keys + offset, out.mean_key, s.size);
        for (int d = 0; d < s.size; d += 4) memcpy(key + d * PANEL, bytes + d, 4);
        int8_t *value = out.values + p / 4 * 4 * s.size + p % 4;
        out.value_scales[p] = quantize_centred(bytes, j->values + offset, out.mean_value, s.size);
        for (int d = 0; d < s.size; d++) value[4 * d] = bytes[d];
    }
}

static const char *update_window(call *c) {
    const argument *a = c->args;
    update_job j = {.window = a[0].data, .stored = a[1].data, .keys = a[2].data, .values = a[3].data,
                    .positions = a[4].data, .count = COUNT(a[4], int32_t), .row_stride = (size_t)a[8].number};
    REQUIRE(read_shape(&j.shape, a + 5) && j.count > 0);
    const window_shape s = j.shape;
    size_t last = (j.count - 1) * j.row_stride + s.heads * s.size - 1;
    REQUIRE(last < COUNT(a[2], float) && last < COUNT(a[3], float));
    REQUIRE(a[0].bytes == s.heads * head_bytes(s) && a[1].bytes == a[0].bytes);
    for (size_t row = 0; row < j.count; row++) REQUIRE(j.positions[row] >= 0 && j.positions[row] < s.positions);
    pool_run(c->threads, update_head, &j, s.heads);
    return NULL;
}

typedef struct {
    void *window;
    int first, count;
} query_run;

typedef struct {
    float *out, *scores_out;
    const float *queries;
    size_t query_stride;
    window_shape shape;
    query_run *runs;
    int run_count;
    uint8_t *scratch;
    size_t scratch_each;
} attend_job;

enum { STREAM_AHEAD = 4096 };

INLINE void score_keys(float *scores, packed_head head, window_shape s, const float *query, size_t stride, int n) {
    int8_t bytes[TILE][MAX_HEAD];
    float scales[TILE];
    int32_t totals[TILE];
    for (int t = 0; t < n; t++)
        scales[t] = quantize(bytes[t], query + t * stride, s.size, &totals[t]) / sqrtf((float)s.size);
    for (int p = 0; p < s.padded; p += STRIP) {
        const int8_t *keys = head.keys + p / PANEL * PANEL * s.size + p % PANEL * 4;
        vi sums[TILE][VECTORS];
        EACH_SUM(t, v, n) sums[t][v] = splat_int(-WEIGHT_OFFSET * totals[t]);
        for (int d = 0; d < s.size; d += 16) {
            prefetch(head.keys + p * s.size + d * STRIP, STREAM_AHEAD, 16 * STRIP);
            dot_tile(sums, keys + d * PANEL, 4 * PANEL, bytes[0] + d, MAX_HEAD, ANY_SIGNS, n);
        }
        EACH_SUM(t, v, n) {
            vf scale = load(head.key_scales + p + v * LANES) * scales[t];
            store(scores + t * s.padded + p + v * LANES, to_float(sums[t][v]) * scale);
        }
    }
}

/* Softmax, times each value's scale, as int8 in blocks: one scale would lose the long tail.
   Returns what is left to divide by. */
static float weigh(int8_t *weights, float *block_scales, float *scores, packed_head head, window_shape s) {
    for (int p = s.positions; p < s.padded; p++) scores[p] = -INFINITY;
    const float best = largest(scores, s.padded);
    vf total = splat(0);
    for (int p = 0; p < s.padded; p += LANES) {
        prefetch(head.values, 4 * p, 1);
        vf e = exponential(load(scores + p) - best);
        total += e;
        store(scores + p, larger(e * load(head.value_scales + p), splat(1e-26f)));
    }
    for (int p = 0; p < s.padded; p += BLOCK) block_scales[p / BLOCK] = largest(scores + p, BLOCK) * (1.f / 127);
    for (int p = 0; p < s.padded; p += BLOCK) {
        float factor = 1 / block_scales[p / BLOCK];
        UNROLLED for (int i = p; i < p + BLOCK; i += LANES) store_bytes(weights + i, nearest(load(scores + i) * factor));
    }
    return sum_of(total);
}

INLINE void mix_values(float mixed[TILE][MAX_HEAD], packed_head head, window_shape s, const int8_t *weights,
                       const float *block_scales, int n) {
    const int blocks = s.padded / BLOCK;
    for (int p = 0; p < s.padded; p += BLOCK)
        for (int d = 0; d < s.size; d += STRIP) {
            prefetch(head.values + p * s.size + d * BLOCK, STREAM_AHEAD, BLOCK * STRIP);
            vi sums[TILE][VECTORS];
            EACH_SUM(t, v, n) sums[t][v] = splat_int(0);
            _Pragma("GCC unroll 1") for (int i = p; i < p + BLOCK; i += 16)
                dot_tile(sums, head.values + i * s.size + 4 * d, 4 * s.size, weights + i, s.padded, POSITIVE_INPUTS, n);
            EACH_SUM(t, v, n) {
                float *sum = mixed[t] + d + v * LANES;
                store(sum, fused(to_float(sums[t][v]), splat(block_scales[t * blocks + p / BLOCK]), load(sum)));
            }
        }
}

static void attend_run(const void *job, int piece, int thread) {
    const attend_job *j = job;
    const window_shape s = j->shape;
    const int h = piece / j->run_count, blocks = s.padded / BLOCK;
    const query_run run = j->runs[piece % j->run_count];
    const packed_head head = find_head(run.window, s, h);
    float *scores = (float *)(j->scratch + thread * j->scratch_each);
    int8_t *weights = (int8_t *)(scores + TILE * s.padded);
    float *block_scales = (float *)(weights + TILE * s.padded);
    for (int done = 0; done < run.count; done += TILE) {
        const int n = least(TILE, run.count - done);
        const size_t token = run.first + done;
        _Alignas(LINE) float mixed[TILE][MAX_HEAD];
        float totals[TILE];
        WITH_TILE(n, score_keys, scores, head, s, j->queries + token * j->query_stride + h * s.size, j->query_stride)
        for (int t = 0; t < n; t++) {
            if (j->scores_out)
                memcpy(j->scores_out + ((token + t) * s.heads + h) * s.positions, scores + t * s.padded, 4 * s.positions);
            totals[t] = weigh(weights + t * s.padded, block_scales + t * blocks, scores + t * s.padded, head, s);
            memset(mixed[t], 0, 4 * s.size);
        }
        WITH_TILE(n, mix_values, mixed, head, s, weights, block_scales)
        for (int t = 0; t < n; t++)
            for (int d = 0; d < s.size; d += LANES)
                store(j->out + ((token + t) * s.heads + h) * s.size + d, load(mixed[t] + d) / totals[t] + load(head.mean_value + d));
    }
}

/* out, queries (the first columns of each row), windows, queries per window, heads, head size,
   positions, scores or nothing */
static const char *attend_audio(call *c) {
    const argument *a = c->args;
    attend_job j = {.out = a[0].data, .queries = a[1].data, .scores_out = a[7].data};
    REQUIRE(read_shape(&j.shape, a + 4) && COUNT(a[3], int32_t) == (size_t)a[2].count);
    const window_shape s = j.shape;
    const int32_t *counts = a[3].data;
    size_t tokens = 0, runs = 0, width = (size_t)s.heads * s.size;
    for (int i = 0; i < a[2].count; i++) {
        REQUIRE(counts[i] > 0 && a[2].items[i].bytes == s.heads * head_bytes(s));
        tokens += counts[i];
        runs += pieces_of(counts[i], QUERIES_PER_PIECE);
    }
    REQUIRE(tokens > 0 && COUNT(a[0], float) == tokens * width && COUNT(a[1], float) >= tokens * width);
    REQUIRE(!j.scores_out || COUNT(a[7], float) == tokens * s.heads * s.positions);
    j.query_stride = COUNT(a[1], float) / tokens;
    j.scratch_each = round_up(TILE * (5 * s.padded + 4 * s.padded / BLOCK), 2 * LINE);
    size_t scratch = pool_threads(c->threads) * j.scratch_each;
    j.scratch = scratch_memory(scratch + runs * sizeof(query_run));
    if (!j.scratch) return OUT_OF_MEMORY;
    j.runs = (query_run *)(j.scratch + scratch);
    for (int i = 0, first = 0; i < a[2].count; first += counts[i++])
        for (int done = 0; done < counts[i]; done += QUERIES_PER_PIECE)
            j.runs[j.run_count++] = (query_run){a[2].items[i].data, first + done, least(QUERIES_PER_PIECE, counts[i] - done)};
    expect_work(c, 3.0 * tokens * width * s.positions);
    pool_run(c->threads, attend_run, &j, j.run_count * s.heads);
    return NULL;
}
