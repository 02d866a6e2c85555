/* Chooses next tokens: screen the vocabulary, apply the masks, score a shortlist exactly.
   Tokens off the shortlist keep their estimates, which then only add to the softmax's total. */

enum { BANNED_RANGES = 4, MAX_CHOICES = 65 };
#define SHORTLIST_DEPTH 5.f /* logits below the best */
#define SHORTLIST_DOUBT 3.f /* standard deviations of a token's estimate */

typedef struct {
    screen_job screen;
    const float *x, *boosts, *draws;
    const int32_t *suppressed, *banned;
    size_t suppressed_count, boost_count;
    int times_begin, times_end, count;
    float temperature;
    int32_t *tokens;
    float *logprobs, *scratch;
} choose_job;

static void ban(float *logits, int begin, int end) {
    for (; begin + LANES <= end; begin += LANES) store(logits + begin, splat(-INFINITY));
    for (; begin < end; begin++) logits[begin] = -INFINITY;
}

static void find_best(int32_t *tokens, float *values, int count, const float *logits, int padded) {
    for (int i = 0; i < count; i++) tokens[i] = 0, values[i] = -INFINITY;
    for (int start = 0; start < padded; start += PANEL) {
        vf peak = load(logits + start);
        UNROLLED for (int i = LANES; i < PANEL; i += LANES) peak = larger(peak, load(logits + start + i));
        if (!any_above(peak, splat(values[count - 1]))) continue;
        for (int token = start; token < start + PANEL; token++) {
            if (!(logits[token] > values[count - 1])) continue;
            int i = count - 1;
            for (; i > 0 && logits[token] > values[i - 1]; i--) tokens[i] = tokens[i - 1], values[i] = values[i - 1];
            tokens[i] = token;
            values[i] = logits[token];
        }
    }
}

static float mass(const float *logits, int n, float best, float sharpness) {
    vf sum = splat(0);
    int i = 0;
    for (; i + LANES <= n; i += LANES) sum += exponential((load(logits + i) - best) * sharpness);
    float total = sum_of(sum);
    for (; i < n; i++) total += expf((logits[i] - best) * sharpness);
    return total;
}

static float exact_logit(const vocabulary *v, int token, const float *x, float *scratch) {
    widen_row(scratch, v->weights + token * row_bytes(v->kind, v->width), v->kind, v->width);
    return dot(scratch, x, v->width);
}

static void rescore(const choose_job *j, int row, float *logits, float *scratch) {
    const vocabulary *v = &j->screen.v;
    const float *x = j->x + (size_t)row * v->width, doubt = SHORTLIST_DOUBT * j->screen.inputs[row].noise;
    const size_t stride = row_bytes(v->kind, v->width);
    int32_t tokens[MAX_CHOICES];
    float values[MAX_CHOICES];
    find_best(tokens, values, j->count, logits, v->padded);
    /* The best estimates may themselves be too high. */
    for (int i = 0; i < j->count; i++) values[i] = fminf(values[i], exact_logit(v, tokens[i], x, scratch));
    float limit = values[0] - SHORTLIST_DEPTH;
    for (int i = 1; i < j->count; i++) limit = fminf(limit, values[i]);
    int waiting = -1; /* scored one find later, while its weights arrive */
    for (int start = 0; start < v->padded; start += LANES) {
        vf hopes = fused(load(v->steps + start), splat(doubt), load(logits + start));
        if (!any_above(hopes, splat(limit))) continue;
        for (int i = 0; i < LANES; i++) {
            if (!(hopes[i] > limit)) continue;
            prefetch(v->weights, (start + i) * stride, stride);
            if (waiting >= 0) logits[waiting] = exact_logit(v, waiting, x, scratch);
            waiting = start + i;
        }
    }
    if (waiting >= 0) logits[waiting] = exact_logit(v, waiting, x, scratch);
    for (const float *boost = j->boosts; boost < j->boosts + 3 * j->boost_count; boost += 3) {
        const int token = (int)boost[1];
        if ((int)boost[0] == row && logits[token] > -INFINITY) logits[token] = exact_logit(v, token, x, scratch) + boost[2];
    }
}

/* Whisper's rule: when the timestamps together outweigh the best other token, one of them is next. */
static bool prefer_timestamps(const choose_job *j, float *logits) {
    const int begin = j->times_begin, end = j->times_end, padded = j->screen.v.padded;
    const float best = largest(logits + begin, end - begin);
    if (best == -INFINITY) return false;
    const float other = fmaxf(largest(logits, begin), largest(logits + end, padded - end));
    if (best + logf(mass(logits + begin, end - begin, best, 1)) <= other) return false;
    ban(logits, 0, begin);
    ban(logits, end, padded);
    return true;
}

static int sample(const float *logits, int padded, int best, float temperature, float draw) {
    const float top = logits[best], sharpness = 1 / temperature;
    double left = (double)draw * mass(logits, padded, top, sharpness);
    for (int start = 0; start < padded; start += PANEL) {
        float here = mass(logits + start, PANEL, top, sharpness);
        if (left >= here) {
            left -= here;
            continue;
        }
        for (int token = start; token < start + PANEL; token++)
            if ((left -= expf((logits[token] - top) * sharpness)) < 0) return token;
    }
    return best;
}

static void choose_row(const void *job, int row, int thread) {
    const choose_job *j = job;
    const vocabulary *v = &j->screen.v;
    float *logits = j->screen.logits + (size_t)row * v->padded, *logprobs = j->logprobs + row * j->count;
    int32_t *tokens = j->tokens + row * j->count;
    const int32_t *banned = j->banned + row * 2 * BANNED_RANGES;
    ban(logits, v->tokens, v->padded);
    for (size_t i = 0; i < j->suppressed_count; i++) logits[j->suppressed[i]] = -INFINITY;
    for (int i = 0; i < BANNED_RANGES; i++) ban(logits, banned[2 * i], banned[2 * i + 1]);
    float *scratch = j->scratch + (size_t)thread * v->width;
    rescore(j, row, logits, scratch);
    if (prefer_timestamps(j, logits) && j->count > 1) rescore(j, row, logits, scratch); /* new runners-up */
    find_best(tokens, logprobs, j->count, logits, v->padded);
    if (logprobs[0] == -INFINITY) return;
    const float log_total = logprobs[0] + logf(mass(logits, v->padded, logprobs[0], 1));
    if (j->temperature > 0) {
        tokens[0] = sample(logits, v->padded, tokens[0], j->temperature, j->draws[row]);
        logprobs[0] = logits[tokens[0]];
    }
    for (int i = 0; i < j->count; i++) logprobs[i] -= log_total;
}

/* The vocabulary's six arguments, then tokens, log-probabilities, x, suppressed tokens, banned
   ranges, boosts (row, token, amount), the timestamps' range, temperature, a draw per row */
static const char *choose(call *c) {
    const argument *a = c->args + 6;
    choose_job j = {.tokens = a[0].data, .logprobs = a[1].data, .x = a[2].data, .suppressed = a[3].data,
                    .suppressed_count = COUNT(a[3], int32_t), .banned = a[4].data, .boosts = a[5].data,
                    .boost_count = COUNT(a[5], float) / 3, .times_begin = (int)a[6].number,
                    .times_end = (int)a[7].number, .temperature = (float)a[8].number, .draws = a[9].data};
    const char *problem = read_vocabulary(&j.screen.v, c->args);
    if (problem) return problem;
    const vocabulary *v = &j.screen.v;
    const size_t rows = COUNT(a[2], float) / v->width;
    REQUIRE(rows > 0 && COUNT(a[4], int32_t) == rows * 2 * BANNED_RANGES && a[0].bytes == a[1].bytes);
    j.screen.rows = (int)rows;
    j.count = (int)(COUNT(a[0], int32_t) / rows);
    REQUIRE(j.count > 0 && j.count <= MAX_CHOICES && (j.temperature <= 0 || COUNT(a[9], float) == rows));
    REQUIRE(0 <= j.times_begin && j.times_begin <= j.times_end && j.times_end <= v->tokens);
    for (size_t i = 0; i < j.suppressed_count; i++) REQUIRE(j.suppressed[i] >= 0 && j.suppressed[i] < v->tokens);
    for (size_t i = 0; i < COUNT(a[4], int32_t); i++) REQUIRE(j.banned[i] >= 0 && j.banned[i] <= v->tokens);
    for (size_t i = 0; i < j.boost_count; i++) REQUIRE(j.boosts[3 * i + 1] >= 0 && j.boosts[3 * i + 1] < v->tokens);

    size_t floats = rows * v->padded + (size_t)pool_threads(c->threads) * v->width;
    j.screen.logits = scratch_memory(floats * sizeof(float) + rows * (v->width + sizeof(screen_input)));
    if (!j.screen.logits) return OUT_OF_MEMORY;
    j.scratch = j.screen.logits + rows * v->padded;
    j.screen.bytes = (int8_t *)(j.screen.logits + floats);
    j.screen.inputs = (screen_input *)(j.screen.bytes + rows * v->width);
    for (size_t row = 0; row < rows; row++) prepare_screen(&j.screen, (int)row, j.x + row * v->width, j.scratch);
    expect_work(c, (double)rows * v->tokens * v->width);
    pool_run(c->threads, screen_panels, &j.screen, pieces_of(v->padded, PANELS_PER_PIECE * PANEL));
    pool_run(c->threads, choose_row, &j, (int)rows);
    return NULL;
}
