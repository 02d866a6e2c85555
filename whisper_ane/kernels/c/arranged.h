/* q8_0 weights in the order in which the int8 products read them: each lane is a row, so no sum
   runs across lanes.

   The offset weights are [column / 4 % 4][row / STRIP][column / 16][STRIP][4], and the first index
   makes the streams. The half-precision scales follow, as [row / STRIP][column / BLOCK][STRIP]. */

enum { STAGGER = 17 * LINE }; /* after each stream, which keeps them in different cache sets */

typedef struct {
    int8_t *weights;
    uint16_t *scales;
    size_t stream; /* bytes from one stream to the next */
} strip;

INLINE size_t arranged_bytes(size_t rows, int width) {
    return rows * row_bytes(Q8_0, width) + STREAMS * STAGGER;
}

/* The strip that begins at `row`, of an arranged matrix of `rows`. */
INLINE strip find_strip(void *matrix, size_t rows, size_t width, size_t row) {
    const size_t stream = rows * width / STREAMS + STAGGER;
    uint16_t *scales = (uint16_t *)((int8_t *)matrix + STREAMS * stream);
    return (strip){(int8_t *)matrix + row * width / STREAMS, scales + row * width / BLOCK, stream};
}

/* Transposes 16 weights of LANES rows, and stores one word of each row in each stream. */
INLINE void arrange_quads(int8_t *out, size_t stream, const uint8_t *w, size_t stride) {
    vi r[4];
    UNROLLED
    for (int i = 0; i < 4; i++) r[i] = offset_weights(load_rows(w + i * stride, stride));
    const vi a = zip_low(r[0], r[1]), b = zip_high(r[0], r[1]);
    const vi c = zip_low(r[2], r[3]), d = zip_high(r[2], r[3]);
    store_ints(out, pair_low(a, c));
    store_ints(out + stream, pair_high(a, c));
    store_ints(out + 2 * stream, pair_low(b, d));
    store_ints(out + 3 * stream, pair_high(b, d));
}

/* Makes a panel of q8_0 rows the rows from `first` on of an arranged matrix. */
static void arrange_panel(void *matrix, int rows, int first, const uint8_t *panel, int width) {
    const size_t stride = row_bytes(Q8_0, width);
    for (int row = 0; row < PANEL; row += LANES) {
        const int lane = row % STRIP;
        const strip out = find_strip(matrix, rows, width, first + row - lane);
        for (int b = 0; b < width / BLOCK; b++) {
            const uint8_t *w = panel + row * stride + b * Q8_BYTES;
            /* The next panel arrives half here and half during the first product. */
            prefetch(panel + PANEL * stride, (row * stride + b * LANES * Q8_BYTES) / 2,
                     LANES * Q8_BYTES / 2);
            UNROLLED
            for (int i = 0; i < LANES; i++)
                memcpy(out.scales + b * STRIP + lane + i, w + i * stride, 2);
            UNROLLED
            for (int half = 0; half < 2; half++)
                arrange_quads(out.weights + 4 * ((2 * b + half) * STRIP + lane), out.stream,
                              w + 2 + 16 * half, stride);
        }
    }
}

typedef struct {
    void *out;
    const uint8_t *weights;
    int rows, width;
} arrange_job;

static void arrange_piece(const void *job, int panel, int thread) {
    const arrange_job *j = job;
    (void)thread;
    const uint8_t *rows = j->weights + panel * PANEL * row_bytes(Q8_0, j->width);
    arrange_panel(j->out, j->rows, panel * PANEL, rows, j->width);
}

static const char *arrange(call *c, buffer out, buffer weights, int width) {
    REQUIRE(valid_width(Q8_0, width));
    const int rows = (int)(weights.bytes / row_bytes(Q8_0, width));
    REQUIRE(rows % PANEL == 0 && out.bytes == arranged_bytes(rows, width));
    arrange_job j = {out.data, weights.data, rows, width};
    expect_work(c, 50.0 * weights.bytes);
    pool_run(c->threads, arrange_piece, &j, rows / PANEL);
    return NULL;
}
