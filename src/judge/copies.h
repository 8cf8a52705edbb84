/*
 * copies.h
 *	  Does memory hold a copy of a damaged page that can be trusted?
 */
#ifndef BGV_COPIES_H
#define BGV_COPIES_H

#include "io/buffers.h"
#include "sweep/confirm.h"

typedef struct BgvBadPage
{
	BgvFork fork;
	BlockNumber block;
	BgvLayout layout;
	BgvPageState state;
	const char *image; /* as it is on disk; meaningless if unreadable */

	const BgvWitness *witness; /* of its group, or NULL */

	/* Set by bgv_find_copy(). */
	bool cache_is_good;
	XLogRecPtr cache_lsn;
} BgvBadPage;

extern BgvBadPage bgv_bad_page(const BgvQuestion *question,
							   const BgvAnswer *answer, int page);
extern bool bgv_page_is_well_formed(const char *page, BlockNumber block,
									BgvLayout layout);
extern BgvCopy bgv_find_copy(BgvBadPage *bad, char *good,
							 const char **objection);
extern void bgv_weigh_copy(BgvFinding *finding, BgvBadPage *bad,
						   int64 earlier_pages);
extern const char *bgv_buffer_objection(const BgvBadPage *bad,
										const char *buffer,
										BgvBufferState state);

#endif
