/* Sixteen floats, or one cache line, at a time, and the few processor facts that Cython cannot
 * express. vector.pxi says what each operation does.
 *
 * A `vec` is one register with AVX-512 and two with AVX2; the two builds agree bit for bit.
 * Elsewhere it is four of GCC's and Clang's own vectors, which become SSE2 or NEON. Other compilers
 * get sixteen floats and find the vectors themselves, which takes several times as long. */
#ifndef ORDREC_SIMD_H
#define ORDREC_SIMD_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#if defined(__x86_64__) || defined(_M_X64)
#define ORDREC_X86 1
#include <immintrin.h>
#endif

/* The vectors of a row that an update takes in one pass. It keeps two of each in registers. */
#ifdef __AVX512F__
#define UPDATE_BLOCK 7
#else
#define UPDATE_BLOCK 3
#endif

#if defined(__AVX512F__)

typedef __m512 vec;
#define v_load _mm512_loadu_ps
#define v_load_once v_load
#define v_store _mm512_storeu_ps
#define v_fill _mm512_set1_ps
#define v_add _mm512_add_ps
#define v_sub _mm512_sub_ps
#define v_mul _mm512_mul_ps
#define v_div _mm512_div_ps
#define v_sqrt _mm512_sqrt_ps
#define v_min _mm512_min_ps
#define v_max _mm512_max_ps
#define v_fma _mm512_fmadd_ps

static inline vec v_less(vec a, vec b) {
    return _mm512_maskz_mov_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), v_fill(1.0f));
}
static inline vec v_into_exponent(vec a) {
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(a), 23));
}
static inline vec v_bits(vec a) { return _mm512_cvtepi32_ps(_mm512_castps_si512(a)); }
static inline vec v_gather(const float *table, int size, const uint8_t *indices) {
    __m512i at = _mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)indices));
    return size <= 16 ? _mm512_permutexvar_ps(at, v_load(table)) : _mm512_i32gather_ps(at, table, 4);
}
static inline vec v_load_sums(const float *from) {
    vec a = _mm512_castps128_ps512(_mm_loadu_ps(from));
    a = _mm512_insertf32x4(a, _mm_loadu_ps(from + 4), 1);
    a = _mm512_insertf32x4(a, _mm_loadu_ps(from + 8), 2);
    return _mm512_insertf32x4(a, _mm_loadu_ps(from + 12), 3);
}
static inline vec v_load_halves(const uint16_t *from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)from));
}
static inline vec v_repeat_bfloats(const uint16_t *four) {
    __m128i bits = _mm_unpacklo_epi16(_mm_setzero_si128(), _mm_loadl_epi64((const __m128i *)four));
    return _mm512_broadcast_f32x4(_mm_castsi128_ps(bits));
}
static inline __m256 fold(vec a) {
    __m256d high = _mm512_extractf64x4_pd(_mm512_castps_pd(a), 1);
    return _mm256_add_ps(_mm512_castps512_ps256(a), _mm256_castpd_ps(high));
}

#elif defined(__AVX2__)

typedef struct { __m256 half[2]; } vec;
#define EACH_HALF(value) vec r; int k = 0; r.half[0] = (value); k = 1; r.half[1] = (value); return r
#define A a.half[k]
#define B b.half[k]

static inline vec v_load(const float *from) { EACH_HALF(_mm256_loadu_ps(from + 8 * k)); }
static inline void v_store(float *to, vec a) {
    _mm256_storeu_ps(to, a.half[0]);
    _mm256_storeu_ps(to + 8, a.half[1]);
}
static inline vec v_fill(float a) { EACH_HALF(((void)k, _mm256_set1_ps(a))); }
static inline vec v_add(vec a, vec b) { EACH_HALF(_mm256_add_ps(A, B)); }
static inline vec v_sub(vec a, vec b) { EACH_HALF(_mm256_sub_ps(A, B)); }
static inline vec v_mul(vec a, vec b) { EACH_HALF(_mm256_mul_ps(A, B)); }
static inline vec v_div(vec a, vec b) { EACH_HALF(_mm256_div_ps(A, B)); }
static inline vec v_sqrt(vec a) { EACH_HALF(_mm256_sqrt_ps(A)); }
static inline vec v_min(vec a, vec b) { EACH_HALF(_mm256_min_ps(A, B)); }
static inline vec v_max(vec a, vec b) { EACH_HALF(_mm256_max_ps(A, B)); }
static inline vec v_fma(vec a, vec b, vec c) { EACH_HALF(_mm256_fmadd_ps(A, B, c.half[k])); }
static inline vec v_less(vec a, vec b) {
    EACH_HALF(_mm256_and_ps(_mm256_cmp_ps(A, B, _CMP_LT_OQ), _mm256_set1_ps(1.0f)));
}
static inline vec v_into_exponent(vec a) {
    EACH_HALF(_mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(A), 23)));
}
static inline vec v_bits(vec a) { EACH_HALF(_mm256_cvtepi32_ps(_mm256_castps_si256(A))); }
static inline __m256 gather_eight(const float *table, int size, const uint8_t *indices) {
    __m256i at = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)indices));
    if (size > 16) return _mm256_i32gather_ps(table, at, 4);
    return _mm256_blendv_ps(_mm256_permutevar8x32_ps(_mm256_loadu_ps(table), at),
                            _mm256_permutevar8x32_ps(_mm256_loadu_ps(table + 8), at),
                            _mm256_castsi256_ps(_mm256_slli_epi32(at, 28)));
}
static inline vec v_gather(const float *table, int size, const uint8_t *indices) {
    EACH_HALF(gather_eight(table, size, indices + 8 * k));
}
static inline vec v_load_halves(const uint16_t *from) {
    EACH_HALF(_mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(from + 8 * k))));
}
static inline vec v_repeat_bfloats(const uint16_t *four) {
    __m256i bits = _mm256_broadcastq_epi64(_mm_loadl_epi64((const __m128i *)four));
    EACH_HALF(((void)k, _mm256_castsi256_ps(_mm256_unpacklo_epi16(_mm256_setzero_si256(), bits))));
}
static inline vec v_load_sums(const float *from) {
    EACH_HALF(_mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(from + 8 * k)),
                                   _mm_loadu_ps(from + 8 * k + 4), 1));
}
static inline vec v_load_once(const float *from) {
    EACH_HALF(_mm256_castsi256_ps(_mm256_lddqu_si256((const __m256i *)(from + 8 * k))));
}
static inline __m256 fold(vec a) { return _mm256_add_ps(a.half[0], a.half[1]); }
#undef A
#undef B

#else

#if defined(__clang__) || __GNUC__ >= 9
typedef float part __attribute__((vector_size(16)));
typedef int32_t part_bits __attribute__((vector_size(16)));
typedef uint32_t part_unsigned __attribute__((vector_size(16)));
#define EACH_PART(step) do { int k = 0; step; k++; step; k++; step; k++; step; } while (0)
#define as_floats(bits) __builtin_convertvector(bits, part)
static inline part choose(part_bits where, part a, part b) {
    return (part)((where & (part_bits)a) | (~where & (part_bits)b));
}
#else
typedef float part;
typedef int32_t part_bits;
typedef uint32_t part_unsigned;
#define EACH_PART(step) do { int k; for (k = 0; k < 16; k++) step; } while (0)
#define as_floats(bits) (float)(bits)
#define choose(where, a, b) ((where) ? (a) : (b))
#endif

#define PART_LANES (sizeof(part) / sizeof(float))
typedef struct { part parts[16 / PART_LANES]; } vec;
typedef union { part floats; part_bits bits; part_unsigned unsigned_bits; } either;
#define FROM_PARTS(value) vec r; EACH_PART(r.parts[k] = (value)); return r
#define A a.parts[k]
#define B b.parts[k]

static inline part load_part(const float *from) { part a; memcpy(&a, from, sizeof a); return a; }
static inline vec v_load(const float *from) { FROM_PARTS(load_part(from + PART_LANES * k)); }
static inline void store_part(float *to, part a) { memcpy(to, &a, sizeof a); }
static inline void v_store(float *to, vec a) { EACH_PART(store_part(to + PART_LANES * k, A)); }
static inline vec v_fill(float a) { FROM_PARTS(a - (part){0}); }
static inline vec v_add(vec a, vec b) { FROM_PARTS(A + B); }
static inline vec v_sub(vec a, vec b) { FROM_PARTS(A - B); }
static inline vec v_mul(vec a, vec b) { FROM_PARTS(A * B); }
static inline vec v_div(vec a, vec b) { FROM_PARTS(A / B); }
static inline vec v_min(vec a, vec b) { FROM_PARTS(choose(A < B, A, B)); }
static inline vec v_max(vec a, vec b) { FROM_PARTS(choose(A > B, A, B)); }
static inline vec v_fma(vec a, vec b, vec c) { FROM_PARTS(A * B + c.parts[k]); }
static inline vec v_less(vec a, vec b) { FROM_PARTS(choose(A < B, 1.0f - (part){0}, (part){0})); }
static inline vec v_into_exponent(vec a) {
    FROM_PARTS((either){.unsigned_bits = (either){A}.unsigned_bits << 23}.floats);
}
static inline vec v_bits(vec a) { FROM_PARTS(as_floats((either){A}.bits)); }
static inline vec v_sqrt(vec a) {
    float lanes[16];
    int k;
    v_store(lanes, a);
    for (k = 0; k < 16; k++) lanes[k] = sqrtf(lanes[k]);
    return v_load(lanes);
}
static inline vec v_gather(const float *table, int size, const uint8_t *indices) {
    float lanes[16];
    int k;
    for (k = 0; k < 16; k++) lanes[k] = ((void)size, table[indices[k]]);
    return v_load(lanes);
}
static inline vec v_load_halves(const uint16_t *from) {
    union { uint32_t bits[16]; float lanes[16]; } out, sign;
    int k;
    /* A subnormal is read as the smallest normal number and that much more, which is taken off. */
    for (k = 0; k < 16; k++) {
        uint32_t tiny = (from[k] & 0x7C00) ? 0 : 0xFFFFFFFFu, negative = (from[k] & 0x8000u) << 16;
        out.bits[k] = negative | (((from[k] & 0x7FFFu) << 13) + (112u << 23) + (tiny & 1u << 23));
        sign.bits[k] = negative | (tiny & 113u << 23);
    }
    return v_sub(v_load(out.lanes), v_load(sign.lanes));
}
static inline vec v_repeat_bfloats(const uint16_t *four) {
    union { uint32_t bits[16]; float lanes[16]; } out;
    int k;
    for (k = 0; k < 16; k++) out.bits[k] = (uint32_t)four[k % 4] << 16;
    return v_load(out.lanes);
}
static inline float v_sum(vec a) {
    float lanes[16], four[4];
    size_t k;
    v_store(lanes, a);
    for (k = 0; k < 4; k += PART_LANES)
        store_part(four + k, (load_part(lanes + k) + load_part(lanes + k + 8))
                                 + (load_part(lanes + k + 4) + load_part(lanes + k + 12)));
    return (four[0] + four[2]) + (four[1] + four[3]);
}
static inline void v_store_sums(float *to, vec a, vec b, vec c, vec d) {
    to[0] = v_sum(a), to[1] = v_sum(b), to[2] = v_sum(c), to[3] = v_sum(d);
}
#define v_load_sums v_load
#define v_load_once v_load
#undef A
#undef B

#endif

#ifdef __AVX2__
static inline __m128 fold_again(__m256 a) {
    return _mm_add_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1));
}
static inline float v_sum(vec a) {
    __m128 four = fold_again(fold(a)), two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}
static inline __m256 interleaved_sums(__m256 a, __m256 b) {
    return _mm256_add_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
}
static inline void v_store_sums(float *to, vec a, vec b, vec c, vec d) {
    __m256 even = interleaved_sums(fold(a), fold(c)), odd = interleaved_sums(fold(b), fold(d));
    _mm_storeu_ps(to, fold_again(interleaved_sums(even, odd)));
}
#endif

static inline vec v_mask(int count) {
    static const float ones_then_zeros[32] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    return v_load(ones_then_zeros + 16 - count);
}

/* Into the second-level cache: the first has too few slots for misses, and too little room. */
#if defined(__GNUC__)
#define prefetch(address) __builtin_prefetch(address, 0, 2)
#elif defined(ORDREC_X86)
#define prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T1)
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

#endif
