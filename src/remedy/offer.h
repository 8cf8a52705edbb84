/*
 * offer.h
 *	  The pages that this node can vouch for.
 */
#ifndef BGV_OFFER_H
#define BGV_OFFER_H

#include "db/owner.h"
#include "remedy/walscan.h"

typedef enum BgvOffered
{
	BGV_OFFERED_PROVEN,
	BGV_OFFERED_SOUND, /* but nothing would show if it had rotted */
	BGV_OFFERED_BLANK, /* and a pass has seen that it holds nothing */
	BGV_OFFERED_END,   /* the relation is shorter */
	BGV_OFFERED_UNSEEN_BLANK,
	BGV_OFFERED_DAMAGED,
	BGV_OFFERED_LOST,
	BGV_OFFERED_KINDS
} BgvOffered;

/* Sent as it is: nodes of one cluster share their machine's layout. */
typedef struct BgvOffer
{
	/* From a standby: where replay was before and after the pages were read. */
	XLogRecPtr replayed;
	BgvWalMark mark;

	uint8 verdicts[BGV_CHUNK_PAGES];
	PGAlignedBlock pages[FLEXIBLE_ARRAY_MEMBER];
} BgvOffer;

#define BGV_OFFER_SIZE(count)                                                  \
	(offsetof(BgvOffer, pages) + (size_t) (count) *BLCKSZ)

/* Each goes on from "its block 7". */
extern const char *const bgv_offered_phrases[BGV_OFFERED_KINDS];

extern void bgv_offer_pages(const BgvFork *fork, const BgvOwner *owner,
							BlockNumber first, int count, BgvOffer *offer);
extern bool bgv_pages_are_alike(const char *a, const char *b, BlockNumber block,
								BgvLayout layout);

#endif
