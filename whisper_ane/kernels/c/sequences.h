/* Recurrences, which NumPy can only run one Python step at a time. */

/* 1 / (1 + e^-x), or e^x / (1 + e^x) for negative x, so that the exponential cannot overflow. */
INLINE vf sigmoid(vf x) {
    const vf small = vec_exp(-vec_abs(x));
    const vi negative = x < 0;
    const vf numerator = (vf)(((vi)small & negative) | ((vi)splat(1) & ~negative));
    return numerator / (small + 1.f);
}

INLINE vf vec_tanh(vf x) { return sigmoid(x + x) * 2.f - 1.f; }

enum { GATE_GROUP = 64, GATE_VECTORS = GATE_GROUP / LANES }; /* gates summed in registers */

/* Steps go through the weights in turn forwards and `backwards`, so each begins with those that the
   last one left in the cache. */
INLINE void lstm_step(float *hidden, float *cell, float *gates, const float *from_input,
                      const float *weights, size_t size, bool backwards) {
    for (size_t done = 0; done < 4 * size; done += GATE_GROUP) {
        const size_t g = backwards ? 4 * size - done - GATE_GROUP : done;
        vf sums[GATE_VECTORS];
        UNROLLED
        for (int v = 0; v < GATE_VECTORS; v++) sums[v] = load(from_input + g + v * LANES);
        for (size_t h = 0; h < size; h++) {
            const float *w = weights + g * size + h * GATE_GROUP;
            UNROLLED
            for (int v = 0; v < GATE_VECTORS; v++)
                sums[v] = vec_fma(splat(hidden[h]), load(w + v * LANES), sums[v]);
        }
        UNROLLED
        for (int v = 0; v < GATE_VECTORS; v++) store(gates + g + v * LANES, sums[v]);
    }
    for (size_t i = 0; i < size; i += LANES) {
        const vf input_gate = sigmoid(load(gates + i));
        const vf forget_gate = sigmoid(load(gates + size + i));
        const vf candidate = vec_tanh(load(gates + 2 * size + i));
        const vf output_gate = sigmoid(load(gates + 3 * size + i));
        store(cell + i, vec_fma(forget_gate, load(cell + i), input_gate * candidate));
        store(hidden + i, output_gate * vec_tanh(load(cell + i)));
    }
}

/* `input_gates` is the inputs' part of each step's gates. `recurrent` holds the weights, as
   [gate / GATE_GROUP][hidden][GATE_GROUP], and `state` the hidden state, then the cell state. */
static const char *lstm(call *c, buffer out, buffer input_gates, buffer recurrent, buffer state) {
    const size_t size = COUNT(state, float) / 2;
    REQUIRE(size > 0 && size % PANEL == 0 && COUNT(recurrent, float) == 4 * size * size);
    REQUIRE(input_gates.bytes == 4 * out.bytes);
    float *gates = scratch_memory(4 * size * sizeof(float)), *hidden = state.data;
    if (!gates) return OUT_OF_MEMORY;
    expect_work(c, 64.0 * size * COUNT(input_gates, float));
    for (size_t t = 0; t < COUNT(out, float) / size; t++) {
        lstm_step(hidden, hidden + size, gates, (float *)input_gates.data + t * 4 * size,
                  recurrent.data, size, t % 2);
        memcpy((float *)out.data + t * size, hidden, size * sizeof(float));
    }
    return NULL;
}

/* Dynamic time warping (DTW): the column at which the cheapest path from corner to corner enters
   each row. It moves right, down or both. */
static const char *dtw(call *c, buffer entries, buffer costs) {
    (void)c;
    const size_t cells = COUNT(costs, float), rows = COUNT(entries, int32_t);
    REQUIRE(rows > 0 && cells > 0 && cells % rows == 0);
    const size_t columns = cells / rows;
    float *totals = scratch_memory(costs.bytes);
    if (!totals) return OUT_OF_MEMORY;
    for (size_t start = 0; start < cells; start += columns) {
        float *row = totals + start;
        const float *row_costs = (float *)costs.data + start, *above = start ? row - columns : NULL;
        float best = above ? INFINITY : 0; /* at each cell, this starts as the total to its left */
        for (size_t i = 0; i < columns; i++) {
            if (above && above[i] < best) best = above[i];
            if (above && i && above[i - 1] < best) best = above[i - 1];
            best += row_costs[i];
            row[i] = best;
        }
    }
    int32_t *entry = memset(entries.data, 0, entries.bytes);
    for (size_t row = rows - 1, column = columns - 1; row && column;) {
        const float *here = totals + row * columns + column, *above = here - columns;
        if (here[-1] <= fminf(above[-1], above[0])) {
            column--;
            continue;
        }
        entry[row--] = (int32_t)column;
        if (above[-1] <= above[0]) column--;
    }
    return NULL;
}
