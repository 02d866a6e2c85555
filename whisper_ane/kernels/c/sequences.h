/* Recurrences, which NumPy can only run one Python step at a time. */

INLINE vf sigmoid(vf x) {
    vf small = exponential(-magnitude(x));
    vi negative = x < 0;
    return (vf)(((vi)small & negative) | ((vi)splat(1) & ~negative)) / (small + 1.f);
}

INLINE vf hyperbolic_tangent(vf x) { return sigmoid(x + x) * 2.f - 1.f; }

/* out, the inputs' part of the gates, recurrent weights as [hidden][gates], hidden and cell state */
static const char *lstm(call *c) {
    const argument *a = c->args;
    const size_t size = COUNT(a[3], float) / 2;
    REQUIRE(size > 0 && size % PANEL == 0 && COUNT(a[2], float) == 4 * size * size && a[1].bytes == 4 * a[0].bytes);
    float *hidden = a[3].data, *cell = hidden + size, *gates = scratch_memory(4 * size * (size + 1) * sizeof(float));
    if (!gates) return OUT_OF_MEMORY;
    enum { GROUP = 8 * LANES };
    float *weights = gates + 4 * size; /* copied into the order in which each step reads them */
    for (size_t g = 0; g < 4 * size; g += GROUP)
        for (size_t h = 0; h < size; h++)
            memcpy(weights + g * size + h * GROUP, (float *)a[2].data + h * 4 * size + g, GROUP * sizeof(float));
    expect_work(c, 64.0 * size * COUNT(a[1], float));
    for (size_t t = 0; t < COUNT(a[0], float) / size; t++) {
        for (size_t g = 0; g < 4 * size; g += GROUP) {
            vf sums[8];
            UNROLLED for (int v = 0; v < 8; v++) sums[v] = load((float *)a[1].data + t * 4 * size + g + v * LANES);
            for (size_t h = 0; h < size; h++)
                UNROLLED for (int v = 0; v < 8; v++)
                    sums[v] = fused(splat(hidden[h]), load(weights + g * size + h * GROUP + v * LANES), sums[v]);
            UNROLLED for (int v = 0; v < 8; v++) store(gates + g + v * LANES, sums[v]);
        }
        for (size_t i = 0; i < size; i += LANES) {
            vf input = sigmoid(load(gates + i)) * hyperbolic_tangent(load(gates + 2 * size + i));
            store(cell + i, fused(sigmoid(load(gates + size + i)), load(cell + i), input));
            store(hidden + i, sigmoid(load(gates + 3 * size + i)) * hyperbolic_tangent(load(cell + i)));
        }
        memcpy((float *)a[0].data + t * size, hidden, size * sizeof(float));
    }
    return NULL;
}

/* totals, costs, columns: the cheapest way to each cell, moving right, down or both */
static const char *path_costs(call *c) {
    const argument *a = c->args;
    const size_t columns = (size_t)a[2].number, cells = COUNT(a[1], float);
    REQUIRE(columns > 0 && cells % columns == 0 && a[0].bytes == a[1].bytes);
    for (size_t start = 0; start < cells; start += columns) {
        float *row = (float *)a[0].data + start, best = start ? INFINITY : 0;
        const float *costs = (float *)a[1].data + start, *above = start ? row - columns : NULL;
        for (size_t i = 0; i < columns; i++) {
            if (above && above[i] < best) best = above[i];
            if (above && i && above[i - 1] < best) best = above[i - 1];
            best = row[i] = best + costs[i];
        }
    }
    return NULL;
}
