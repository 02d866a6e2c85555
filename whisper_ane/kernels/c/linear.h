/* out (+)= activation(norm(x) @ weights.T + bias).

   A token's result has the same bits however many tokens come with it: block sums are exact
   integers, and every path adds the blocks in the same order. */

enum { NO_ACTIVATION, GELU, RELU };
enum { TOKENS_PER_PIECE = 240, TOKENS_PER_PREPARATION = 8, SWEEP_AHEAD = 384 /* bytes */ };

typedef struct {
    float scale;
    int32_t start; /* cancels WEIGHT_OFFSET */
} input_block;

typedef struct {
    float *out;
    const float *x, *bias, *gain, *shift;
    const argument *parts;
    storage kind;
    int width, tokens, part_rows, part_panels, outputs, activation;
    bool accumulate;
    int8_t *bytes;
    input_block *blocks;
    float *normalized;
    uint8_t *scratch;
    size_t scratch_each;
} linear_job;

static void prepare_inputs(const void *job, int piece, int thread) {
    const linear_job *j = job;
    int first = piece * TOKENS_PER_PREPARATION, last = least(first + TOKENS_PER_PREPARATION, j->tokens);
    for (size_t t = first; t < (size_t)last; t++) {
        const float *x = j->x + t * j->width;
        if (j->gain) {
            float *row = j->kind == Q8_0 ? (float *)(j->scratch + thread * j->scratch_each)
                                         : j->normalized + t * j->width;
            normalize(row, x, j->gain, j->shift, j->width);
            x = row;
        }
        if (j->kind != Q8_0) continue;
        input_block *block = j->blocks + t * (j->width / BLOCK);
        for (int i = 0; i < j->width; i += BLOCK, block++) {
            int32_t total = 0;
            block->scale = quantize(j->bytes + t * j->width + i, x + i, BLOCK, WEIGHT_OFFSET ? &total : NULL);
            block->start = -WEIGHT_OFFSET * total;
        }
    }
}

/* Sixteen weights of LANES rows, turned so that each lane is a row: no sums across lanes remain. */
INLINE void turn_words(vi words[4], const uint8_t *w, size_t stride) {
    vi r[4];
    UNROLLED for (int i = 0; i < 4; i++) r[i] = load_rows(w + i * stride, stride);
    vi a = zip_low(r[0], r[1]), b = zip_high(r[0], r[1]), c = zip_low(r[2], r[3]), d = zip_high(r[2], r[3]);
    words[0] = pair_low(a, c), words[1] = pair_high(a, c), words[2] = pair_low(b, d), words[3] = pair_high(b, d);
}

/* Adds a block of LANES rows times n tokens. One token's sums are cheaper to turn than its weights. */
INLINE void dot_block(vi sums[TILE], const uint8_t *w, size_t stride, const int8_t *x, size_t width, int n) {
    if (n == 1) {
        quad low = load_quad(x), high = load_quad(x + 16);
        vi parts[4];
        UNROLLED for (int r = 0; r < 4; r++) {
            parts[r] = dot_quad(splat_int(0), load_rows(w + r * stride, stride), low);
            parts[r] = dot_quad(parts[r], load_rows(w + r * stride + 16, stride), high);
        }
        sums[0] += sum_fours(parts[0], parts[1], parts[2], parts[3]);
        return;
    }
    UNROLLED for (int half = 0; half < BLOCK; half += 16) {
        vi words[4];
        turn_words(words, w + half, stride);
        UNROLLED for (int word = 0; word < 4; word++)
            UNROLLED for (int t = 0; t < n; t++)
                sums[t] = dot_word(sums[t], words[word], load_quad(x + t * width + half), word, ANY_SIGNS);
    }
}

INLINE vf activate(vf y, int activation) {
    return activation == GELU ? gelu(y) : activation == RELU ? larger(y, splat(0)) : y;
}

/* LANES rows that are read side by side: `first`, `first + spacing` ... The leading `done` of them
   belong to another sweep. */
typedef struct {
    int first, spacing, done;
} sweep;

/* Each lane goes through a long run of rows of its own, because memory serves several steady
   streams faster than one. An odd spacing keeps them in different sets of the cache. */
static sweep find_sweep(int index, int rows) {
    const int spacing = (rows / LANES - 1) | 1, first = least(index * LANES, rows - LANES);
    return index < spacing ? (sweep){index, spacing, 0} : (sweep){first, 1, index * LANES - first};
}

INLINE void multiply_sweep(vf result[TILE], const linear_job *j, const uint8_t *w, size_t stride, int n) {
    const size_t width = j->width, blocks = width / BLOCK;
    vf totals[TILE];
    UNROLLED for (int t = 0; t < n; t++) totals[t] = splat(0);
    for (size_t b = 0; b < blocks; b++, w += Q8_BYTES) {
        UNROLLED for (int lane = 0; lane < LANES; lane++) /* soon needed: into the first cache */
            __builtin_prefetch((const void *)((uintptr_t)w + lane * stride + SWEEP_AHEAD));
        const input_block *input = j->blocks + b;
        vi sums[TILE];
        UNROLLED for (int t = 0; t < n; t++) sums[t] = splat_int(WEIGHT_OFFSET ? input[t * blocks].start : 0);
        dot_block(sums, w + 2, stride, j->bytes + b * BLOCK, width, n);
        const vf scales = gather_halves(w, stride);
        UNROLLED for (int t = 0; t < n; t++) totals[t] = fused(to_float(sums[t]), scales * input[t * blocks].scale, totals[t]);
    }
    UNROLLED for (int t = 0; t < n; t++) result[t] = totals[t];
}

static void finish_sweep(const linear_job *j, const vf result[TILE], int first, sweep s) {
    vf bias = splat(0);
    if (j->bias) UNROLLED for (int lane = 0; lane < LANES; lane++) bias[lane] = j->bias[first + lane * s.spacing];
    for (int t = 0; t < j->tokens; t++) {
        const vf y = activate(j->bias ? result[t] + bias : result[t], j->activation);
        for (int lane = s.done; lane < LANES; lane++) {
            float *out = j->out + (size_t)t * j->outputs + first + lane * s.spacing;
            *out = j->accumulate ? y[lane] + *out : y[lane];
        }
    }
}

/* A step's few tokens, straight from the mapped file, so that reading never pauses for arithmetic. */
static void multiply_sweeps(const void *job, int piece, int thread) {
    const linear_job *j = job;
    (void)thread;
    const int part = piece / j->part_panels, first = piece % j->part_panels * (PANEL / LANES);
    const size_t stride = row_bytes(Q8_0, j->width);
    for (int index = first; index < least(first + PANEL / LANES, pieces_of(j->part_rows, LANES)); index++) {
        const sweep s = find_sweep(index, j->part_rows);
        const uint8_t *w = (const uint8_t *)j->parts[part].data + s.first * stride;
        vf result[TILE];
        WITH_TILE(j->tokens, multiply_sweep, result, j, w, s.spacing * stride)
        finish_sweep(j, result, part * j->part_rows + s.first, s);
    }
}

/* A block of a panel, turned once for many tokens. */
typedef struct {
    int8_t weights[BLOCK / 4][PANEL][4];
    float scales[PANEL];
} turned_block;

static void turn_panel(turned_block *out, const uint8_t *panel, int width) {
    const size_t stride = row_bytes(Q8_0, width);
    for (int row = 0; row < PANEL; row += LANES)
        for (int b = 0; b < width / BLOCK; b++) {
            const uint8_t *w = panel + row * stride + b * Q8_BYTES;
            /* The next panel arrives half here and half during the first product. */
            prefetch(panel + PANEL * stride, (row * stride + b * LANES * Q8_BYTES) / 2, LANES * Q8_BYTES / 2);
            store(out[b].scales + row, gather_halves(w, stride));
            UNROLLED for (int half = 0; half < 2; half++) {
                vi words[4];
                turn_words(words, w + 2 + 16 * half, stride);
                UNROLLED for (int i = 0; i < 4; i++) store_ints(out[b].weights[4 * half + i][row], words[i]);
            }
        }
}

INLINE void multiply_tile(float result[][PANEL], const linear_job *j, const turned_block *panel,
                          const uint8_t *upcoming, int token, int n) {
    const size_t width = j->width, blocks = width / BLOCK;
    const int8_t *x = j->bytes + token * width;
    const input_block *input = j->blocks + token * blocks;
    for (int row = 0; row < PANEL; row += STRIP) {
        vf totals[TILE][VECTORS];
        EACH_SUM(t, v, n) totals[t][v] = splat(0);
        for (size_t b = 0; b < blocks; b++) {
            if (upcoming) prefetch(upcoming, (row * blocks + b * STRIP) * Q8_BYTES / 2, STRIP * Q8_BYTES / 2);
            vi sums[TILE][VECTORS];
            EACH_SUM(t, v, n) sums[t][v] = splat_int(WEIGHT_OFFSET ? input[t * blocks + b].start : 0);
            _Pragma("GCC unroll 1") for (int half = 0; half < 2; half++)
                dot_tile(sums, panel[b].weights[4 * half][row], 4 * PANEL, x + b * BLOCK + 16 * half, width, ANY_SIGNS, n);
            EACH_SUM(t, v, n) {
                vf scale = load(panel[b].scales + row + v * LANES) * input[t * blocks + b].scale;
                totals[t][v] = fused(to_float(sums[t][v]), scale, totals[t][v]);
            }
        }
        EACH_SUM(t, v, n) store(result[t] + row + v * LANES, totals[t][v]);
    }
}

INLINE void multiply_floats(float result[][PANEL], const float *x, const uint8_t *panel, int width,
                            storage kind, int n) {
    const size_t stride = row_bytes(kind, width);
    for (int row = 0; row < PANEL; row += 4) {
        const uint8_t *w = panel + row * stride;
        vf sums[FLOAT_TILE][4];
        UNROLLED for (int t = 0; t < n; t++) UNROLLED for (int r = 0; r < 4; r++) sums[t][r] = splat(0);
        for (int i = 0; i < width; i += LANES) {
            if (n == 1 && kind == F16) prefetch(w + 8 * i, 8 * stride, 8 * LANES);
            UNROLLED for (int r = 0; r < 4; r++) {
                vf weights = load_floats(w + r * stride, kind, i);
                UNROLLED for (int t = 0; t < n; t++) sums[t][r] = fused(weights, load(x + t * width + i), sums[t][r]);
            }
        }
        UNROLLED for (int t = 0; t < n; t++) UNROLLED for (int r = 0; r < 4; r++) result[t][row + r] = sum_of(sums[t][r]);
    }
}

static void finish_outputs(const linear_job *j, float *result, int token, int first, int rows) {
    float *out = j->out + (size_t)token * j->outputs + first, padded[2][PANEL];
    const float *bias = j->bias ? j->bias + first : NULL;
    float *target = out;
    if (rows < PANEL) {
        memset(padded, 0, sizeof padded);
        target = memcpy(padded[0], out, rows * sizeof(float));
        if (bias) bias = memcpy(padded[1], bias, rows * sizeof(float));
    }
    for (int i = 0; i < PANEL; i += LANES) {
        vf y = load(result + i);
        if (bias) y += load(bias + i);
        y = activate(y, j->activation);
        store(target + i, j->accumulate ? y + load(target + i) : y);
    }
    if (rows < PANEL) memcpy(out, target, rows * sizeof(float));
}

/* Multiplies as many tokens as fit in registers, and returns how many that was. */
static int multiply_tokens(float result[][PANEL], const linear_job *j, const uint8_t *panel,
                           const turned_block *turned, const uint8_t *upcoming, int token, int left) {
    if (j->kind == Q8_0) {
        int n = least(left, TILE);
        WITH_TILE(n, multiply_tile, result, j, turned, upcoming, token)
        return n;
    }
    const float *x = (j->gain ? j->normalized : j->x) + (size_t)token * j->width;
    if (left >= FLOAT_TILE) {
        if (j->kind == F16) multiply_floats(result, x, panel, j->width, F16, FLOAT_TILE);
        else multiply_floats(result, x, panel, j->width, F32, FLOAT_TILE);
        return FLOAT_TILE;
    }
    if (j->kind == F16) multiply_floats(result, x, panel, j->width, F16, 1);
    else multiply_floats(result, x, panel, j->width, F32, 1);
    return 1;
}

static void multiply_panel(const void *job, int piece, int thread) {
    const linear_job *j = job;
    const int panels = j->outputs / j->part_rows * j->part_panels;
    const int part = piece % panels / j->part_panels, row = piece % j->part_panels * PANEL;
    const int first = piece / panels * TOKENS_PER_PIECE, last = least(first + TOKENS_PER_PIECE, j->tokens);
    const int rows = least(PANEL, j->part_rows - row);
    const size_t stride = row_bytes(j->kind, j->width);
    const uint8_t *panel = (const uint8_t *)j->parts[part].data + row * stride;
    const uint8_t *upcoming = panel + rows * stride * 3 / 2;
    uint8_t *scratch = j->scratch + thread * j->scratch_each;
    if (rows < PANEL) {
        panel = memcpy(memset(scratch, 0, PANEL * stride), panel, rows * stride);
        scratch += PANEL * stride;
    }
    turned_block *turned = j->kind == Q8_0 ? (turned_block *)scratch : NULL;
    if (turned) turn_panel(turned, panel, j->width);
    for (int token = first; token < last; upcoming = NULL) {
        float result[TILE][PANEL];
        int n = multiply_tokens(result, j, panel, turned, upcoming, token, last - token);
        for (int t = 0; t < n; t++) finish_outputs(j, result[t], token++, part * j->part_rows + row, rows);
    }
}

/* out, x, weights (stacked), storage, width, bias, norm gain, norm bias, activation, accumulate */
static const char *linear(call *c) {
    const argument *a = c->args;
    linear_job j = {.out = a[0].data, .x = a[1].data, .parts = a[2].items, .kind = (storage)a[3].number,
                    .width = (int)a[4].number, .bias = a[5].data, .gain = a[6].data, .shift = a[7].data,
                    .activation = (int)a[8].number, .accumulate = a[9].number != 0};
    REQUIRE(valid_width(j.kind, j.width) && a[2].count > 0);
    const size_t stride = row_bytes(j.kind, j.width), inputs = COUNT(a[1], float);
    j.tokens = (int)(inputs / j.width);
    j.part_rows = (int)(j.parts[0].bytes / stride);
    j.part_panels = pieces_of(j.part_rows, PANEL);
    j.outputs = j.part_rows * a[2].count;
    for (int i = 0; i < a[2].count; i++) REQUIRE(j.part_rows && j.parts[i].bytes == j.part_rows * stride);
    REQUIRE(inputs % j.width == 0 && COUNT(a[0], float) == (size_t)j.tokens * j.outputs);
    REQUIRE(!j.bias || COUNT(a[5], float) == (size_t)j.outputs);
    REQUIRE(!j.gain || (COUNT(a[6], float) == (size_t)j.width && a[7].bytes == a[6].bytes));

    size_t prepared = j.kind == Q8_0 ? inputs + inputs / BLOCK * sizeof(input_block) : j.gain ? 4 * inputs : 0;
    prepared = round_up(prepared, 2 * LINE);
    j.scratch_each = round_up(PANEL * stride + j.width / BLOCK * sizeof(turned_block), 2 * LINE);
    uint8_t *memory = scratch_memory(prepared + pool_threads(c->threads) * j.scratch_each);
    if (!memory) return OUT_OF_MEMORY;
    j.bytes = (int8_t *)memory;
    j.normalized = (float *)memory;
    if (j.kind == Q8_0) j.blocks = (input_block *)(memory + inputs);
    j.scratch = memory + prepared;

    expect_work(c, (double)inputs * j.outputs * (j.kind == Q8_0 ? 1 : 4));
    if (prepared) pool_run(c->threads, prepare_inputs, &j, pieces_of(j.tokens, TOKENS_PER_PREPARATION));
    const bool is_step = j.kind == Q8_0 && j.tokens <= TILE && j.part_rows >= LANES;
    const int pieces = a[2].count * j.part_panels * pieces_of(j.tokens, TOKENS_PER_PIECE);
    pool_run(c->threads, is_step ? multiply_sweeps : multiply_panel, &j, pieces);
    return NULL;
}
