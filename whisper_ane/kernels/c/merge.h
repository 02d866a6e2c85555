/* Joins neighbouring frames that are alike, by Ward's method. */

/* A run of frames is known by its first one. The others get a size of 0. */
typedef struct {
    float *centres; /* of each run's frames, each of them centred and of length 1 */
    float *gains;   /* minus the cost of joining each run to the next */
    int32_t *sizes, *before, *after;
    int frames, width, longest;
} frame_runs;

static void normalize_frame(float *out, const float *x, const float *gain, int width) {
    vf sum = splat(0);
    for (int i = 0; i < width; i += LANES) sum += load(x + i);
    const float mean = sum_of(sum) / width;
    for (int i = 0; i < width; i += LANES) store(out + i, (load(x + i) - mean) * load(gain + i));
    const float factor = inverse(sqrtf(dot(out, out, width)));
    for (int i = 0; i < width; i += LANES) store(out + i, load(out + i) * factor);
}

static void price_join(frame_runs *r, int a) {
    const int b = r->after[a];
    r->gains[a] = -INFINITY;
    if (b == r->frames || r->sizes[a] + r->sizes[b] > r->longest) return;
    const float *x = r->centres + (size_t)a * r->width, *y = r->centres + (size_t)b * r->width;
    vf squares = splat(0);
    for (int i = 0; i < r->width; i += LANES) {
        const vf difference = load(x + i) - load(y + i);
        squares = vec_fma(difference, difference, squares);
    }
    const float cost = sum_of(squares) * r->sizes[a] * r->sizes[b] / (r->sizes[a] + r->sizes[b]);
    if (cost >= 0) r->gains[a] = -cost; /* NaN is never joined */
}

/* Moves `mean` towards `x` by that share of the way. */
static void blend(float *mean, const float *x, float share, int width) {
    for (int i = 0; i < width; i += LANES)
        store(mean + i, vec_fma(load(x + i) - load(mean + i), splat(share), load(mean + i)));
}

static void join_runs(frame_runs *r, int a) {
    const int b = r->after[a];
    r->sizes[a] += r->sizes[b];
    blend(r->centres + (size_t)a * r->width, r->centres + (size_t)b * r->width,
          (float)r->sizes[b] / r->sizes[a], r->width);
    r->sizes[b] = 0;
    r->gains[b] = -INFINITY;
    r->after[a] = r->after[b];
    if (r->after[a] < r->frames) r->before[r->after[a]] = a;
    price_join(r, a);
    if (a) price_join(r, r->before[a]);
}

/* Joins the cheapest pair of runs until that costs more than `cost`, or `fewest` are left. No run
   grows beyond `longest`. The first rows of `out` get the runs' means, and `sizes` gets each run's
   size at its first frame. */
static const char *merge_frames(call *c, buffer out, buffer sizes, buffer x, buffer gain,
                                float cost, int fewest, int longest) {
    const int frames = (int)COUNT(sizes, int32_t);
    const size_t width = COUNT(gain, float);
    REQUIRE(frames > 0 && out.bytes == x.bytes);
    REQUIRE(valid_width(F32, (int)width) && COUNT(x, float) == frames * width);
    const float *rows = x.data;
    frame_runs r = {.centres = out.data,
                    .gains = scratch_memory(frames * (sizeof(float) + 2 * sizeof(int32_t))),
                    .sizes = sizes.data,
                    .frames = frames,
                    .width = (int)width,
                    .longest = longest};
    if (!r.gains) return OUT_OF_MEMORY;
    r.before = (int32_t *)(r.gains + frames);
    r.after = r.before + frames;
    expect_work(c, 400.0 * frames * width);
    for (int i = 0; i < frames; i++) {
        r.sizes[i] = 1;
        normalize_frame(r.centres + i * width, rows + i * width, gain.data, r.width);
        r.before[i] = i - 1;
        r.after[i] = i + 1;
    }
    for (int i = 0; i < frames; i++) price_join(&r, i);
    for (int left = frames; left > fewest; left--) {
        const float best = array_max(r.gains, frames);
        if (best == -INFINITY || -best > cost) break;
        int a = 0;
        while (r.gains[a] != best) a++;
        join_runs(&r, a);
    }
    float *mean = out.data;
    for (int a = 0; a < frames; a = r.after[a], mean += width) {
        memcpy(mean, rows + a * width, width * sizeof(float));
        for (int i = 1; i < r.sizes[a]; i++)
            blend(mean, rows + (a + i) * width, 1.f / (i + 1), r.width);
    }
    return NULL;
}
