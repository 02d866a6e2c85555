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
        for (int d = 0; d < size; d += LANES)
            sum = vec_fma(load(query + d), load_halves(key + d), sum);
        scores[p] = sum_of(sum) * scale;
    }
    for (int p = length; p < padded; p++) scores[p] = -INFINITY;
    const float best = array_max(scores, padded);
    vf totals = splat(0);
    for (int p = 0; p < padded; p += LANES) {
        vf e = vec_exp(load(scores + p) - best);
        store(scores + p, e);
        totals += e;
    }
    const float total = sum_of(totals);
    for (int d = 0; d < size; d += PANEL) {
        vf sums[PANEL / LANES] = {0};
        for (int p = 0; p < length; p++) {
            const uint16_t *value = cache + ((size_t)slots[p] * 2 + 1) * size + d;
            UNROLLED
            for (int v = 0; v < PANEL / LANES; v++)
                sums[v] = vec_fma(splat(scores[p]), load_halves(value + v * LANES), sums[v]);
        }
        UNROLLED
        for (int v = 0; v < PANEL / LANES; v++) store(out + d + v * LANES, sums[v] / total);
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
        /* Every stock model has this size, and as a constant it unrolls the loops. */
        if (size == 64)
            attend_past(out, query, cache, row.slots, length, scores, 64);
        else
            attend_past(out, query, cache, row.slots, length, scores, size);
    }
}

/* `qkv` holds each new token's query, key and value. `slots` lists each row's slots in the cache,
   of which the last `new_counts` are filled here. */
static const char *attend_text(call *c, buffer out, buffer qkv, buffer cache, buffer_list slots,
                               buffer new_counts, int heads, int size) {
    REQUIRE(heads > 0 && size > 0 && size % PANEL == 0);
    REQUIRE(COUNT(new_counts, int32_t) == (size_t)slots.count);
    const size_t width = (size_t)heads * size;
    text_job job = {.out = out.data,
                    .qkv = qkv.data,
                    .cache = cache.data,
                    .heads = heads,
                    .size = size,
                    .row_count = slots.count,
                    .capacity = COUNT(cache, uint16_t) / (2 * width)};
    for (int r = 0; r < slots.count; r++) {
        const size_t length = COUNT(slots.items[r], int32_t);
        if (length > job.scores_each) job.scores_each = round_up(length, PANEL);
    }
    const size_t scores = pool_threads(c->threads) * job.scores_each;
    job.scores = scratch_memory(scores * sizeof(float) + slots.count * sizeof(text_row));
    if (!job.scores) return OUT_OF_MEMORY;
    job.rows = (text_row *)(job.scores + scores);
    size_t tokens = 0;
    for (int r = 0; r < slots.count; r++) {
        const text_row row = {.slots = slots.items[r].data,
                              .length = (int)COUNT(slots.items[r], int32_t),
                              .first = (int)tokens,
                              .count = ((int32_t *)new_counts.data)[r]};
        REQUIRE(row.count > 0 && row.count <= row.length);
        for (int p = 0; p < row.length; p++) REQUIRE((size_t)row.slots[p] < job.capacity);
        job.rows[r] = row;
        tokens += row.count;
    }
    REQUIRE(COUNT(out, float) == tokens * width && COUNT(qkv, float) == 3 * tokens * width);
    expect_work(c, 16.0 * tokens * width * job.scores_each);
    pool_run(c->threads, attend_row, &job, slots.count * heads);
    return NULL;
}
