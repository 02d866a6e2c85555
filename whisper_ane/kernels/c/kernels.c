#include "kernels.h"

#include <pthread.h>
#include <stdlib.h>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

const char OUT_OF_MEMORY[] = "out of memory";

int supported_instruction_sets(instruction_set found[MAX_INSTRUCTION_SETS]) {
    int count = 0;
#if defined(__x86_64__)
    unsigned eax, ebx, ecx, edx, saved;
    const unsigned required = bit_OSXSAVE | bit_FMA | bit_F16C;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || (ecx & required) != required) return 0;
    __asm__("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0)); /* the registers that the OS preserves */
    if (!__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx)) return 0;
    const unsigned avx512 = bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL;
    if ((saved & 0xe6) == 0xe6 && (ebx & avx512) == avx512 && (ecx & bit_AVX512VNNI))
        found[count++] = (instruction_set){"avx512", avx512_kernels};
    if ((saved & 6) == 6 && (ebx & bit_AVX2))
        found[count++] = (instruction_set){"avx2", avx2_kernels};
#elif defined(__aarch64__) && defined(__APPLE__)
    found[count++] = (instruction_set){"neon", neon_kernels}; /* every Apple Silicon Mac has sdot */
#elif defined(__aarch64__) && defined(__linux__)
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
        found[count++] = (instruction_set){"neon", neon_kernels};
#else
    (void)found;
#endif
    return count;
}

static pthread_key_t scratch_key;
static void create_scratch_key(void) { pthread_key_create(&scratch_key, free); }

void *scratch_memory(size_t bytes) {
    enum { HEADER = 64 }; /* holds the capacity */
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_scratch_key);
    void *block = pthread_getspecific(scratch_key);
    if (!block || *(size_t *)block < bytes) {
        free(block);
        if (posix_memalign(&block, HEADER, HEADER + bytes)) block = NULL;
        pthread_setspecific(scratch_key, block);
        if (!block) return NULL;
        *(size_t *)block = bytes;
    }
    return (char *)block + HEADER;
}
