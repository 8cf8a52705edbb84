/*
 * copies.h
 *	  Does memory hold a copy of a damaged page that can be trusted?
 */
#ifndef BGV_COPIES_H
#define BGV_COPIES_H

#include "io/buffers.h"
#include "sweep/confirm.h"

/* A larger finding is for a restore. */
#define BGV_MAX_REPAIR_PAGES 1024

typedef struct BgvBadPage
{
	BgvFork fork;
	BlockNumber block;
	BgvLayout layout;
	BgvPageState state;
	const char *image; /* as it is on disk; meaningless if unreadable */

	/* Set by bgv_find_copy(). */
	bool cache_is_good;
	XLogRecPtr cache_lsn;
} BgvBadPage;

extern BgvBadPage bgv_bad_page(const BgvChunk *chunk, int page,
							   const BgvRules *rules);
extern BgvCopy bgv_find_copy(BgvBadPage *bad, const char **objection);
extern const char *bgv_buffer_objection(const BgvBadPage *bad,
										const char *buffer,
										BgvBufferState state);

#endif
