/* Operations on one row at a time. */

/* out, x, gain, bias */
static const char *layer_norm(call *c) {
    const argument *a = c->args;
    const size_t width = COUNT(a[2], float), total = COUNT(a[1], float);
    REQUIRE(valid_width(F32, (int)width) && a[3].bytes == a[2].bytes && total % width == 0 && a[0].bytes == a[1].bytes);
    for (size_t i = 0; i < total; i += width)
        normalize((float *)a[0].data + i, (float *)a[1].data + i, a[2].data, a[3].data, (int)width);
    return NULL;
}

/* out, weights, storage, width, tokens, position embeddings or nothing, positions */
static const char *embed(call *c) {
    const argument *a = c->args;
    const storage kind = (storage)a[2].number;
    const int width = (int)a[3].number;
    const int32_t *tokens = a[4].data, *positions = a[6].data;
    const size_t count = COUNT(a[4], int32_t);
    REQUIRE(valid_width(kind, width) && COUNT(a[0], float) == count * width && (!a[5].data || a[6].bytes == a[4].bytes));
    const size_t stride = row_bytes(kind, width);
    for (size_t t = 0; t < count; t++) {
        float *out = (float *)a[0].data + t * width;
        REQUIRE((size_t)tokens[t] < a[1].bytes / stride);
        widen_row(out, (uint8_t *)a[1].data + tokens[t] * stride, kind, width);
        if (!a[5].data) continue;
        REQUIRE((size_t)positions[t] < COUNT(a[5], float) / width);
        const float *place = (float *)a[5].data + (size_t)positions[t] * width;
        for (int i = 0; i < width; i += LANES) store(out + i, load(out + i) + load(place + i));
    }
    return NULL;
}

/* q8_0 blocks, values, their storage */
static const char *to_q8_0(call *c) {
    const argument *a = c->args;
    const storage kind = (storage)a[2].number;
    const size_t blocks = a[0].bytes / Q8_BYTES;
    REQUIRE((kind == F16 || kind == F32) && a[1].bytes == blocks * row_bytes(kind, BLOCK));
    expect_work(c, 200.0 * BLOCK * blocks);
    for (size_t b = 0; b < blocks; b++) {
        int8_t *out = (int8_t *)a[0].data + b * Q8_BYTES;
        float values[BLOCK];
        uint16_t scale[LANES];
        widen_row(values, (uint8_t *)a[1].data + b * row_bytes(kind, BLOCK), kind, BLOCK);
        store_halves(scale, splat(quantize(out + 2, values, BLOCK, NULL)));
        memcpy(out, scale, 2);
    }
    return NULL;
}

/* values, rounded in place to the nearest half-precision number */
static const char *round_to_half(call *c) {
    float *x = c->args[0].data, rest[LANES] = {0};
    size_t left = COUNT(c->args[0], float);
    uint16_t halves[LANES];
    for (; left >= LANES; left -= LANES, x += LANES) {
        store_halves(halves, load(x));
        store(x, load_halves(halves));
    }
    if (!left) return NULL;
    store_halves(halves, load(memcpy(rest, x, 4 * left)));
    store(rest, load_halves(halves));
    memcpy(x, rest, 4 * left);
    return NULL;
}
