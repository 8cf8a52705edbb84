/*
 * chunk.h
 *	  Reads consecutive blocks of one segment file, and waits for them.
 */
#ifndef BGV_CHUNK_H
#define BGV_CHUNK_H

#include "io/relfile.h"
#include "page/rules.h"
#include "settings.h"

/* What direct I/O asks of a buffer's address. */
#define BGV_IO_ALIGN 4096

typedef struct BgvChunk
{
	BgvFork fork;
	BlockNumber first;
	int count;
	char *pages;
	char path[BGV_PATH_SIZE];

	/* A page that was read starts as BGV_PAGE_SOUND, for the rules to judge. */
	BgvPageState states[BGV_CHUNK_PAGES];
	int error;			 /* why a page is unreadable; 0 for a short read */
	int from_cache;		 /* how many pages came through the OS cache */
	bool direct_refused; /* the system offers no direct read of this file */
} BgvChunk;

extern void bgv_chunk_init(BgvChunk *chunk, const BgvFork *fork,
						   BlockNumber first, int count, char *pages);
extern int bgv_chunk_limit(BlockNumber first, BlockNumber last);
extern char *bgv_chunk_buffer(int pages);
extern int bgv_chunk_open(const BgvChunk *chunk, BgvReadMode mode);
extern void bgv_chunk_read_part(BgvChunk *chunk, int start, int count,
								BgvReadMode mode);
extern BgvPageState bgv_read_page(const BgvFork *fork, BlockNumber block,
								  BgvReadMode mode, char *page);
extern bool bgv_page_is_cached(const BgvFork *fork, BlockNumber block);

/* Does this errno say that the file allows no open or read of that kind? */
static inline bool
bgv_is_unsupported(int error)
{
	return error == EINVAL || error == EOPNOTSUPP;
}

static inline off_t
bgv_chunk_offset(const BgvChunk *chunk, int page)
{
	return (off_t) (chunk->first % RELSEG_SIZE + page) * BLCKSZ;
}

#endif
