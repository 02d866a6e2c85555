/* Operations on one row at a time. */

static const char *layer_norm(call *c, buffer out, buffer x, buffer gain, buffer bias) {
    const size_t width = COUNT(gain, float), total = COUNT(x, float);
    REQUIRE(valid_width(F32, (int)width) && bias.bytes == gain.bytes);
    REQUIRE(total % width == 0 && out.bytes == x.bytes);
    expect_work(c, 32.0 * total);
    for (size_t i = 0; i < total; i += width)
        layer_norm_row((float *)out.data + i, (float *)x.data + i, gain.data, bias.data,
                       (int)width);
    return NULL;
}

/* Looks tokens up in `table`. The positional embedding and the positions are optional. */
static const char *embed(call *c, buffer out, buffer table, storage kind, int width, buffer tokens,
                         buffer positional_embedding, buffer positions) {
    (void)c;
    const size_t count = COUNT(tokens, int32_t);
    REQUIRE(valid_width(kind, width) && COUNT(out, float) == count * width);
    REQUIRE(!positional_embedding.data || positions.bytes == tokens.bytes);
    const size_t stride = row_bytes(kind, width);
    for (size_t t = 0; t < count; t++) {
        float *row = (float *)out.data + t * width;
        const size_t token = ((int32_t *)tokens.data)[t];
        REQUIRE(token < table.bytes / stride);
        widen_row(row, (uint8_t *)table.data + token * stride, kind, width);
        if (!positional_embedding.data) continue;
        const size_t position = ((int32_t *)positions.data)[t];
        REQUIRE(position < COUNT(positional_embedding, float) / width);
        const float *added = (float *)positional_embedding.data + position * width;
        for (int i = 0; i < width; i += LANES) store(row + i, load(row + i) + load(added + i));
    }
    return NULL;
}

static const char *to_q8_0(call *c, buffer out, buffer values, storage kind) {
    const size_t blocks = out.bytes / Q8_BYTES;
    REQUIRE((kind == F16 || kind == F32) && values.bytes == blocks * row_bytes(kind, BLOCK));
    expect_work(c, 200.0 * BLOCK * blocks);
    for (size_t b = 0; b < blocks; b++) {
        int8_t *block = (int8_t *)out.data + b * Q8_BYTES;
        float widened[BLOCK];
        uint16_t scale[LANES];
        widen_row(widened, (uint8_t *)values.data + b * row_bytes(kind, BLOCK), kind, BLOCK);
        store_halves(scale, splat(quantize(block + 2, widened, BLOCK, false).scale));
        memcpy(block, scale, 2);
    }
    return NULL;
}

INLINE void round_lanes_to_half(float *x) {
    uint16_t halves[LANES];
    store_halves(halves, load(x));
    store(x, load_halves(halves));
}

/* Rounds each value, in place, to the nearest half-precision number. */
static const char *round_to_half(call *c, buffer values) {
    (void)c;
    float *x = values.data, rest[LANES] = {0};
    size_t left = COUNT(values, float);
    for (; left >= LANES; left -= LANES, x += LANES) round_lanes_to_half(x);
    if (!left) return NULL;
    memcpy(rest, x, left * sizeof(float));
    round_lanes_to_half(rest);
    memcpy(x, rest, left * sizeof(float));
    return NULL;
}
