/* `linear` for one panel of outputs. */

INLINE void multiply_tile(float result[][PANEL], const linear_job *j, strip w,
                          const uint8_t *upcoming, int token, signedness which, int n) {
    const size_t width = j->width, blocks = width / BLOCK;
    const int8_t *x = j->bytes + token * width;
    const input_block *input = j->blocks + token * blocks;
    for (int row = 0; row < PANEL; row += STRIP) {
        vf totals[TILE][VECTORS];
        EACH_SUM (t, v, n) totals[t][v] = splat(0);
        for (size_t b = 0; b < blocks; b++, w.scales += STRIP) {
            if (j->is_arranged && !token) UNROLLED
            for (int s = 0; s < STREAMS; s++) prefetch_soon(w.weights + s * w.stream, 8 * STRIP);
            if (upcoming)
                prefetch(upcoming, (row * blocks + b * STRIP) * Q8_BYTES / 2, STRIP * Q8_BYTES / 2);
            vi sums[TILE][VECTORS];
            EACH_SUM (t, v, n)
                sums[t][v] = splat_int(WEIGHT_OFFSET ? input[t * blocks + b].correction : 0);
            NOT_UNROLLED
            for (int half = 0; half < 2; half++, w.weights += 4 * STRIP)
                dot_tile(sums, w.weights, w.stream, x + b * BLOCK + 16 * half, width, which, n);
            vf scales[VECTORS];
            UNROLLED
            for (int v = 0; v < VECTORS; v++) scales[v] = load_halves(w.scales + v * LANES);
            EACH_SUM (t, v, n) {
                if (which == NARROW_SUMS) sums[t][v] = widen_sums(sums[t][v]);
                const vf scale = scales[v] * input[t * blocks + b].scale;
                totals[t][v] = vec_fma(to_float(sums[t][v]), scale, totals[t][v]);
            }
        }
        EACH_SUM (t, v, n) store(result[t] + row + v * LANES, totals[t][v]);
    }
}

INLINE void multiply_floats(float result[][PANEL], const float *x, const uint8_t *panel, int width,
                            storage kind, int n) {
    const size_t stride = row_bytes(kind, width);
    for (int row = 0; row < PANEL; row += 4) {
        const uint8_t *w = panel + row * stride;
        vf sums[FLOAT_TILE][4];
        UNROLLED
        for (int t = 0; t < n; t++) UNROLLED
        for (int r = 0; r < 4; r++) sums[t][r] = splat(0);
        for (int i = 0; i < width; i += LANES) {
            if (n == 1 && kind == F16) prefetch(w + 8 * i, 8 * stride, 8 * LANES);
            UNROLLED
            for (int r = 0; r < 4; r++) {
                vf weights = load_floats(w + r * stride, kind, i);
                UNROLLED
                for (int t = 0; t < n; t++)
                    sums[t][r] = vec_fma(weights, load(x + t * width + i), sums[t][r]);
            }
        }
        UNROLLED
        for (int t = 0; t < n; t++) UNROLLED
        for (int r = 0; r < 4; r++) result[t][row + r] = sum_of(sums[t][r]);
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
                           strip arranged, const uint8_t *upcoming, int token, int left) {
    if (j->kind == Q8_0) {
        int n = min_int(left, TILE);
        if (HAS_NARROW_SUMS && j->has_narrow_sums) {
            WITH_TILE(n, multiply_tile, result, j, arranged, upcoming, token, NARROW_SUMS);
        } else {
            WITH_TILE(n, multiply_tile, result, j, arranged, upcoming, token, UNSIGNED_WEIGHTS);
        }
        return n;
    }
    const float *x = (j->gain ? j->normalized : j->x) + (size_t)token * j->width;
    if (left >= FLOAT_TILE) {
        if (j->kind == F16)
            multiply_floats(result, x, panel, j->width, F16, FLOAT_TILE);
        else
            multiply_floats(result, x, panel, j->width, F32, FLOAT_TILE);
        return FLOAT_TILE;
    }
    if (j->kind == F16)
        multiply_floats(result, x, panel, j->width, F16, 1);
    else
        multiply_floats(result, x, panel, j->width, F32, 1);
    return 1;
}

static void multiply_panel(const void *job, int piece, int thread) {
    const linear_job *j = job;
    const int panels = j->outputs / j->part_rows * j->part_panels;
    const int part = piece % panels / j->part_panels, row = piece % j->part_panels * PANEL;
    const int first = piece / panels * j->tokens_per_piece;
    const int last = min_int(first + j->tokens_per_piece, j->tokens);
    const int rows = min_int(PANEL, j->part_rows - row);
    const size_t stride = row_bytes(j->kind, j->width);
    const uint8_t *panel = (const uint8_t *)j->parts[part].data + row * stride;
    /* The second half of the next panel, which is prefetched during the first tile. */
    const uint8_t *upcoming = panel + rows * stride * 3 / 2;
    uint8_t *scratch = j->scratch + thread * j->scratch_each;
    if (rows < PANEL) {
        /* The last panel is filled up with rows of zeros. */
        memset(scratch, 0, PANEL * stride);
        panel = memcpy(scratch, panel, rows * stride);
        scratch += PANEL * stride;
    }
    strip arranged = find_strip(scratch, PANEL, j->width, 0);
    if (j->is_arranged) {
        arranged = find_strip(j->parts[part].data, j->part_rows, j->width, row);
        upcoming = NULL;
    } else if (j->kind == Q8_0) {
        arrange_panel(scratch, PANEL, 0, panel, j->width);
    }
    for (int token = first; token < last; upcoming = NULL) {
        float result[TILE][PANEL];
        int n = multiply_tokens(result, j, panel, arranged, upcoming, token, last - token);
        for (int t = 0; t < n; t++)
            finish_outputs(j, result[t], token++, part * j->part_rows + row, rows);
    }
}
