/* Causal attention over a cache of half-precision [head][slot][key, value].
   A row of text is a list of slots, so that beams share their past and reordering moves no keys. */

typedef struct {
    const int32_t *slots;
    int length, first, count; /* the row's last `count` slots are new: tokens `first` onwards */
} text_row;

typedef struct {
    float *out;
    const float *qkv;
    uint16_t *cache;
    int heads, size, row_count;
    size_t capacity, scores_each;
    text_row *rows;
    float *scores;
} text_job;

INLINE void attend_past(float *out, const float *query, const uint16_t *cache, const int32_t *slots,
                        int length, float *scores, int size) {
    const int padded = (int)round_up(length, LANES);
    const float scale = 1 / sqrtf((float)size);
    for (int p = 0; p < length; p++) {
        const uint16_t *key = cache + (size_t)slots[p] * 2 * size;
        if (p + 8 < length) prefetch(cache + (size_t)slots[p + 8] * 2 * size, 0, 4 * size);
        vf sum = splat(0);
        for (int d = 0; d < size; d += LANES) sum = fused(load(query + d), load_halves(key + d), sum);
        scores[p] = sum_of(sum) * scale;
    }
    for (int p = length; p < padded; p++) scores[p] = -INFINITY;
    const float best = largest(scores, padded);
    vf totals = splat(0);
    for (int p = 0; p < padded; p += LANES) {
        vf e = exponential(load(scores + p) - best);
        store(scores + p, e);
        totals += e;
    }
    const float total = sum_of(totals);
    for (int d = 0; d < size; d += PANEL) {
        vf sums[PANEL / LANES] = {0};
        for (int p = 0; p < length; p++) {
            const uint16_t *value = cache + ((size_t)slots[p] * 2 + 1) * size + d;
            UNROLLED for (int v = 0; v < PANEL / LANES; v++)
                sums[v] = fused(splat(scores[p]), load_halves(value + v * LANES), sums[v]);
        }
        UNROLLED for (int v = 0; v < PANEL / LANES; v++) store(out + d + v * LANES, sums[v] / total);
    }
}

static void attend_row(const void *job, int piece, int thread) {
    const text_job *j = job;
    const int head = piece / j->row_count, size = j->size, width = j->heads * size;
    const text_row row = j->rows[piece % j->row_count];
    uint16_t *cache = j->cache + head * j->capacity * 2 * size;
    float *scores = j->scores + thread * j->scores_each;
    for (int i = 0; i < row.count; i++) {
        const size_t token = row.first + i;
        const int length = row.length - row.count + i + 1;
        const float *query = j->qkv + token * 3 * width + head * size;
        uint16_t *slot = cache + (size_t)row.slots[length - 1] * 2 * size;
        for (int d = 0; d < size; d += LANES) {
            store_halves(slot + d, load(query + width + d));
            store_halves(slot + size + d, load(query + 2 * width + d));
        }
        float *out = j->out + token * width + head * size;
        if (size == 64) attend_past(out, query, cache, row.slots, length, scores, 64); /* unrolls */
        else attend_past(out, query, cache, row.slots, length, scores, size);
    }
}

/* out, queries with keys and values, cache, slots of each row, new tokens per row, heads, head size */
static const char *attend_text(call *c) {
    const argument *a = c->args;
    text_job j = {.out = a[0].data, .qkv = a[1].data, .cache = a[2].data, .row_count = a[3].count,
                  .heads = (int)a[5].number, .size = (int)a[6].number};
    REQUIRE(j.heads > 0 && j.size > 0 && j.size % PANEL == 0 && COUNT(a[4], int32_t) == (size_t)j.row_count);
    const size_t width = (size_t)j.heads * j.size;
    j.capacity = COUNT(a[2], uint16_t) / (2 * width);
    for (int r = 0; r < j.row_count; r++)
        if (COUNT(a[3].items[r], int32_t) > j.scores_each) j.scores_each = round_up(COUNT(a[3].items[r], int32_t), PANEL);
    size_t scores = pool_threads(c->threads) * j.scores_each;
    j.scores = scratch_memory(scores * sizeof(float) + j.row_count * sizeof(text_row));
    if (!j.scores) return OUT_OF_MEMORY;
    j.rows = (text_row *)(j.scores + scores);
    size_t tokens = 0;
    for (int r = 0; r < j.row_count; r++) {
        text_row row = {a[3].items[r].data, (int)COUNT(a[3].items[r], int32_t), (int)tokens, ((int32_t *)a[4].data)[r]};
        REQUIRE(row.count > 0 && row.count <= row.length);
        for (int p = 0; p < row.length; p++) REQUIRE((size_t)row.slots[p] < j.capacity);
        j.rows[r] = row;
        tokens += row.count;
    }
    REQUIRE(COUNT(a[0], float) == tokens * width && COUNT(a[1], float) == 3 * tokens * width);
    expect_work(c, 16.0 * tokens * width * j.scores_each);
    pool_run(c->threads, attend_row, &j, j.row_count * j.heads);
    return NULL;
}
