/* Attention over packed windows of audio: the encoder's self-attention and the decoder's
   cross-attention. */

enum { QUERIES_PER_PIECE = 5 * TILE };

typedef struct {
    void *window;
    window_shape shape;
    int first, count;
} query_run;

typedef struct {
    float *out;
    const float *queries;
    size_t query_stride;
    query_run *runs;
    int run_count;
    uint8_t *scratch;
    size_t scratch_each;
} attend_job;

INLINE void score_keys(float *scores, packed_head head, window_shape s, const float *query,
                       size_t stride, buffer upcoming, int n) {
    int8_t bytes[TILE][MAX_HEAD];
    input_block queries[TILE];
    for (int t = 0; t < n; t++) {
        queries[t] = quantize_inputs(bytes[t], query + t * stride, s.size);
        queries[t].scale /= sqrtf((float)s.size);
    }
    for (int p = 0; p < s.padded; p += STRIP) {
        const int8_t *keys = find_key(head, s, p);
        vi sums[TILE][VECTORS];
        EACH_SUM (t, v, n) sums[t][v] = splat_int(queries[t].correction);
        for (int d = 0; d < s.size; d += 16) {
            prefetch_part(upcoming, p * s.size + d * STRIP, 16 * STRIP);
            dot_tile(sums, keys + d * PANEL, 4 * PANEL, bytes[0] + d, MAX_HEAD, UNSIGNED_WEIGHTS,
                     n);
        }
        EACH_SUM (t, v, n) {
            vf scale = load(head.key_scales + p + v * LANES) * queries[t].scale;
            store(scores + t * s.padded + p + v * LANES,
                  vec_fma(to_float(sums[t][v]), scale, load(head.biases + p + v * LANES)));
        }
    }
}

/* The softmax's numerators times each value's scale, as int8. Each block gets a scale of its own,
   because one scale would round the many small weights to zero. Returns the denominator. */
static float quantized_softmax(int8_t *weights, float *block_scales, float *scores,
                               packed_head head, window_shape s) {
    const vf shift = splat(-LOG2_E * array_max(scores, s.padded));
    vf total = splat(0);
    for (int p = 0, block = 0; p < s.padded; p += BLOCK, block++) {
        vf peak = splat(1e-26f);
        UNROLLED
        for (int i = 0; i < BLOCK; i += LANES) {
            /* Rounding can lift the best score's exponent just above 0, which does no harm. */
            const vf numerator =
                vec_exp2(vec_fma(load(scores + p + i), splat(LOG2_E), shift), true);
            const vf weight = numerator * load(head.value_scales + p + i);
            total += numerator;
            peak = vec_max(peak, weight);
            store(scores + p + i, weight);
        }
        block_scales[block] = max_of(peak) * (1.f / 127);
    }
    for (int p = 0, block = 0; p < s.padded; p += BLOCK, block++)
        round_block(weights + p, scores + p, 1 / block_scales[block]);
    return sum_of(total);
}

INLINE void sum_values(float attended[TILE][MAX_HEAD], packed_head head, window_shape s,
                       const int8_t *weights, const float *block_scales, buffer upcoming, int n) {
    const int blocks = s.padded / BLOCK;
    for (int p = 0; p < s.padded; p += BLOCK)
        for (int d = 0; d < s.size; d += STRIP) {
            prefetch_part(upcoming, p * s.size + d * BLOCK, BLOCK * STRIP);
            vi sums[TILE][VECTORS];
            EACH_SUM (t, v, n) sums[t][v] = splat_int(0);
            NOT_UNROLLED
            for (int i = p; i < p + BLOCK; i += 16)
                dot_tile(sums, head.values + i * s.size + 4 * d, 4 * s.size, weights + i, s.padded,
                         UNSIGNED_INPUTS, n);
            EACH_SUM (t, v, n) {
                float *sum = attended[t] + d + v * LANES;
                store(sum, vec_fma(to_float(sums[t][v]),
                                   splat(block_scales[t * blocks + p / BLOCK]), load(sum)));
            }
        }
}

static void attend_run(const void *job, int piece, int thread) {
    const attend_job *j = job;
    const query_run run = j->runs[piece % j->run_count];
    const window_shape s = run.shape;
    const int h = piece / j->run_count, blocks = s.padded / BLOCK;
    const packed_head head = find_head(run.window, s, h);
    float *scores = (float *)(j->scratch + thread * j->scratch_each);
    int8_t *weights = (int8_t *)(scores + TILE * s.padded);
    float *block_scales = (float *)(weights + TILE * s.padded);
    /* Memory is the limit, so it must never rest: the values arrive while the keys are read, and
       the next piece's keys while the values are. */
    buffer values = {head.values, (size_t)s.padded * s.size}, next_keys = {0};
    if (piece + 1 < j->run_count * s.heads) {
        const query_run next = j->runs[(piece + 1) % j->run_count];
        next_keys = (buffer){find_head(next.window, next.shape, (piece + 1) / j->run_count).keys,
                             (size_t)next.shape.padded * s.size};
    }
    for (int done = 0; done < run.count; done += TILE) {
        const int n = min_int(TILE, run.count - done);
        const size_t token = run.first + done;
        _Alignas(LINE) float attended[TILE][MAX_HEAD];
        float totals[TILE];
        WITH_TILE(n, score_keys, scores, head, s, j->queries + token * j->query_stride + h * s.size,
                  j->query_stride, values);
        for (int t = 0; t < n; t++) {
            totals[t] = quantized_softmax(weights + t * s.padded, block_scales + t * blocks,
                                          scores + t * s.padded, head, s);
            memset(attended[t], 0, 4 * s.size);
        }
        WITH_TILE(n, sum_values, attended, head, s, weights, block_scales, next_keys);
        values = next_keys = (buffer){0};
        for (int t = 0; t < n; t++) {
            float *out = j->out + ((token + t) * s.heads + h) * s.size;
            for (int d = 0; d < s.size; d += LANES)
                store(out + d, load(attended[t] + d) / totals[t] + load(head.mean_value + d));
        }
    }
}

/* Runs of `query_counts` queries attend to one window each. A query is the first columns of its
   row. */
static const char *attend_audio(call *c, buffer out, buffer queries, buffer_list windows,
                                buffer query_counts, int heads, int size) {
    REQUIRE(COUNT(query_counts, int32_t) == (size_t)windows.count);
    const int32_t *counts = query_counts.data;
    const size_t width = (size_t)heads * size;
    size_t tokens = 0, runs = 0, longest = 0;
    for (int i = 0; i < windows.count; i++) {
        const window_shape shape = shape_of(windows.items[i], heads, size);
        REQUIRE(counts[i] > 0 && valid_shape(shape));
        if ((size_t)shape.padded > longest) longest = shape.padded;
        tokens += counts[i];
        runs += pieces_of(counts[i], QUERIES_PER_PIECE);
    }
    REQUIRE(tokens > 0 && COUNT(out, float) == tokens * width &&
            COUNT(queries, float) >= tokens * width);

    attend_job job = {
        .out = out.data, .queries = queries.data, .query_stride = COUNT(queries, float) / tokens};
    /* Each query of a tile needs its scores, its int8 weights and their blocks' scales. */
    const size_t query_bytes = longest * (sizeof(float) + 1) + longest / BLOCK * sizeof(float);
    job.scratch_each = round_up(TILE * query_bytes, 2 * LINE);
    const size_t scratch = pool_threads(c->threads) * job.scratch_each;
    job.scratch = scratch_memory(scratch + runs * sizeof(query_run));
    if (!job.scratch) return OUT_OF_MEMORY;
    job.runs = (query_run *)(job.scratch + scratch);
    int first = 0;
    for (int i = 0; i < windows.count; i++) {
        const window_shape shape = shape_of(windows.items[i], heads, size);
        for (int done = 0; done < counts[i]; done += QUERIES_PER_PIECE) {
            const int count = min_int(QUERIES_PER_PIECE, counts[i] - done);
            job.runs[job.run_count++] =
                (query_run){windows.items[i].data, shape, first + done, count};
        }
        first += counts[i];
    }
    expect_work(c, 3.0 * tokens * width * longest);
    pool_run(c->threads, attend_run, &job, job.run_count * heads);
    return NULL;
}

/* Adds one head's weights to `out`, as [query][frame]. The window's first positions stand for
   `sizes` frames each. The first `skipped` frames have no column, and the frames after the last
   column are left out of the softmax too. */
static const char *add_attention(call *c, buffer out, buffer queries, buffer window, int heads,
                                 int size, int h, buffer sizes, int skipped) {
    (void)c;
    const window_shape whole = shape_of(window, heads, size);
    const int32_t *lengths = sizes.data;
    const int runs = (int)COUNT(sizes, int32_t);
    REQUIRE(valid_shape(whole) && 0 <= h && h < heads && runs <= whole.padded && skipped >= 0);
    const size_t width = (size_t)heads * size, tokens = COUNT(queries, float) / width;
    REQUIRE(tokens > 0 && COUNT(out, float) % tokens == 0);
    const int columns = (int)(COUNT(out, float) / tokens);
    const size_t most_frames = round_up((size_t)skipped + columns, LANES);
    float *scores = scratch_memory((TILE * whole.padded + 3 * most_frames) * sizeof(float));
    if (!scores) return OUT_OF_MEMORY;
    float *weights = scores + TILE * whole.padded, *biases = weights + most_frames;
    int32_t *positions = (int32_t *)(biases + most_frames);
    const packed_head head = find_head(window.data, whole, h);
    int frames = 0;
    for (int p = 0; p < runs; p++)
        for (int i = 0; i < lengths[p] && frames < skipped + columns; i++, frames++) {
            positions[frames] = p;
            biases[frames] = head.biases[p];
        }
    REQUIRE(frames > 0);
    const window_shape s = make_window_shape(heads, size, positions[frames - 1] + 1);
    for (size_t token = 0; token < tokens; token += TILE) {
        const int n = min_int(TILE, (int)(tokens - token));
        const float *query = (float *)queries.data + token * width + h * size;
        WITH_TILE(n, score_keys, scores, head, s, query, width, (buffer){0});
        for (int t = 0; t < n; t++) {
            for (int f = 0; f < frames; f++)
                weights[f] = scores[t * s.padded + positions[f]] - biases[f];
            for (int f = frames; f % LANES; f++) weights[f] = -INFINITY;
            const float best = array_max(weights, frames);
            vf total = splat(0);
            for (int f = 0; f < frames; f += LANES) {
                store(weights + f, vec_exp(load(weights + f) - best));
                total += load(weights + f);
            }
            const float factor = 1 / sum_of(total);
            float *row = (float *)out.data + (token + t) * columns;
            for (int f = skipped; f < frames; f++) row[f - skipped] += weights[f] * factor;
        }
    }
    return NULL;
}
