/* Eight floats at a time, and the few processor facts that Cython cannot express.
 * With AVX2 a `vec` is one register. Elsewhere it is a plain array, whose short loops
 * compilers turn into SSE2 or NEON. */
#ifndef ORDREC_SIMD_H
#define ORDREC_SIMD_H

#include <stdint.h>
#include <string.h>

#if defined(__x86_64__) || defined(_M_X64)
#define ORDREC_X86 1
#include <immintrin.h>
#endif

#ifdef _OPENMP
#define HAS_OPENMP 1
#else
#define HAS_OPENMP 0
#endif

#ifdef __AVX2__

typedef __m256 vec;
#define v_load _mm256_loadu_ps
#define v_store _mm256_storeu_ps
#define v_fill _mm256_set1_ps
#define v_add _mm256_add_ps
#define v_sub _mm256_sub_ps
#define v_mul _mm256_mul_ps
#define v_div _mm256_div_ps
#define v_min _mm256_min_ps
#define v_max _mm256_max_ps
#define v_fma _mm256_fmadd_ps

static inline vec v_less(vec a, vec b) {
    return _mm256_and_ps(_mm256_cmp_ps(a, b, _CMP_LT_OQ), v_fill(1.0f));
}
static inline vec v_into_exponent(vec a) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(a), 23));
}
static inline float v_sum(vec a) {
    __m128 four = _mm_add_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1));
    __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}
static inline vec v_sums(const vec *a) {
    vec low = _mm256_hadd_ps(_mm256_hadd_ps(a[0], a[1]), _mm256_hadd_ps(a[2], a[3]));
    vec high = _mm256_hadd_ps(_mm256_hadd_ps(a[4], a[5]), _mm256_hadd_ps(a[6], a[7]));
    return v_add(_mm256_blend_ps(low, high, 0xf0), _mm256_permute2f128_ps(low, high, 0x21));
}

#else

typedef struct { float lane[8]; } vec;
#define EACH_LANE(value) vec r; int k; for (k = 0; k < 8; k++) r.lane[k] = (value); return r

static inline vec v_load(const float *from) { EACH_LANE(from[k]); }
static inline void v_store(float *to, vec a) { int k; for (k = 0; k < 8; k++) to[k] = a.lane[k]; }
static inline vec v_fill(float a) { EACH_LANE(a); }
static inline vec v_add(vec a, vec b) { EACH_LANE(a.lane[k] + b.lane[k]); }
static inline vec v_sub(vec a, vec b) { EACH_LANE(a.lane[k] - b.lane[k]); }
static inline vec v_mul(vec a, vec b) { EACH_LANE(a.lane[k] * b.lane[k]); }
static inline vec v_div(vec a, vec b) { EACH_LANE(a.lane[k] / b.lane[k]); }
static inline vec v_min(vec a, vec b) { EACH_LANE(a.lane[k] < b.lane[k] ? a.lane[k] : b.lane[k]); }
static inline vec v_max(vec a, vec b) { EACH_LANE(a.lane[k] > b.lane[k] ? a.lane[k] : b.lane[k]); }
static inline vec v_fma(vec a, vec b, vec c) { EACH_LANE(a.lane[k] * b.lane[k] + c.lane[k]); }
static inline vec v_less(vec a, vec b) { EACH_LANE(a.lane[k] < b.lane[k] ? 1.0f : 0.0f); }
static inline float into_exponent(float a) {
    uint32_t bits;
    memcpy(&bits, &a, 4);
    bits <<= 23;
    memcpy(&a, &bits, 4);
    return a;
}
static inline vec v_into_exponent(vec a) { EACH_LANE(into_exponent(a.lane[k])); }
static inline float v_sum(vec a) {
    return ((a.lane[0] + a.lane[4]) + (a.lane[2] + a.lane[6]))
         + ((a.lane[1] + a.lane[5]) + (a.lane[3] + a.lane[7]));
}
static inline vec v_sums(const vec *a) { EACH_LANE(v_sum(a[k])); }

#endif

#if defined(__GNUC__)
#define prefetch(address) __builtin_prefetch(address)
#elif defined(ORDREC_X86)
#define prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#else
#define prefetch(address) ((void)0)
#endif

#ifdef ORDREC_X86
static inline unsigned flush_denormals(void) {
    unsigned before = _mm_getcsr();
    _mm_setcsr(before | 0x8040);
    return before;
}
static inline void restore_denormals(unsigned before) { _mm_setcsr(before); }
#else /* Arm handles denormals at full speed. */
static inline unsigned flush_denormals(void) { return 0; }
static inline void restore_denormals(unsigned before) { (void)before; }
#endif

#if defined(ORDREC_X86) && defined(__GNUC__)
#define cpu_has_avx2() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#elif defined(ORDREC_X86)
#include <windows.h>
#define cpu_has_avx2() IsProcessorFeaturePresent(40 /* PF_AVX2_INSTRUCTIONS_AVAILABLE */)
#else
#define cpu_has_avx2() 0
#endif

#endif
