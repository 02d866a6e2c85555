"""Every threshold of live text. Times are in seconds."""

# When is a window decoded?
GROWTH = 0.5  # between two windows of one utterance
# The longer a window gets, the shorter the pause that ends it: (length, pause).
SHORTER_PAUSES = ((12, 0.35), (24, 0.1))
# Sound that is not detected as speech gets a window if it lasts this long, and stands alone or
# leads into speech. Just before speech, a short one is a breath or a key's click. A lone one may be
# shorter if the detector gives a hint of speech.
LONE_SOUND, LEADING_SOUND = 0.2, 2.0

# When is a word final?
SURE_WORD = 0.9  # one window is enough for a word this likely
# For any other, two windows must agree (LocalAgreement). The less likely it is, the more words
# must follow it too, because they may yet explain it: (probability, words).
SETTLING_WORDS = ((0.6, 1), (0.2, 3), (0.0, 10))
# Where recent words were less likely than this on average, the speech is hard for the model, and
# the search of a final window hears it much better. So words wait longer.
HARD_SPEECH, RECENT_WORDS = 0.78, 20
SETTLING_HARD_WORDS = ((0.9, 2), (0.7, 4), (0.0, 12))
ENOUGH_FOR_LANGUAGE = 3.0  # of speech; before that, no word is committed in a guessed language

# When does an utterance go on in a new window?
# It does at a sentence's end, if that has a pause this long, and this much speech has followed.
SENTENCE_PAUSE, NEXT_SENTENCE = 0.25, 0.8
# This much certain speech without a word shows that the decoder is stuck. Then any pause will do.
MISSED_SPEECH, SHORTEST_PAUSE = 1.2, 0.09
NEAR_PAUSE = 0.4  # a pause that begins this soon after a word is at its end
SHORTEST_WORD = 0.25
MOST_COMMITTED = 160  # tokens in one window; more would leave the decoder no room
CUT_OFF = 1.0  # at the end of a full window, whose words are heard again

# How much of the text so far is a window's prompt? More delays it. Hard speech gets none.
PROMPT_TOKENS = 32

# Did a pause end the sentence? The words on both sides are heard again, without the pause.
BEFORE_PAUSE = 3.0
WORDS_AFTER_PAUSE = 4
KEPT_PAUSE = 0.08  # on each side
# By this much log-probability a sentence end must lead, if one was heard before the pause or not.
END_LEAD_IF_HEARD, END_LEAD = -1.5, 1.0
