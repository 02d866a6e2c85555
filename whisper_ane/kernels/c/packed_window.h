/* A window of audio's keys and values, packed as int8 for `attend_audio`.

   Each head holds its keys as offset weights in [position / 32][dimension / 4][32][4], its values
   in [position / 4][dimension][4], a scale per key, a scale per value, a bias per position, the
   mean key and the mean value. Keys and values are centred first: softmax ignores the mean key, and
   the mean value is added back.

   The bias is the logarithm of how many frames a position stands for. The positions that only fill
   the last panel stand for none, so a window's bytes are all that attention needs to know. */

enum { MAX_HEAD = 128 };

typedef struct {
    int8_t *keys, *values;
    float *key_scales, *value_scales, *biases, *mean_key, *mean_value;
} packed_head;

typedef struct {
    int heads, size, positions, padded;
} window_shape;

INLINE size_t head_bytes(window_shape s) {
    return (size_t)s.padded * (2 * s.size + 12) + 8 * s.size;
}

INLINE packed_head find_head(void *window, window_shape s, int head) {
    int8_t *keys = (int8_t *)window + head * head_bytes(s), *values = keys + s.padded * s.size;
    float *scales = (float *)(values + s.padded * s.size);
    return (packed_head){keys,
                         values,
                         scales,
                         scales + s.padded,
                         scales + 2 * s.padded,
                         scales + 3 * s.padded,
                         scales + 3 * s.padded + s.size};
}

INLINE window_shape make_window_shape(int heads, int size, int positions) {
    return (window_shape){heads, size, positions, (int)round_up(positions, PANEL)};
}

INLINE bool valid_shape(window_shape s) {
    return s.heads > 0 && s.positions > 0 && s.size > 0 && s.size % PANEL == 0 &&
           s.size <= MAX_HEAD;
}

/* The shape of a packed window, which is not valid if no window has that many bytes. */
static window_shape shape_of(buffer window, int heads, int size) {
    window_shape s = make_window_shape(heads, size, 1);
    if (!valid_shape(s)) return s;
    s = make_window_shape(heads, size,
                          (int)(window.bytes / heads / (2 * size + 12)) / PANEL * PANEL);
    if (window.bytes != heads * head_bytes(s)) s.positions = 0;
    return s;
}

/* Without `sizes`, each position is one frame. */
static void set_biases(void *window, window_shape s, const int32_t *sizes) {
    float *biases = find_head(window, s, 0).biases;
    for (int p = 0; p < s.padded; p++) {
        const int size = p >= s.positions ? 0 : sizes ? sizes[p] : 1;
        biases[p] = size > 0 ? logf((float)size) : -INFINITY;
    }
    for (int head = 1; head < s.heads; head++)
        memcpy(find_head(window, s, head).biases, biases, s.padded * sizeof(float));
}

/* A key's first four bytes. Each further four follow 4 * PANEL bytes on. */
INLINE int8_t *find_key(packed_head head, window_shape s, int position) {
    return head.keys + position / PANEL * PANEL * s.size + position % PANEL * 4;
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
            const int count = min_int(16, s.positions - start);
            const float *from = source + start * j->position_stride;
            for (int p = 16; p < 32; p++) prefetch(from, 4 * p * j->position_stride, 4 * s.size);
            for (int d = 0; d < s.size; d++)
                for (int p = 0; p < count; p++)
                    out[d * s.padded + start + p] = from[p * j->position_stride + d];
        }
    for (int d = 0; d < s.size; d++, out += s.padded) {
        if (j->position_stride == 1) memcpy(out, source + d * j->channel_stride, 4 * s.positions);
        memset(out + s.positions, 0, 4 * (s.padded - s.positions));
        vf sum = splat(0);
        for (int p = 0; p < s.padded; p += LANES) sum += load(out + p);
        const float mean = sum_of(sum) / s.positions;
        means[d] = mean;
        for (int p = 0; p < s.padded; p += LANES) store(out + p, load(out + p) - mean);
        memset(out + s.positions, 0, 4 * (s.padded - s.positions));
    }
}

/* Stores the scales of LANES positions and returns the factors that take them to int8. */
INLINE vf scale_positions(float *scales, const float *x, window_shape s) {
    vf peak = splat(1e-20f);
    for (int d = 0; d < s.size; d++) peak = vec_max(peak, vec_abs(load(x + d * s.padded)));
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
            UNROLLED
            for (int i = 0; i < 4; i++)
                words |= ((vu)round_to_int(load(x + (d + i) * s.padded + p) * factor) & 0xff)
                         << (8 * i);
            store_ints(find_key(out, s, p) + d * PANEL, offset_weights((vi)words));
        }
    }
    gather_head(x, out.mean_value, j->values + head * s.size * j->channel_stride, j);
    for (int p = 0; p < s.padded; p += LANES) {
        vf factor = scale_positions(out.value_scales + p, x + p, s);
        for (int d = 0; d < s.size; d++) {
            int8_t bytes[LANES];
            store_bytes(bytes, round_to_int(load(x + d * s.padded + p) * factor));
            UNROLLED
            for (int i = 0; i < LANES; i += 4)
                memcpy(out.values + (p + i) * s.size + 4 * d, bytes + i, 4);
        }
    }
}

/* The strides are in floats, and one of them must be 1. */
static const char *pack_window(call *c, buffer window, buffer keys, buffer values,
                               window_shape shape, size_t position_stride, size_t channel_stride,
                               buffer sizes) {
    REQUIRE(!sizes.data || COUNT(sizes, int32_t) == (size_t)shape.positions);
    REQUIRE(valid_shape(shape) && window.bytes == shape.heads * head_bytes(shape));
    REQUIRE(position_stride == 1 || channel_stride == 1);
    const size_t channels = (size_t)shape.heads * shape.size;
    const size_t last = (shape.positions - 1) * position_stride + (channels - 1) * channel_stride;
    REQUIRE(last < COUNT(keys, float) && last < COUNT(values, float));
    pack_job job = {.window = window.data,
                    .keys = keys.data,
                    .values = values.data,
                    .position_stride = position_stride,
                    .channel_stride = channel_stride,
                    .shape = shape};
    job.scratch = scratch_memory((size_t)pool_threads(c->threads) * shape.size * shape.padded *
                                 sizeof(float));
    if (!job.scratch) return OUT_OF_MEMORY;
    pool_run(c->threads, pack_head, &job, shape.heads);
    set_biases(window.data, shape, sizes.data);
    return NULL;
}

typedef struct {
    void *window, *stored;
    const float *keys, *values;
    const int32_t *positions;
    size_t count, row_stride;
    window_shape shape, stored_shape;
} update_job;

/* Rounds one key or value, less the window's mean, to int8 and returns its scale. */
INLINE float quantize_centred(int8_t *out, const float *x, const float *mean, int size) {
    float centred[MAX_HEAD];
    for (int d = 0; d < size; d += LANES) store(centred + d, load(x + d) - load(mean + d));
    return quantize(out, centred, size, false).scale;
}

/* Copies as many positions as both have room for, and clears the others. */
static void copy_head(packed_head out, packed_head stored, int size, size_t room, size_t filled) {
    const size_t n = room < filled ? room : filled;
    memcpy(out.keys, stored.keys, n * size);
    memset(out.keys + n * size, 0, (room - n) * size);
    memcpy(out.values, stored.values, n * size);
    memset(out.values + n * size, 0, (room - n) * size);
    memset(out.key_scales, 0, 2 * room * sizeof(float));
    memcpy(out.key_scales, stored.key_scales, n * sizeof(float));
    memcpy(out.value_scales, stored.value_scales, n * sizeof(float));
    memcpy(out.mean_key, stored.mean_key, 2 * size * sizeof(float));
}

static void update_head(const void *job, int head, int thread) {
    const update_job *j = job;
    const window_shape s = j->shape;
    const packed_head out = find_head(j->window, s, head);
    (void)thread;
    copy_head(out, find_head(j->stored, j->stored_shape, head), s.size, s.padded,
              j->stored_shape.padded);
    for (size_t row = 0; row < j->count; row++) {
        const int p = j->positions[row];
        const size_t offset = row * j->row_stride + head * s.size;
        int8_t bytes[MAX_HEAD] = {0};
        int8_t *key = find_key(out, s, p);
        out.key_scales[p] = quantize_centred(bytes, j->keys + offset, out.mean_key, s.size);
        for (int d = 0; d < s.size; d += 4 * LANES)
            store_ints(bytes + d, offset_weights(load_ints(bytes + d)));
        for (int d = 0; d < s.size; d += 4) memcpy(key + d * PANEL, bytes + d, 4);
        int8_t *value = out.values + p / 4 * 4 * s.size + p % 4;
        out.value_scales[p] = quantize_centred(bytes, j->values + offset, out.mean_value, s.size);
        for (int d = 0; d < s.size; d++) value[4 * d] = bytes[d];
    }
}

/* Copies a packed window, cut or lengthened to `shape` and with new `sizes`, and with other keys
   and values at `positions`: one row for each. */
static const char *update_window(call *c, buffer window, buffer stored, buffer keys, buffer values,
                                 buffer positions, window_shape shape, size_t row_stride,
                                 buffer sizes) {
    update_job job = {.window = window.data,
                      .stored = stored.data,
                      .keys = keys.data,
                      .values = values.data,
                      .positions = positions.data,
                      .count = COUNT(positions, int32_t),
                      .row_stride = row_stride,
                      .shape = shape,
                      .stored_shape = shape_of(stored, shape.heads, shape.size)};
    REQUIRE(valid_shape(shape) && window.bytes == shape.heads * head_bytes(shape));
    REQUIRE(valid_shape(job.stored_shape) && stored.data != window.data && job.count > 0);
    REQUIRE(COUNT(sizes, int32_t) == (size_t)shape.positions);
    const size_t last = (job.count - 1) * row_stride + (size_t)shape.heads * shape.size - 1;
    REQUIRE(last < COUNT(keys, float) && last < COUNT(values, float));
    for (size_t row = 0; row < job.count; row++)
        REQUIRE(job.positions[row] >= 0 && job.positions[row] < shape.positions);
    pool_run(c->threads, update_head, &job, shape.heads);
    set_biases(window.data, shape, sizes.data);
    return NULL;
}
