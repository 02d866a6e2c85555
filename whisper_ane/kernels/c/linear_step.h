/* `linear` for a decoder step's few tokens, which is bound by reading the weights. */

enum { ROW_AHEAD = 384 }; /* bytes to prefetch ahead in each row */

/* Adds a block of LANES rows times n tokens. For one token, transposing the sums is cheaper than
   transposing the weights. */
INLINE void dot_block(vi sums[TILE], const uint8_t *w, size_t stride, const int8_t *x, size_t width,
                      int n) {
    if (n == 1) {
        quad low = load_quad(x), high = load_quad(x + 16);
        vi parts[4];
        UNROLLED
        for (int r = 0; r < 4; r++) {
            parts[r] =
                dot_quad(splat_int(0), offset_weights(load_rows(w + r * stride, stride)), low);
            parts[r] =
                dot_quad(parts[r], offset_weights(load_rows(w + r * stride + 16, stride)), high);
        }
        sums[0] += sum_fours(parts[0], parts[1], parts[2], parts[3]);
        return;
    }
    UNROLLED
    for (int half = 0; half < BLOCK; half += 16) {
        vi words[4];
        transpose_words(words, w + half, stride);
        UNROLLED
        for (int word = 0; word < 4; word++) UNROLLED
        for (int t = 0; t < n; t++)
            sums[t] = dot_word(sums[t], words[word], load_quad(x + t * width + half), word,
                               UNSIGNED_WEIGHTS);
    }
}

/* LANES rows that are read side by side: `first`, `first + spacing` ... The leading `done` of them
   belong to another group. */
typedef struct {
    int first, spacing, done;
} row_group;

/* Each lane goes through a long run of rows of its own, because memory serves several steady
   streams faster than one. An odd spacing keeps them in different sets of the cache. */
static row_group find_row_group(int index, int rows) {
    const int spacing = (rows / LANES - 1) | 1, first = min_int(index * LANES, rows - LANES);
    if (index < spacing) return (row_group){.first = index, .spacing = spacing};
    /* The rows that are left over are neighbours. */
    return (row_group){.first = first, .spacing = 1, .done = index * LANES - first};
}

INLINE void multiply_row_group(vf result[TILE], const linear_job *j, const uint8_t *w,
                               size_t stride, int n) {
    const size_t width = j->width, blocks = width / BLOCK;
    vf totals[TILE];
    UNROLLED
    for (int t = 0; t < n; t++) totals[t] = splat(0);
    for (size_t b = 0; b < blocks; b++, w += Q8_BYTES) {
        UNROLLED
        for (int lane = 0; lane < LANES; lane++) /* into the first-level cache */
            __builtin_prefetch((const void *)((uintptr_t)w + lane * stride + ROW_AHEAD));
        const input_block *input = j->blocks + b;
        vi sums[TILE];
        UNROLLED
        for (int t = 0; t < n; t++)
            sums[t] = splat_int(WEIGHT_OFFSET ? input[t * blocks].correction : 0);
        dot_block(sums, w + 2, stride, j->bytes + b * BLOCK, width, n);
        const vf scales = gather_halves(w, stride);
        UNROLLED
        for (int t = 0; t < n; t++)
            totals[t] = vec_fma(to_float(sums[t]), scales * input[t * blocks].scale, totals[t]);
    }
    UNROLLED
    for (int t = 0; t < n; t++) result[t] = totals[t];
}

static void finish_row_group(const linear_job *j, const vf result[TILE], int first,
                             row_group group) {
    vf bias = splat(0);
    if (j->bias) UNROLLED
    for (int lane = 0; lane < LANES; lane++) bias[lane] = j->bias[first + lane * group.spacing];
    for (int t = 0; t < j->tokens; t++) {
        const vf y = activate(j->bias ? result[t] + bias : result[t], j->activation);
        for (int lane = group.done; lane < LANES; lane++) {
            float *out = j->out + (size_t)t * j->outputs + first + lane * group.spacing;
            *out = j->accumulate ? y[lane] + *out : y[lane];
        }
    }
}

/* Reads the weights straight from the mapped file, so that reading never pauses for arithmetic. */
static void multiply_row_groups(const void *job, int piece, int thread) {
    const linear_job *j = job;
    (void)thread;
    const int part = piece / j->part_panels, first = piece % j->part_panels * (PANEL / LANES);
    const size_t stride = row_bytes(Q8_0, j->width);
    for (int index = first; index < min_int(first + PANEL / LANES, pieces_of(j->part_rows, LANES));
         index++) {
        const row_group group = find_row_group(index, j->part_rows);
        const uint8_t *w = (const uint8_t *)j->parts[part].data + group.first * stride;
        vf result[TILE];
        WITH_TILE(j->tokens, multiply_row_group, result, j, w, group.spacing * stride);
        finish_row_group(j, result, part * j->part_rows + group.first, group);
    }
}
