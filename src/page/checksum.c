/*
 * checksum.c
 *	  One checksum loop, compiled for several instruction sets and chosen at
 *	  run time.  Pure functions.
 *
 * Each round of the algorithm waits for the multiplication of the round
 * before, so two pages are interleaved to keep the multiplier busy.  A direct
 * read leaves its pages in no processor cache, so the next two are prefetched.
 */
#include "postgres.h"

#include "storage/block.h"

/* The constants come from the server.  Its own loop is left unused. */
#define pg_checksum_page bgv_server_checksum
extern uint16 pg_checksum_page(char *page, BlockNumber blkno);
#include "storage/checksum_impl.h"

#include "page/checksum.h"

typedef uint32 Lanes __attribute__((vector_size(32), aligned(4), may_alias));

#define ROW_BYTES (N_SUMS * sizeof(uint32))
#define ROWS (BLCKSZ / ROW_BYTES)
#define VECTORS (ROW_BYTES / sizeof(Lanes))
#define CACHE_LINE_BYTES 64
#define INLINE static inline __attribute__((always_inline))

INLINE void
mix_row(Lanes *state, const void *row)
{
#pragma GCC unroll 4
	for (size_t i = 0; i < VECTORS; i++)
	{
		Lanes mixed = state[i] ^ ((const Lanes *) row)[i];

		state[i] = (mixed * FNV_PRIME) ^ (mixed >> 17);
	}
}

INLINE void
prefetch_row(const char *row)
{
	for (size_t offset = 0; offset < ROW_BYTES; offset += CACHE_LINE_BYTES)
		__builtin_prefetch(row + offset);
}

/* The first row holds the stored checksum, which counts as zero. */
INLINE void
begin_page(Lanes *state, const char *page)
{
	uint32 row[N_SUMS];

	memcpy(state, checksumBaseOffsets, ROW_BYTES);
	memcpy(row, page, ROW_BYTES);
	memset((char *) row + offsetof(PageHeaderData, pd_checksum), 0,
		   sizeof(uint16));
	mix_row(state, row);
}

INLINE uint32
end_page(Lanes *state, BlockNumber block)
{
	static const uint32 zeros[N_SUMS];
	Lanes folded;
	uint32 sum = block;

	mix_row(state, zeros);
	mix_row(state, zeros);
	folded = state[0] ^ state[1] ^ state[2] ^ state[3];
	for (size_t i = 0; i < sizeof(Lanes) / sizeof(uint32); i++)
		sum ^= folded[i];
	return sum;
}

INLINE void
checksum_pages(const char *pages, BlockNumber first, int count, uint32 *sums)
{
	StaticAssertStmt(VECTORS == 4, "end_page() folds four vectors");

	for (int a = 0; a < count; a += 2)
	{
		/* An odd last page is paired with itself. */
		int b = Min(a + 1, count - 1);
		const char *page_a = pages + (size_t) a * BLCKSZ;
		const char *page_b = pages + (size_t) b * BLCKSZ;
		const char *next_a = pages + (size_t) Min(a + 2, count - 1) * BLCKSZ;
		const char *next_b = pages + (size_t) Min(a + 3, count - 1) * BLCKSZ;
		Lanes state_a[VECTORS];
		Lanes state_b[VECTORS];

		begin_page(state_a, page_a);
		begin_page(state_b, page_b);
		for (size_t row = 1; row < ROWS; row++)
		{
			prefetch_row(next_a + row * ROW_BYTES);
			prefetch_row(next_b + row * ROW_BYTES);
			mix_row(state_a, page_a + row * ROW_BYTES);
			mix_row(state_b, page_b + row * ROW_BYTES);
		}
		sums[a] = end_page(state_a, first + a);
		sums[b] = end_page(state_b, first + b);
	}
}

#define DEFINE_KERNEL(name, attributes)                                        \
	static attributes void name(const char *pages, BlockNumber first,          \
								int count, uint32 *sums)                       \
	{                                                                          \
		checksum_pages(pages, first, count, sums);                             \
	}

/* On ARM the baseline has NEON. */
DEFINE_KERNEL(checksum_baseline, )
#ifdef __x86_64__
DEFINE_KERNEL(checksum_sse41, __attribute__((target("sse4.1"))))
DEFINE_KERNEL(checksum_avx2, __attribute__((target("avx2"))))
#endif

/* Lists the kernels that this processor can run, fastest first. */
int
bgv_checksum_kernels(BgvChecksumKernel *kernels)
{
	int count = 0;

#ifdef __x86_64__
	if (__builtin_cpu_supports("avx2"))
		kernels[count++] = (BgvChecksumKernel){"avx2", checksum_avx2};
	if (__builtin_cpu_supports("sse4.1"))
		kernels[count++] = (BgvChecksumKernel){"sse4.1", checksum_sse41};
#endif
	kernels[count++] = (BgvChecksumKernel){"baseline", checksum_baseline};
	return count;
}

void
bgv_checksum_pages(const char *pages, BlockNumber first, int count,
				   uint32 *sums)
{
	static BgvChecksumKernel kernels[BGV_MAX_KERNELS];

	if (kernels[0].compute == NULL)
		bgv_checksum_kernels(kernels);
	kernels[0].compute(pages, first, count, sums);
}
